import numpy as np
import pytest

from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.pruning import SizeLimit
from tests.core.search.scripted import all_outputs, search_scripted

SIZES, CAP = np.array([0, 1, 2, 5]), 6


@pytest.mark.parametrize("beam_style", ["standard", "exhaustive"])
def test_a_wide_beam_finds_exactly_the_outputs_that_fit_and_decodes_no_others(beam_style):
    limits = [0, 1, 3, 5, 8]
    search = Search(num_beams=400, replayable=True, beam_style=beam_style)
    found, rows = search_scripted(search, [(SizeLimit(limit, SIZES.take),) for limit in limits], CAP)
    fitting = [{out for out in all_outputs(seed, CAP) if SIZES.take(out).sum() <= n} for seed, n in enumerate(limits)]
    assert [{each.tokens for each in sentence.candidates if not each.cut} for sentence in found] == fitting
    assert rows == sum(map(len, fitting))


def test_a_sentence_of_which_nothing_fits_ends_cut_and_the_others_go_on():
    constraints = [(SizeLimit(limit, np.ones_like),) for limit in (0, 9)]
    (hopeless, free), _ = search_scripted(Search(num_beams=3, replayable=True), constraints, CAP)
    assert [each.cut for each in hopeless.candidates] == [True]
    assert free.candidates == search_scripted(Search(num_beams=3, replayable=True), [(), ()], CAP)[0][1].candidates


def test_a_floor_leaves_exactly_the_outputs_that_are_likely_enough():
    search = Search(num_beams=400, replayable=True)
    (free,), _ = search_scripted(search, [(SizeLimit(8, SIZES.take),)], CAP)
    floor = np.median([each.log_prob for each in free.candidates if not each.cut])
    (found,), _ = search_scripted(search, [(SizeLimit(8, SIZES.take, floor),)], CAP)
    likely = {each.tokens for each in free.candidates if not each.cut and each.log_prob >= floor}
    assert {each.tokens for each in found.candidates if not each.cut} == likely
