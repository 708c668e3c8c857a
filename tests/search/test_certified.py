import pytest

from hf_lengthreward.options import Search
from hf_lengthreward.search.certified import certified_search
from hf_lengthreward.search.constraint import Chain
from tests.scorers import SCORERS
from tests.search.scripted import ScriptedDecoder, optimum, problem

COUNT = 120


@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_no_certificate_is_false_and_the_bounds_enclose_the_optimum_in_every_round(scorer):
    posed, certified, missed = problem(COUNT, 6), [], 0
    for max_beams in (1, 4, 16, 256):
        search = Search(scorer=scorer, num_beams=1, certify=True, max_beams=max_beams)
        found = certified_search(ScriptedDecoder(), posed, Chain(), search, 2000)
        for seed, sentence in enumerate(found):
            (best, tokens), certificate = optimum(seed, posed, SCORERS[scorer]), sentence.certificate
            winner = sentence.ranking(scorer)[0]
            assert certificate.lower_bound - 1e-5 <= best <= certificate.upper_bound + 1e-5
            assert certificate.lower_bound == pytest.approx(sentence.scores(scorer)[winner])
            assert sentence.candidates[winner].tokens == tokens or not certificate.certified
            missed += sentence.candidates[winner].tokens != tokens
        certified.append(sum(sentence.certificate.certified for sentence in found))
    assert certified == sorted(certified)
    assert certified[0] < certified[-1] == COUNT
    assert missed  # a narrow beam does go wrong here, so a false certificate would show
