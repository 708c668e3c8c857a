from collections import Counter

import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.options import Search
from tests.core.search.scripted import END, next_log_probs, search_scripted


def in_lockstep(seed, cap, groups, width, penalty):
    """The published form: all groups take each step together."""
    beams, finished, found = [[(0.0, ())]] * groups, [0] * groups, {}
    for length in range(1, cap + 1):
        taken = Counter()
        for group in (group for group in range(groups) if finished[group] < width):
            longer = sorted(
                (
                    (s + p - penalty * taken[token], (*tokens, token))
                    for s, tokens in beams[group]
                    for token, p in enumerate(next_log_probs(seed, tokens))
                ),
                reverse=True,
            )
            for s, tokens in longer[:width]:
                if tokens[-1] == END or length == cap:
                    found[tokens], finished[group] = max(s, found.get(tokens, s)), finished[group] + 1
            beams[group] = [pair for pair in longer if pair[1][-1] != END][:width]
            taken.update(tokens[-1] for _, tokens in beams[group])
    return found


@pytest.mark.parametrize(("groups", "width", "penalty"), [(2, 2, 0.5), (3, 1, 2.0), (3, 2, 1.0)])
def test_groups_one_after_another_find_what_groups_in_lockstep_find(groups, width, penalty):
    search = Search(num_beams=groups * width, num_beam_groups=groups, diversity_penalty=penalty)
    for seed, sentence in enumerate(search_scripted(search, [()] * 40, 8)[0]):
        found = {candidate.tokens: candidate.log_prob for candidate in sentence.candidates}
        assert found == pytest.approx(in_lockstep(seed, 8, groups, width, penalty), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"num_beam_groups": 3, "diversity_penalty": 1}, "equal groups"), ({"num_beam_groups": 2}, "give both")],
)
def test_groups_that_could_not_differ_are_refused(options, message):
    with pytest.raises(hlr.InputError, match=message):
        Search(num_beams=4, **options)
