import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.generate.router import GenerateCall, PreparedCall, route
from hf_lengthreward.core.internals import prepare_generation_config
from tests.tiny import tiny_model


@pytest.mark.parametrize(
    ("call", "ours", "reason"),
    [
        ({"num_beams": 4}, True, "plain beam search"),
        ({"word_reward": 0.5, "num_beams": 4}, True, "word_reward"),
        ({"num_beams": 4, "force_words_ids": [[5]]}, True, "force_words_ids"),
        ({}, True, "one beam"),
        ({"do_sample": True, "streamer": object(), "fast": True}, True, "one beam"),
        ({"num_beams": 4, "do_sample": True}, True, "plain beam search"),
        ({"num_beams": 4, "streamer": object()}, False, "streamer"),
        ({"num_beams": 4, "output_scores": True, "return_dict_in_generate": True}, True, "plain beam search"),
        ({"output_attentions": True}, False, "output_attentions"),
    ],
)
def test_a_route_says_who_runs_the_call_and_why(call, ours, reason):
    chosen = route(GenerateCall.of(tiny_model("t5"), call))
    assert (chosen.search is not None) == ours and reason in chosen.reason


def test_a_config_brings_its_beams_and_settings():
    config = hlr.LengthConfig(hlr.WordRewardScorer(1), 5, min_new_tokens=3)
    chosen = route(GenerateCall.of(tiny_model("t5"), {"max_new_tokens": 9}, config))
    assert (chosen.search.scorer, chosen.settings) == (config.scorer, {"num_beams": 5, "min_new_tokens": 3})


@pytest.mark.parametrize("options", [{}, {"word_reward": 0.5}, {"fast": True}, {"certify": True}], ids=str)
def test_both_entrances_get_the_same_search(options):
    model, settings = tiny_model("t5"), {"num_beams": 3, "max_new_tokens": 9}
    prepared = PreparedCall.of_loop(model, prepare_generation_config(model, **settings), 1, dict(options))
    assert route(prepared).search == route(GenerateCall.of(model, settings | options)).search
