import math

import pytest

from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.core.search.certified import TOLERANCE, certified_search
from hf_lengthreward.core.search.constraint import Chain
from tests.core.search.scripted import WORDS, ScriptedDecoder, all_outputs, next_log_probs, optimum, problem
from tests.scorers import SCORERS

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
            cap, n = int(posed.caps[seed]), posed.source_lengths[seed]
            assert certificate.certified == (certificate.proved_up_to == cap)
            if not certificate.certified:
                proved = {out: s for out, s in all_outputs(seed, cap).items() if len(out) <= certificate.proved_up_to}
                rival = max(SCORERS[scorer](s, len(out), n) for out, s in proved.items())
                assert rival < certificate.lower_bound + 2e-4
        certified.append(sum(sentence.certificate.certified for sentence in found))
    assert certified == sorted(certified)
    assert certified[0] < certified[-1] == COUNT
    assert missed  # a narrow beam does go wrong here, so a false certificate would show


@pytest.mark.parametrize("reward", [0.5, 1.0])
@pytest.mark.parametrize("width", [1, 3])
def test_proved_up_to_is_the_greatest_length_that_the_dropped_scores_allow(reward, width):
    """A plain beam gives the dropped scores, and the length at which the first of them could overtake."""
    posed, scorer, short = problem(COUNT, 12), WordRewardScorer(reward), 0
    search = Search(scorer=scorer, num_beams=width, certify=True, max_beams=width)
    for seed, sentence in enumerate(certified_search(ScriptedDecoder(), posed, Chain(), search, 2000)):
        best, expected, live = sentence.certificate.lower_bound, int(posed.caps[seed]), [(0.0, ())]
        for length in range(1, expected):
            longer = [(s + next_log_probs(seed, out)[word], (*out, word)) for s, out in live for word in WORDS]
            live, dropped = sorted(longer, reverse=True)[:width], sorted(longer, reverse=True)[width:]
            if dropped:
                expected = min(expected, max(length, math.floor((best + TOLERANCE - dropped[0][0]) / reward)))
        assert sentence.certificate.proved_up_to == expected
        short += expected < posed.caps[seed]
    assert short > COUNT / 2


def test_the_beam_widens_until_the_output_is_proved_at_least_up_to_its_own_length():
    posed, scorer, proved = problem(20, 30), WordRewardScorer(0.3), []
    for max_beams in (1, 64):
        search = Search(scorer=scorer, num_beams=1, certify=True, max_beams=max_beams)
        found = certified_search(ScriptedDecoder(), posed, Chain(), search, 2000)
        lengths = [len(sentence.candidates[sentence.ranking(scorer)[0]].tokens) for sentence in found]
        reached = [s.certificate.proved_up_to >= length for s, length in zip(found, lengths, strict=True)]
        assert all(done or s.certificate.num_beams == max_beams for done, s in zip(reached, found, strict=True))
        proved.append(sum(reached))
    assert proved[0] < proved[1] == 20
