"""Every stored form comes back equal."""

from contextlib import closing, suppress
from dataclasses import replace
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward.core import scorers
from hf_lengthreward.core.candidates import Candidate, Certificate, SentenceCandidates
from hf_lengthreward.core.config.data import TuningRecord
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import Instance, OneOf, Real, Several, Switch, Whole, options_of
from hf_lengthreward.documents.output import FileOutput
from hf_lengthreward.documents.review import FlagSummary
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.lines import read_lines
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.text.translation import FLAGS
from hf_lengthreward.tuning.candidate_file import CandidateFile

TEXTS, COUNTS, NUMBERS = st.text(max_size=8), st.integers(0, 10**6), st.floats(0, 100)
LOG_PROBS = st.floats(max_value=0)
SCORERS = st.one_of(
    st.none(),
    st.just(scorers.LogProbScorer()),
    st.builds(scorers.WordRewardScorer, st.floats(-100, 100)),
    st.builds(scorers.BoundedRewardScorer, NUMBERS, NUMBERS),
    *(
        st.builds(kind, NUMBERS)
        for kind in (scorers.GNMTScorer, scorers.LengthNormalizationScorer, scorers.BrevityPenaltyScorer)
    ),
)


def values_of(kind):
    """From an option's declaration, so that a new stored option is tested at once."""
    match kind:
        case Whole():
            return st.integers(kind.minimum, min(kind.maximum, 10**6))
        case Real():
            return st.floats(0, 100, exclude_min=True)
        case OneOf():
            return st.sampled_from(kind.choices)
        case Several():
            return st.lists(values_of(kind.kind), min_size=1, max_size=2)
        case Switch():
            return st.booleans()
        case Instance():
            return {str: TEXTS}[kind.type]


@st.composite
def with_options(draw, base):
    """Each option changes, or stays if it would contradict the others."""
    for name, declared in options_of(base).items():
        if draw(st.booleans()):
            with suppress(InputError):
                base = replace(base, **{name: draw(values_of(declared.kind))})
    return base


TUNINGS = st.builds(
    TuningRecord,
    st.integers(2, 100),
    SCORERS,
    tuned_scorer=SCORERS,
    model=st.none() | TEXTS,
    verdict=TEXTS,
    sentences=COUNTS,
    scores=st.dictionaries(TEXTS, st.dictionaries(TEXTS, NUMBERS, max_size=2), max_size=2),
).flatmap(with_options)
CONFIGS = st.builds(
    LengthConfig, SCORERS, tunings=st.lists(TUNINGS, max_size=2, unique_by=lambda tuning: tuning.num_beams)
).flatmap(with_options)
CANDIDATES = st.builds(Candidate, st.lists(COUNTS, max_size=3).map(tuple), LOG_PROBS, st.booleans(), st.none() | TEXTS)
SENTENCES = st.builds(
    SentenceCandidates,
    st.lists(CANDIDATES, min_size=1, max_size=2).map(tuple),
    COUNTS,
    st.none() | CANDIDATES,
    st.none() | st.builds(Certificate, LOG_PROBS, st.floats(allow_nan=False), st.booleans(), COUNTS),
)


@settings(max_examples=20)
@given(CONFIGS)
def test_a_config_and_the_copy_in_its_module(tmp_path_factory, config):
    config.save_pretrained(folder := tmp_path_factory.mktemp("config"))
    assert LengthConfig.from_pretrained(folder) == config
    exec((folder / "custom_generate" / "generate.py").read_text(encoding="utf-8"), module := {})
    assert LengthConfig.from_dict(module["CONFIG"]) == config


@settings(max_examples=30)
@given(st.lists(st.tuples(TEXTS, TEXTS, SENTENCES), min_size=1, max_size=3), with_options(LengthConfig()), SCORERS)
def test_a_candidate_file(tmp_path_factory, rows, config, scorer):
    sources, references, sentences = map(list, zip(*rows, strict=True))
    work = (tmp_path_factory.mktemp("decode") / "file", Pairs(sources, [references]), config, config.search())
    file = CandidateFile.create(*work, {"model": sources[0]}, searched_with=scorer)
    file.append(dict(enumerate(sentences)))
    assert CandidateFile.load(file.path) == file
    assert CandidateFile.create(*work, file.meta, searched_with=scorer, resume=True) == file


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.text(st.characters(categories="LNPS")), st.sets(st.sampled_from(list(FLAGS)))), min_size=1),
    st.dictionaries(TEXTS, st.none() | TEXTS | NUMBERS | st.tuples(COUNTS, TEXTS), max_size=3),
    st.sampled_from(["", ".gz", ".bz2", ".xz", ".zst"]),
)
def test_an_unfinished_output_and_its_flags(tmp_path_factory, rows, identity, suffix):
    path, lines, summary = f"{tmp_path_factory.mktemp('run')}/out{suffix}", [row[0] for row in rows], FlagSummary()
    for number, (_, flags) in enumerate(rows, 1):
        summary.add(number, SimpleNamespace(flags=sorted(flags)))
    with closing(FileOutput(path)) as first:
        first.require(identity)
        first.write(lines, summary.to_dict())
    with closing(FileOutput(path, resume=True)) as second:
        second.require(identity)
        assert second.checkpoint == first.checkpoint
        assert vars(FlagSummary.from_dict(second.checkpoint.summary)) == vars(summary)
        second.write(["last"], None)
        second.finish()
    assert read_lines(path) == [*lines, "last"]
