import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from hf_lengthreward.core.candidates import Candidate, Candidates, Certificate, SentenceCandidates
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.candidate_file import CandidateFile

SAMPLE = Path(__file__).with_name("candidates_v1.jsonl")
SENTENCES = (
    SentenceCandidates(
        (Candidate((5, 1), -0.1 - 0.2, text="Grüße\u2028"), Candidate((5, 5, 5), -7.0, True, "a a a")),
        3,
        plain=Candidate((1,), -2.5, text=""),
    ),
    SentenceCandidates((Candidate((9, 1), -1.0, text="b"),), 2, certificate=Certificate(-1.0, math.inf, False, 8)),
)
WORK = {
    "pairs": Pairs(["one\ntwo", "drei"], [["1", "3"], ["un", "trois"]]),
    "config": LengthConfig(prefix="p: "),
    "search": Search(num_beams=2, search_ratio=1.5),
    "meta": {"model": "m"},
}
EXPECTED = Candidates(SENTENCES, WORK["search"])


def test_a_file_of_version_1_is_read():
    loaded = CandidateFile.load(SAMPLE)
    assert loaded.candidates() == EXPECTED
    assert {name: getattr(loaded, name) for name in WORK} == WORK


def test_candidates_come_back_exactly_and_in_the_order_of_the_sources(tmp_path):
    scorer = WordRewardScorer(0.5)
    file = CandidateFile.create(tmp_path / "new" / "c", **WORK, searched_with=scorer)
    file.append({1: SENTENCES[1]})
    with pytest.raises(InputError, match=r"1 of 2 sentences.*--resume"):
        CandidateFile.load(file.path).candidates()
    file.append({0: SENTENCES[0]})
    assert CandidateFile.load(file.path).candidates() == replace(EXPECTED, searched_with=scorer)


def test_a_file_cut_anywhere_resumes_to_the_whole(tmp_path):
    whole, path = SAMPLE.read_bytes(), tmp_path / "c"
    for size in [*range(whole.index(b"\n"), len(whole), 7), len(whole) - 2, len(whole) - 1, len(whole)]:
        path.write_bytes(whole[:size])
        file = CandidateFile.create(path, **WORK, resume=True)
        for index in file.missing:
            file.append({index: SENTENCES[index]})
        assert path.read_bytes().strip() == whole.strip()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"pairs": Pairs(["one", "drei"], WORK["pairs"].references)}, "sources"),
        ({"config": LengthConfig(prefix="q: ")}, "prefix"),
        ({"search": Search(num_beams=3, search_ratio=1.5)}, "num_beams"),
        ({"meta": {"model": "other"}}, "model"),
    ],
)
def test_other_work_is_not_resumed(tmp_path, change, named):
    (tmp_path / "c").write_bytes(SAMPLE.read_bytes())
    with pytest.raises(InputError, match=f"changed since it began: {named}$"):
        CandidateFile.create(tmp_path / "c", **WORK | change, resume=True)
    assert (tmp_path / "c").read_bytes() == SAMPLE.read_bytes()


def test_a_whole_last_line_needs_no_line_end(tmp_path):
    (tmp_path / "c").write_bytes(SAMPLE.read_bytes().rstrip())
    assert CandidateFile.load(tmp_path / "c").candidates() == EXPECTED


def test_another_kind_of_file_is_never_replaced(tmp_path):
    (tmp_path / "notes").write_text("my notes")
    with pytest.raises(InputError, match="not a candidate file"):
        CandidateFile.create(tmp_path / "notes", **WORK)
    assert (tmp_path / "notes").read_text() == "my notes"


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "c").write_bytes(SAMPLE.read_bytes().replace(b'"format_version": 1', b'"format_version": 2', 1))
    with pytest.raises(InputError, match="version 2 is newer"):
        CandidateFile.load(tmp_path / "c")


def test_damage_never_gives_another_error_than_input_error(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        data = bytearray(SAMPLE.read_bytes())
        start = rng.randrange(len(data))
        data[start : start + rng.randrange(4)] = rng.choice([b"", b"null", b"[]", b"-", b"\xff", b"\n", b"9" * 400])
        (tmp_path / "c").write_bytes(data)
        try:
            CandidateFile.load(tmp_path / "c")
        except InputError:
            refused += 1
    assert refused > 200


def test_a_second_run_cannot_cut_off_what_the_first_has_written(tmp_path):
    first = CandidateFile.create(tmp_path / "c", **WORK)
    second = CandidateFile.load(first.path)
    first.append({0: SENTENCES[0]})
    with pytest.raises(InputError, match="another run has written"):
        second.append({1: SENTENCES[1]})
    assert CandidateFile.load(first.path).sentences == {0: SENTENCES[0]}
