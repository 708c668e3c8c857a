"""One config with tunings for several prefixes or languages."""

from pathlib import Path

import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.config.data import TaskCue, TuningRecord, with_earlier, with_tuning
from tests.core.generate.test_tuned_model import carrying, warned
from tests.tiny import EOS, PAD, tiny_model, tiny_texts, tiny_tokenizer

CAP = {"max_new_tokens": 12}
TEXTS = tiny_texts(6, seed=5)
SETTINGS = {"w5 ": {"word_reward": 3.0, "num_beams": 3}, "w5 w6 ": {"word_reward": -2.0, "num_beams": 2}}
SETTINGS["w9 "] = {"num_beams": 3}  # has no tuning
PREFIXES = list(SETTINGS) * 2


def tuned(word_reward, num_beams, **task):
    return with_tuning(hlr.LengthConfig(**task), TuningRecord(num_beams, hlr.WordRewardScorer(word_reward)))


def of_prefix(prefix):
    cue = TaskCue(tuple(tiny_tokenizer()(prefix, add_special_tokens=False).input_ids))
    return tuned(**SETTINGS[prefix], prefix=prefix, cue=cue)


BOTH = with_earlier(of_prefix("w5 "), of_prefix("w5 w6 "))


def batch(prefixes):
    return tiny_tokenizer()(list(map(str.__add__, prefixes, TEXTS)), return_tensors="pt", padding=True)


def words(rows):
    return [[token for token in row if token not in (PAD, EOS)] for row in rows.tolist()]


def expected(prefixes, **options):
    """Each row of the whole batch, under the setting of its own prefix."""
    model = hlr.enable(tiny_model("t5"))
    each = {own: words(model.generate(**batch(prefixes), **SETTINGS[own], **CAP, **options)) for own in set(prefixes)}
    count = options.get("num_return_sequences", 1)
    return [each[prefixes[row // count]][row] for row in range(len(prefixes) * count)]


@pytest.mark.parametrize(
    "options",
    [{}, {"num_return_sequences": 2}, {"prefix_allowed_tokens_fn": lambda row, _: [EOS, *range(20 * row + 9, 200)]}],
)
def test_each_row_of_a_mixed_batch_gets_the_tuning_of_its_prefix(options):
    model, inputs = hlr.enable(tiny_model("t5"), BOTH), batch(PREFIXES)
    with warned("gets no tuning"):
        found = words(model.generate(inputs.input_ids, attention_mask=inputs.attention_mask, **CAP, **options))
    assert found == expected(PREFIXES, **options)
    assert found != words(hlr.enable(tiny_model("t5")).generate(**inputs, **SETTINGS["w5 "], **CAP, **options))


def test_the_scores_of_a_mixed_batch_add_up_to_each_log_probability():
    model, prefixes = hlr.enable(tiny_model("t5"), BOTH), ["w5 w6 ", "w5 "] * 3
    output = model.generate(**batch(prefixes), **CAP, return_dict_in_generate=True, output_scores=True)
    steps = model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    assert words(output.sequences) == expected(prefixes)
    torch.testing.assert_close(steps.sum(1), output.sequences_log_probs, atol=1e-4, rtol=0)
    assert not torch.stack(output.scores).softmax(-1).isnan().any()


def test_a_mixed_batch_whose_tunings_correct_nothing_has_scores_too():
    tasks = (hlr.LengthConfig(prefix=prefix, cue=of_prefix(prefix).cue) for prefix in ("w5 ", "w5 w6 "))
    first, second = (with_tuning(task, TuningRecord(3, None)) for task in tasks)
    model, inputs = hlr.enable(tiny_model("t5"), with_earlier(first, second)), batch(["w5 w6 ", "w5 "] * 3)
    options = {**inputs, **CAP, "num_beams": 3, "return_dict_in_generate": True, "output_scores": True}
    found, theirs = model.generate(**options), tiny_model("t5").generate(**options)
    torch.testing.assert_close(found.sequences_scores, theirs.sequences_scores, atol=1e-4, rtol=0)


def test_the_only_tuning_is_not_given_to_another_prefix():
    model = hlr.enable(tiny_model("t5"), of_prefix("w5 "))
    assert words(model.generate(**batch(["w9 "] * 6), **CAP)) == expected(["w9 "] * 6)
    assert hlr.Translator(model, tiny_tokenizer(), prefix="w9 ").config.scorer is None


def test_custom_generate_finds_the_prefix_and_refuses_a_mix():
    model, options = carrying(BOTH), {"custom_generate": hlr.beam_search, "num_beams": 2, **CAP}
    assert words(model.generate(**batch(["w5 w6 "] * 6), **options)) == expected(["w5 w6 "] * 6)
    with pytest.raises(hlr.InputError, match="needs enable"):
        model.generate(**batch(PREFIXES), **options)


def test_a_target_language_is_told_by_its_token():
    pairs = [
        tuned(reward, 3, target_lang=f"l{token}", cue=TaskCue(target=(token,))) for token, reward in ((7, 3), (8, -2))
    ]
    model, plain, inputs = (
        hlr.enable(tiny_model("t5"), with_earlier(*pairs)),
        hlr.enable(tiny_model("t5")),
        batch([""] * 6),
    )
    for token, reward in ((7, 3), (8, -2), (9, None)):
        options = {"forced_bos_token_id": token, **inputs, **CAP}
        assert words(model.generate(**options)) == words(plain.generate(**options, num_beams=3, word_reward=reward))
    prompts = {"decoder_input_ids": torch.tensor([[PAD, 7], [PAD, 8]] * 3), **inputs, **CAP}
    long, short = (words(plain.generate(**prompts, num_beams=3, word_reward=reward)) for reward in (3, -2))
    assert words(model.generate(**prompts)) == [(long, short)[row % 2][row] for row in range(6)] != long


def test_a_translator_and_each_of_its_calls_get_their_own_tuning():
    translator = hlr.Translator(tiny_model("t5"), tiny_tokenizer(), BOTH)
    assert [translator.variant(prefix=prefix).config.word_reward for prefix in SETTINGS] == [3, -2, None]


def test_format_version_3_loads_with_both_of_its_tasks():
    config = hlr.LengthConfig.from_pretrained(Path(__file__).parents[1] / "config" / "length_config_v3.json")
    assert [(task.prefix, task.cue, task.num_beams) for task in config.tasks] == [
        ("w6 ", TaskCue((6,)), 3),
        ("w5 ", TaskCue((5,)), 2),
    ]
    assert all(task.word_reward is not None and len(task.tunings[0].sketch) == 9 for task in config.tasks)
    assert hlr.LengthConfig.from_dict(config.to_dict()) == config and config.split_sentences is None
