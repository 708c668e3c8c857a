"""Files that the commands wrote with format version 1. Every later release must read them whole."""

import json
from pathlib import Path

import pytest

import hf_lengthreward as hlr
from hf_lengthreward import Translator
from hf_lengthreward.documents.review import FlagSummary
from hf_lengthreward.tuning.candidate_file import CandidateFile

STORED = Path(__file__).with_name("stored")


def test_a_kept_decode_is_tuned_from_with_all_that_it_records():
    header = json.loads((STORED / "candidates_v1.jsonl").read_text().splitlines()[0])
    result = hlr.tune_from_file(STORED / "candidates_v1.jsonl")
    (tuning,) = result.config.tunings
    assert (result.sentences, result.skipped, result.config.prefix) == (3, 1, "w9 ")
    assert (tuning.model, tuning.weights, tuning.num_beams) == ("tiny", header["meta"]["weights"], 2)


def test_a_decode_is_still_identified_by_all_that_version_1_recorded(cli, model_folder):
    Path("en").write_text("w4 w5")
    cli("tune --source en --reference en --candidate-file c --model", model_folder)
    assert CandidateFile.load(STORED / "candidates_v1.jsonl").meta.keys() <= CandidateFile.load("c").meta.keys()


@pytest.fixture
def checkpoint(cli, model_folder, monkeypatch):
    """That of a run which is interrupted after its first line."""
    real = Translator.translate

    def interrupted(self, texts, line_numbers, **options):
        if line_numbers[0] > 1:
            raise KeyboardInterrupt
        return real(self, texts, line_numbers=line_numbers, **options)

    monkeypatch.setattr(Translator, "translate", interrupted)
    Path("in").write_text("w4 unknown\nw5\n")
    cli("translate --input in --output out --chunk-lines 1 --model", model_folder)
    return json.loads(Path("out.partial.json").read_text())


def test_a_checkpoint_keeps_its_flags_and_is_identified_as_in_version_1(checkpoint):
    stored = json.loads((STORED / "checkpoint_v1.json").read_text())
    assert FlagSummary.from_dict(stored["summary"]).to_dict()["flags"]["unknown_token"] == {
        "count": 1,
        "first_lines": [1],
    }
    for identity in (stored["identity"], checkpoint["identity"]):
        identity["weights"] = identity["generation_config"] = identity["tokenizer"] = None  # the test model's own
    del stored["identity"][
        "--split-sentences"
    ]  # it is pinned when such a run is resumed, since its default has changed
    assert stored["identity"].items() <= checkpoint["identity"].items()
