import itertools
import random

import pytest

from hf_lengthreward.core.candidates import Candidate
from hf_lengthreward.text.drafts import Scored, best_joins


def pieces_of(count, seed=0):
    draw = random.Random(seed)
    scores = [sorted((-draw.random() for _ in range(3)), reverse=True) for _ in range(count)]
    return [[Scored(Candidate((1,), s, text=f"{i}{j}"), s) for j, s in enumerate(row)] for i, row in enumerate(scores)]


@pytest.mark.parametrize("seed", range(5))
def test_the_best_joins_are_the_best_of_all_combinations(seed):
    pieces = pieces_of(5, seed)
    every = sorted(itertools.product(*pieces), key=lambda choice: -sum(each.score for each in choice))
    assert [each.text for each in best_joins(pieces, " ", 3)] == [" ".join(o.text for o in c) for c in every[:3]]


def test_a_line_of_very_many_pieces_is_joined():
    assert [len(each.text.split()) for each in best_joins(pieces_of(20_000), " ", 3)] == [20_000] * 3


def test_a_cut_entry_of_an_n_best_list_is_marked(scripted):
    translator = scripted(lambda source: [("Das Haus ist klein.", -2.0), ("Das Haus ist gering", -1.0, True)])
    (result,) = translator.translate(["The house is small."], n_best=2)
    assert [each.cut for each in result.n_best] == [each["cut"] for each in result.to_dict()["n_best"]] == [False, True]
