import numpy as np
import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.candidates import Candidate, Candidates, SentenceCandidates
from hf_lengthreward.core.options import Search
from tests.scorers import SCORERS


def random_candidates(seed):
    random = np.random.default_rng(seed)

    def candidate():  # whole numbers, so that ties are common
        return Candidate((7,) * random.integers(1, 9), -float(random.integers(1, 9)), bool(random.random() < 0.4))

    lists = [tuple(candidate() for _ in range(random.integers(1, 7))) for _ in range(200)]
    return Candidates(tuple(SentenceCandidates(found, int(random.integers(1, 6))) for found in lists), Search())


@pytest.mark.parametrize("scorer", [s for s in SCORERS if not isinstance(s, hlr.GNMTScorer)], ids=repr)
def test_replay_picks_the_first_best_and_a_cut_candidate_only_if_all_are(scorer):
    candidates, formula = random_candidates(0), SCORERS[scorer]
    expected = [
        max(s.candidates, key=lambda c, s=s: (not c.cut, formula(c.log_prob, len(c.tokens), s.source_length)))
        for s in candidates
    ]
    assert candidates.best(scorer) == expected
    assert [best[0][0] for best in candidates.n_best(scorer, 3)] == expected


def test_a_search_that_looked_at_its_scorer_refuses_another():
    found = Candidates(random_candidates(1).sentences, Search(), searched_with=hlr.WordRewardScorer(1))
    assert len(found.best(hlr.WordRewardScorer(1.0))) == len(found)
    with pytest.raises(hlr.InputError, match="decode again"):
        found.best(hlr.WordRewardScorer(0.5))
