import pytest
from transformers import ByT5Tokenizer

import hf_lengthreward as hlr
from hf_lengthreward.core import engine
from hf_lengthreward.core.candidates import Candidate, Candidates, SentenceCandidates
from hf_lengthreward.core.engine.decoding import check_search
from hf_lengthreward.tuning.replay import Replay
from hf_lengthreward.tuning.report.figures import collect_figures
from tests.tiny import tiny_model

TOKENIZER, MODEL = ByT5Tokenizer(), tiny_model("t5")
NOUNS = ["cat", "dog", "hen", "fox", "owl", "cow", "pig", "bee"]
SINGLE = [f"The {noun} sleeps in the warm sun." for noun in NOUNS]
PARAGRAPHS = [f"The {noun} wakes up at dawn. Then the {noun} has a meal." for noun in NOUNS]


def translation(source):
    return source.replace("e", "i").replace("a", "o")


def first_sentence(source, search):
    return translation(source.partition(". ")[0].rstrip(".") + ".")


@pytest.fixture
def tune(monkeypatch):
    """Tunes a model that answers `script(source, search)`. `tune.read` has the sources of each decode."""

    def tune(script, sources, references=None, **options):
        def decode(model, requests, search, on_done=lambda places: None, **_):
            check_search(model, requests, search)
            texts = [TOKENIZER.decode(request.source, skip_special_tokens=True) for request in requests]
            tune.read.append(texts)
            found = [Candidate(tuple(TOKENIZER(script(text, search)).input_ids), -1.0) for text in texts]
            on_done(range(len(requests)))
            lines = zip(found, requests, strict=True)
            sentences = (SentenceCandidates((c,), len(r.source), None if search.prunes else c) for c, r in lines)
            return Candidates(tuple(sentences), search)

        tune.read = []
        monkeypatch.setattr(engine, "decode", decode)
        references = references or list(map(translation, sources))
        return hlr.tune(MODEL, TOKENIZER, sources, references, progress=False, **options)

    return tune


def test_splitting_is_found_from_the_paragraphs_alone_and_needs_no_flag_afterwards(tune, tmp_path):
    result = tune(first_sentence, ["", *SINGLE, *PARAGRAPHS])
    assert (result.decodes, result.extra_lines, len(tune.read)) == (1, 8, 2)
    assert len(tune.read[1]) == 16 and not set(tune.read[1]) & {*SINGLE, *PARAGRAPHS}
    assert result.scores["recommended"]["bleu"] == pytest.approx(100) and result.recommended_gain.reliable
    assert result.verdict.startswith("Use beam 4 with split_sentences") and not result.config.split_sentences
    result.recommended.save_pretrained(tmp_path)
    assert hlr.LengthConfig.from_pretrained(tmp_path) == result.recommended
    assert hlr.Translator(MODEL, TOKENIZER, tmp_path)(PARAGRAPHS) == list(map(translation, PARAGRAPHS))
    assert result.recommended.without_splitting().scorer is None
    assert tune(first_sentence, ["", *SINGLE, *PARAGRAPHS], config=tmp_path) == result  # it is weighed again


def test_splitting_that_does_harm_is_left_out(tune):
    result = tune(lambda source, _: translation(source) if ". " in source else "no context", PARAGRAPHS)
    assert result.weighed["split_sentences"].gain.value < 0 and result.recommended.split_sentences is False
    assert result.verdict.startswith("Use beam 4 with whole lines. On held-out lines, it scores +")


def test_the_default_stays_where_too_few_lines_show_its_gain(tune):
    sources = SINGLE + PARAGRAPHS[:2]
    result = tune(first_sentence, sources)
    assert result.recommended_gain.value > 0 and not result.recommended_gain.reliable
    assert "which is the default" in result.verdict and "against plain generate()" in result.verdict
    assert hlr.Translator(MODEL, TOKENIZER, result.recommended)(sources) == list(map(translation, sources))


def test_a_tuning_on_sentences_leaves_paragraphs_to_the_default(tune):
    config = tune(first_sentence, SINGLE).recommended
    assert hlr.Translator(MODEL, TOKENIZER, config)(PARAGRAPHS) == list(map(translation, PARAGRAPHS))


@pytest.mark.parametrize("asked", [{"keep_reward": True}, {"length_ratio": 1.0}])
def test_a_reward_that_is_asked_for_is_tuned_for_sentences_and_for_whole_lines(tune, asked):
    result = tune(first_sentence, PARAGRAPHS, **asked)
    assert result.recommended.split_sentences and result.recommended.word_reward is not None
    assert result.scores["recommended"]["length_ratio"] == 1 > result.length_ratio
    assert result.recommended.without_splitting().scorer == result.config.scorer


@pytest.mark.parametrize(
    ("sources", "references", "options"),
    [
        (SINGLE, None, {}),
        (PARAGRAPHS, ["A day."] * 8, {"prefix": "summarize: "}),
        (PARAGRAPHS, None, {"split_sentences": False}),
        (PARAGRAPHS, None, {"split_sentences": True}),
        (SINGLE, None, {"length_ratio": 1.1}),
    ],
)
def test_with_nothing_to_weigh_there_is_one_decode(tune, sources, references, options):
    result = tune(first_sentence, sources, references, **options)
    assert (len(tune.read), result.weighed) == (1, {})
    assert result.recommended.split_sentences is options.get("split_sentences")


def test_another_beam_keeps_its_own_choice_of_splitting(tune):
    narrow = tune(first_sentence, PARAGRAPHS, num_beams=2).recommended
    both = tune(first_sentence, PARAGRAPHS, num_beams=8, config=narrow, split_sentences=False).recommended
    assert [both.with_options(num_beams=beams).split_sentences for beams in (2, 8)] == [True, False]


@pytest.mark.parametrize(
    ("cures", "harms", "read"), [(True, False, [24, 8, 16]), (True, True, [24, 8, 16]), (False, False, [24, 8])]
)
def test_the_copy_guard_is_judged_on_all_lines_once_it_has_mended_the_copies(tune, cures, harms, read):
    def script(source, search):
        if source in SINGLE:
            return translation(source) if cures and search.copy_guard else source
        return "wrong" if harms and search.copy_guard else translation(source)

    result = tune(script, [text.replace("warm", word) for text in SINGLE for word in ("warm", "hot", "red")])
    assert list(map(len, tune.read)) == read
    assert result.recommended.copy_guard == (cures and not harms)


def test_a_model_with_two_vocabularies_is_tuned_without_the_copy_guard(tune, monkeypatch):
    monkeypatch.setattr(MODEL.config, "share_encoder_decoder_embeddings", False, raising=False)
    result = tune(lambda source, search: source if source in SINGLE[:2] else translation(source), SINGLE)
    assert list(map(len, tune.read)) == [8] and not result.recommended.copy_guard


@pytest.mark.parametrize("harms", [False, True])
def test_fast_is_checked_on_top_of_the_best_setting_with_its_time(tune, harms):
    result = tune(
        lambda text, search: "wrong" if harms and search.fast else first_sentence(text, search),
        PARAGRAPHS,
        check_fast=True,
    )
    assert (result.recommended.fast, result.recommended.split_sentences) == (not harms, True)
    assert min(result.weighed["fast"].seconds) > 0 and " s with it and " in result.table()
    assert not result.recommended.without_splitting().fast


def test_a_kept_decode_keeps_its_trials_and_passes_over_those_of_other_work(tune, tmp_path, monkeypatch):
    path, sources = tmp_path / "dev.jsonl", SINGLE + PARAGRAPHS
    result = tune(first_sentence, sources, candidate_file=path)
    assert hlr.tune_from_file(path).recommended == result.recommended
    assert tune(first_sentence, sources, candidate_file=path, resume=True).recommended == result.recommended
    assert tune.read == []

    monkeypatch.setattr("hf_lengthreward.tuning.report.figures.installed_metric", lambda name: None)
    best = collect_figures([Replay.load(path)])["recommendation"]
    translator = eval(best["code"], {"hlr": hlr, "model": MODEL, "tokenizer": TOKENIZER})
    assert translator(sources) == list(map(translation, sources)) and best["gain"]["reliable"]

    tune(first_sentence, sources, candidate_file=path, num_beams=2, split_sentences=False)
    assert hlr.tune_from_file(path).weighed == {}
    assert tune(first_sentence, sources, candidate_file=path, num_beams=2, resume=True).recommended.split_sentences
