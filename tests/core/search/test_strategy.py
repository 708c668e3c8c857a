"""The options that make the beam cheaper, on the scripted model and on tiny ones."""

import numpy as np
import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.kernels.products import int8_pays
from hf_lengthreward.core.options import FAST, Search
from hf_lengthreward.core.search.constraint import Constraint
from tests.core.generate.helpers import find_candidates, tokens
from tests.core.search.scripted import reference_standard, search_scripted
from tests.scorers import SCORERS
from tests.tiny import tiny_batch, tiny_model, tiny_texts, tiny_tokenizer

CHEAPER = [{"beam_margin": 1.0}, {"merge_suffix": 1}, {"merge_suffix": 2}, {"beam_margin": 2.0, "merge_suffix": 2}]


@pytest.mark.parametrize("options", CHEAPER, ids=str)
def test_a_cheaper_beam_finds_what_the_reference_search_finds_in_fewer_rows(options):
    search = Search(num_beams=5, replayable=True, patience=9, **options)
    found, rows = search_scripted(search, [()] * 60, cap=8)
    for seed, sentence in enumerate(found):
        assert {candidate.tokens for candidate in sentence.candidates} == reference_standard(seed, 8, 1, search)
    assert rows < search_scripted(Search(num_beams=5, replayable=True, patience=9), [()] * 60, cap=8)[1]


@pytest.mark.parametrize("options", CHEAPER, ids=str)
def test_hypotheses_in_different_states_neither_merge_nor_set_each_others_margin(options):
    class WholePast(Constraint):
        def advance(self, step):
            return 4 * step.beam.state(self)[step.parents] + step.tokens

    shared = WholePast()
    for constraints in ([(shared,)] * 20, [(WholePast(),) for _ in range(20)]):
        found, _ = search_scripted(Search(num_beams=5, replayable=True, **options), constraints, cap=8)
        free, _ = search_scripted(Search(num_beams=5, replayable=True), constraints, cap=8)
        for ours, theirs in zip(found, free, strict=True):
            assert ours.candidates == theirs.candidates


@pytest.mark.parametrize("family", ["t5", "blenderbot-small"])
def test_replay_equals_generate_under_a_margin_and_merging(family):
    model, batch = hlr.enable(tiny_model(family)), tiny_batch()
    options = {"num_beams": 4, "max_new_tokens": 12, "beam_margin": 1.0, "merge_suffix": 1}
    found = find_candidates(model, batch, Search(replayable=True, **options))
    for scorer in list(SCORERS)[::2]:
        assert [each.tokens for each in found.best(scorer)] == tokens(
            model.generate(**batch, **options, beam_scorer=scorer)
        )
    assert all(sentence.plain is None for sentence in found)


@pytest.mark.parametrize("family", ["marian", "blenderbot-small"])
def test_fast_is_its_settings_with_what_the_model_allows_and_a_given_option_wins(family):
    model = tiny_model(family)

    def scores(**options):
        translator = hlr.Translator(model, tiny_tokenizer(), max_new_tokens=10, **options)
        return [result.score for result in translator.translate(tiny_texts(12))]

    int8 = family == "marian" and int8_pays()
    assert scores(fast=True) == scores(**FAST, int8=int8)
    assert scores(fast=True, int8=False, beam_margin=0.3) == scores(**FAST | {"beam_margin": 0.3}) != scores(**FAST)
    assert scores(fast=True, int8=False, beam_margin=0, merge_suffix=0) == scores(length_normalization="average")
    assert np.isfinite(scores(fast=True, num_beams=1)).all()


@pytest.mark.parametrize("option", [{"fast": True}, *CHEAPER[:2]], ids=str)
def test_certify_refuses_a_cheaper_beam(option):
    with pytest.raises(hlr.InputError, match=next(iter(option))):
        Search(certify=True, **option)
