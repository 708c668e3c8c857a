import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import datasets
import pytest
import sacrebleu

import hf_lengthreward as hlr
from hf_lengthreward.tuning import runner
from hf_lengthreward.tuning.api import tune_from_file
from hf_lengthreward.tuning.candidate_file import CandidateFile
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer
from tests.tuning.made_up import BEST_WORDS, label_biased_model, random_replay, save

SOURCES, REFERENCES = tiny_texts(12), tiny_texts(12, seed=1, shortest=6)


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture
def decoded(monkeypatch):
    """The texts of each call to `Translator.candidates`."""
    calls, candidates = [], hlr.Translator.candidates
    spy = lambda self, texts, **options: calls.append(texts) or candidates(self, texts, **options)  # noqa: E731
    monkeypatch.setattr(hlr.Translator, "candidates", spy)
    return calls


def tune(model, sources=SOURCES, references=REFERENCES, **options):
    return hlr.tune(model, tiny_tokenizer(), sources, references, **{"progress": False, "max_new_tokens": 12} | options)


def generate(model, sources=SOURCES, **options):
    tokenizer = tiny_tokenizer()
    ids = model.generate(**tokenizer(sources, padding=True, return_tensors="pt"), max_new_tokens=12, **options)
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


def assert_scores(row, outputs):
    assert row["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, [REFERENCES]).score)
    assert row["length_ratio"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [REFERENCES]).ratio)


@pytest.mark.parametrize("beam_style", ["standard", "competing"])
def test_a_wide_beam_picks_the_empty_output_and_the_tuned_reward_repairs_it(beam_style):
    model, sources = label_biased_model(), SOURCES[:2]
    assert generate(model, sources, num_beams=2, length_penalty=0.0) == [BEST_WORDS] * 2
    assert generate(model, sources, num_beams=16, length_penalty=0.0) == [""] * 2
    result = tune(model, sources, [BEST_WORDS] * 2, num_beams=16, beam_style=beam_style)
    assert (result.scores["none"]["empty"], result.scores["tuned"]["empty"], result.converged) == (2, 0, True)
    if beam_style == "standard":  # in the competing beam, a smaller reward pushes the empty output out early
        assert result.word_reward == 0.6  # the first pass above ln(0.04 / (0.96 · 0.4¹⁰)) / 10 = 0.598
    assert hlr.Translator(model, tiny_tokenizer(), result.config)(sources) == [BEST_WORDS] * 2


@pytest.mark.parametrize(
    ("options", "decodes"),
    [({}, 1), ({"beam_style": "exhaustive"}, 1), ({"copy_guard": True}, 2)],
)
def test_the_table_shows_what_generate_and_the_tuned_config_really_give(model, decoded, options, decodes):
    result = tune(model, num_beams=5, **options)
    assert result.decodes == len(decoded) == decodes
    assert_scores(result.scores["plain"], generate(model, num_beams=5))
    translator = hlr.Translator(model, tiny_tokenizer(), result.config, max_new_tokens=12, faithful=False)
    assert_scores(result.scores["tuned"], translator(SOURCES))
    assert result.scores["tuned"] != result.scores["none"]


def test_the_competing_style_decodes_once_a_pass_and_once_for_each_baseline(model, decoded):
    result = tune(model, beam_style="competing", initial_reward=1.0)
    assert result.passes > 1
    assert result.decodes == len(decoded) == result.passes + 2
    assert_scores(result.scores["plain"], generate(model, num_beams=4))
    assert_scores(
        result.scores["tuned"],
        hlr.Translator(model, tiny_tokenizer(), result.config, max_new_tokens=12, faithful=False)(SOURCES),
    )


def test_a_tuned_length_penalty_carries_over_to_plain_transformers():
    model, sources = label_biased_model(), SOURCES[:2]
    model.generation_config.length_penalty = 0.0
    result = tune(model, sources, [BEST_WORDS] * 2, num_beams=8, method="average")
    alpha = result.config.scorer.alpha
    assert f"num_beams=8, length_penalty={alpha:g}, early_stopping=True, max_new_tokens=" in result.table()
    assert generate(model, sources, num_beams=8) == [""] * 2
    assert generate(model, sources, num_beams=8, length_penalty=alpha, early_stopping=True) == [BEST_WORDS] * 2


def test_search_ratio_covers_nine_references_in_ten_unless_it_is_given(model):
    sources, references = ["w4 w5 w6 w7"] * 11, ["w8 " * n for n in range(1, 12)]
    assert tune(model, sources, references).config.search_ratio == (10 + 1) / (4 + 1)
    assert tune(model, sources, references, search_ratio=0).config.search_ratio == 0


def test_pairs_with_a_blank_side_are_skipped_and_counted(model):
    result = tune(model, ["", *SOURCES, "w4", None], ["w4", *REFERENCES, " \t", "w5"])
    assert (result.sentences, result.skipped) == (12, 3)
    assert result.config == tune(model).config
    assert "Skipped 3 pairs" in result.table()


def test_a_dataset_gives_the_same_result_as_lists(model):
    dataset = datasets.Dataset.from_dict({"text": SOURCES, "gold": REFERENCES})
    expected = tune(model).config
    assert tune(model, dataset, None, source_column="text", reference_column="gold").config == expected
    assert tune(model, dataset["text"], dataset["gold"]).config == expected


def test_tunings_of_other_beams_are_kept_while_they_still_hold(model, recwarn):
    narrow = tune(model, num_beams=2).config
    both = tune(model, num_beams=6, config=narrow).config
    assert both.tunings == (*narrow.tunings, *tune(model, num_beams=6).config.tunings)
    assert [t.num_beams for t in tune(model, num_beams=6, config=narrow, prefix="w9 ").config.tunings] == [6]
    elsewhere = replace(narrow, tunings=(replace(narrow.tunings[0], weights="float32:0", sketch=None),))
    assert [t.num_beams for t in tune(model, num_beams=6, config=elsewhere).config.tunings] == [6]
    assert not [warning for warning in recwarn if "tuned" in str(warning.message)]


def test_the_revision_is_recorded_only_where_the_cache_leaves_no_doubt(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    config = SimpleNamespace(name_or_path="someone/model")
    for commit, expected in (("abc", "abc"), ("def", None)):
        (folder := tmp_path / "models--someone--model" / "snapshots" / commit).mkdir(parents=True)
        (folder / "config.json").touch()
        assert runner._revision(config) == expected


def test_shifted_files_are_warned_of(model, caplog):
    texts = tiny_texts(31)
    result = tune(model, texts[:-1], texts[1:], num_beams=2)
    assert "look shifted" in caplog.text and "look shifted" in result.table()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"references": REFERENCES[:5]}, "12 sources but 5 references"),
        ({"references": None}, "length_ratio"),
        ({"references": [""] * 12}, "every pair has a blank side"),
        ({"sources": [], "references": []}, "no sources"),
        ({"sources": "w4 w5"}, "list of texts"),
        ({"num_beams": 1}, "2 or more beams"),
        ({"resume": True}, "candidate_file"),
        ({"beam_style": "competing", "method": "bleu"}, "competing"),
        ({"beam_style": "competing", "candidate_file": "unused.jsonl"}, "no candidates to keep"),
    ],
)
def test_bad_input_is_refused_before_any_decoding(model, decoded, options, message):
    with pytest.raises(hlr.InputError, match=message):
        tune(model, **options)
    assert not decoded


def test_a_broken_decode_resumes_to_the_same_result(model, decoded, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "sentences_per_batch", lambda model, search: 1)
    path = tmp_path / "dev.jsonl"
    whole = tune(model, candidate_file=path)
    stored = path.read_bytes()
    header, first, second, _ = stored.splitlines(keepends=True)
    path.write_bytes(header + first + second[:100])
    with pytest.raises(hlr.InputError, match="4 of 12"):
        tune_from_file(path)
    with pytest.raises(hlr.InputError, match="weights"):
        tune(tiny_model(seed=1), candidate_file=path, resume=True)
    with monkeypatch.context() as patch, pytest.raises(hlr.InputError, match="generation_config"):
        patch.setattr(model.generation_config, "no_repeat_ngram_size", 2)
        tune(model, candidate_file=path, resume=True)
    decoded.clear()
    assert tune(model, candidate_file=path, resume=True) == whole
    longest_first = sorted(SOURCES, key=lambda text: -len(text.split()))
    assert decoded == [longest_first[4:8], longest_first[8:]]
    assert path.read_bytes() == stored
    from_file = tune_from_file(path)
    assert (from_file.config, from_file.gain, from_file.decodes) == (whole.config, whole.gain, 0)
    assert CandidateFile.load(path).pairs.sources == SOURCES


def test_tuning_from_a_file_imports_no_torch(tmp_path):
    code = "import sys; from hf_lengthreward import tune_from_file as t; t(sys.argv[1]); print(*sys.modules)"
    path = save(random_replay(0, 5), tmp_path / "dev.jsonl")
    modules = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout
    assert "sacrebleu" in modules.split() and "torch" not in modules.split()
