import math

import numpy as np
import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.bans import Allow, Ban
from hf_lengthreward.core.search.constraint import of_batch
from hf_lengthreward.core.search.hypotheses import Batch
from hf_lengthreward.core.search.pruning import CopyGuard
from hf_lengthreward.core.search.rules import StandardRule
from tests.core.generate.helpers import find_candidates, tokens
from tests.core.search.scripted import END, run
from tests.scorers import SCORERS
from tests.tiny import tiny_batch, tiny_model

SOURCE, TRANSLATION = (1, 2, 3, 4, 5, 6, END), (7, 8, 9, 10, 11, 12, END)


def two_paths(copy_start):
    """The copy pays for its first token alone; the translation pays a little for each."""

    def model(seed, prefix):
        probabilities = dict.fromkeys(range(14), 1e-9)
        if not prefix:
            probabilities |= {SOURCE[0]: copy_start, TRANSLATION[0]: 1 - copy_start}
        elif prefix == SOURCE[: len(prefix)]:
            probabilities[SOURCE[len(prefix)]] = 1
        elif prefix == TRANSLATION[: len(prefix)]:
            probabilities |= {TRANSLATION[len(prefix)]: 0.6, 13: 0.4}
        return [math.log(p) for p in probabilities.values()]

    return model


def best(model, num_beams, guard=None, style="standard"):
    posed = Batch(np.array([0]), np.array([[9]]), np.array([7]), np.array([9]), np.array([END]))
    rule = StandardRule(posed, Search(num_beams=num_beams, beam_style=style, search_ratio=1))
    run(rule, *filter(None, [guard]), model=model)
    return max(rule.candidates(0), key=lambda candidate: candidate.log_prob).tokens


@pytest.mark.parametrize("style", ["standard", "exhaustive"])
@pytest.mark.parametrize(("copy_start", "guarded"), [(0.1, TRANSLATION), (0.9, SOURCE)])
def test_a_copy_is_pruned_unless_greedy_search_makes_it_too(copy_start, guarded, style):
    model = two_paths(copy_start)
    assert best(model, 4, style=style) == SOURCE
    assert best(model, 4, CopyGuard([SOURCE], [best(model, 1)]), style) == guarded


def test_each_request_may_have_a_guard_of_its_own():
    posed = Batch(np.arange(2), np.array([[9], [9]]), np.array([7, 7]), np.array([9, 9]), np.array([END]))
    rule = StandardRule(posed, Search(num_beams=4, search_ratio=1))
    run(rule, *of_batch([[CopyGuard([SOURCE], [usual])] for usual in (SOURCE, TRANSLATION)]), model=two_paths(0.1))
    assert [max(rule.candidates(n), key=lambda each: each.log_prob).tokens for n in (0, 1)] == [SOURCE, TRANSLATION]


def test_replay_stays_exact_under_the_guard():
    model, batch = hlr.enable(tiny_model("t5")), tiny_batch()
    # Three words make every kind of pair, in the sources and in the outputs.
    batch["input_ids"] = batch["input_ids"].where(batch["input_ids"] < 4, 4 + batch["input_ids"] % 3)
    options = {"max_new_tokens": 12, "min_new_tokens": 6, "prefix_allowed_tokens_fn": lambda *_: [1, 4, 5, 6]}
    bans = Ban([1], until_length=7), Allow(options["prefix_allowed_tokens_fn"])
    guarded, free = (
        find_candidates(model, batch, Search(num_beams=8, copy_guard=on, replayable=True, max_new_tokens=12), *bans)
        for on in (True, False)
    )
    assert [s.candidates for s in guarded] != [s.candidates for s in free]
    for scorer in list(SCORERS)[::3]:
        generated = model.generate(**batch, **options, num_beams=8, beam_scorer=scorer, copy_guard=True)
        assert [candidate.tokens for candidate in guarded.best(scorer)] == tokens(generated)
