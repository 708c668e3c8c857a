from dataclasses import replace

import pytest

import hf_lengthreward as hlr
from hf_lengthreward.tuning.methods import Method
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer
from tests.tuning.callback.training import KEEP, make_trainer
from tests.tuning.made_up import candidate, fit, replay_of, save, words


def summaries():
    """Ten words match the reference's length, but the first six are all that is right. Plain generate() gives two."""
    texts = {2: words(2), 6: words(6), 10: f"{words(6)} {words(4, 'x')}"}
    replay = replay_of([[candidate(text, -0.05 * n * n) for n, text in texts.items()]] * 20, [words(10)] * 20)
    return replace(replay, origin=replace(replay.origin, summarises=True))


def test_a_summariser_is_tuned_and_judged_by_rouge(tmp_path):
    result = hlr.tune_from_file(save(summaries(), tmp_path / "decode"))
    six, two = ((2 * (2 * n / (n + 10)) + 2 * (n - 1) / (n + 8)) / 3 for n in (6, 2))
    assert (result.method, result.gain.metric) == ("rouge", "rouge")
    assert result.gain.value == pytest.approx(100 * (six - two)) and "ROUGE-L" in result.table()
    result.recommended.save_pretrained(tmp_path / "tuned")
    (tuning,) = hlr.LengthConfig.from_pretrained(tmp_path / "tuned").tunings
    assert (tuning.method, tuning.scores["tuned"]["rouge"]) == ("rouge", pytest.approx(100 * six))


@pytest.mark.parametrize(("method", "metric"), [("perceptron", "rouge"), ("auto", "rouge"), ("chrf", "chrf")])
def test_another_method_is_judged_by_rouge_unless_it_names_a_metric(method, metric):
    assert fit(summaries(), Method(method)).gain.metric == metric


@pytest.mark.parametrize(("longest", "method"), [(2, "rouge"), (30, "perceptron")])
def test_short_references_show_a_summariser(longest, method):
    sources, references = tiny_texts(4, shortest=20, longest=30), tiny_texts(4, shortest=longest, longest=longest)
    assert hlr.tune(tiny_model("bart"), tiny_tokenizer(), sources, references, max_new_tokens=6).method == method


def test_the_callback_tunes_for_rouge_at_every_evaluation(tmp_path):
    pairs = tiny_texts(4, shortest=20, longest=30), tiny_texts(4, longest=2)
    make_trainer(tmp_path, [hlr.WordRewardCallback(*pairs, **KEEP)]).train()
    for step in (2, 4):
        assert hlr.LengthConfig.from_pretrained(tmp_path / f"checkpoint-{step}").tunings[0].method == "rouge"


@pytest.mark.parametrize("place", [0, 3])
def test_a_long_article_does_not_stop_training(tmp_path, place):
    sources, tokenizer = tiny_texts(3, shortest=10, longest=15), tiny_tokenizer()
    sources.insert(place, *tiny_texts(1, shortest=40, longest=40))
    tokenizer.model_max_length = 30
    callback = hlr.WordRewardCallback(sources, tiny_texts(4, longest=2), tokenizer=tokenizer, prefix="tldr: ", **KEEP)
    make_trainer(tmp_path, [callback], max_steps=2).train()
    (tuning,) = hlr.LengthConfig.from_pretrained(tmp_path / "checkpoint-2").tunings
    assert (tuning.method, tuning.sentences) == ("rouge", 4)
