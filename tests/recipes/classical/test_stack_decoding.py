import math

import pytest

from hf_lengthreward.optbeam import solve
from recipes.classical.baselines import plain_beam
from recipes.classical.language_model import LanguageModel
from recipes.classical.options import EXAMPLES
from recipes.classical.phrase import PhraseModel

from .test_phrase import random_case


def test_any_width_gives_a_translation_and_no_limit_gives_the_best_under_the_first_gap_rule(tmp_path):
    for seed in range(40):
        model, source, scores = random_case(seed, tmp_path, 5, first_gap_rule=True)
        task = model.task(source)
        for width in (1, 3):
            words, score = task.beam(width)
            assert score <= scores[words] + 1e-9
        assert task.beam(10**6)[1] == pytest.approx(max(scores.values()))


def test_a_long_sentence_that_rewards_jumps_does_not_dead_end():
    source = tuple(f"w{at}" for at in range(70))
    model = PhraseModel({}, LanguageModel(EXAMPLES / "english.arpa"), distortion_limit=3, distortion_penalty=-1)
    words, _ = model.task(source).beam(1)
    assert words != source
    assert sorted(words) == sorted(source)


def test_no_certificate_is_claimed_where_the_rule_excludes_the_optimum():
    table = {(str(at),): [((word,), 0.0)] for at, word in enumerate(["criticism", "this", "take", "must"])}
    table["4",] = [(("seriously",), 0.0)]
    model = PhraseModel(table, LanguageModel(EXAMPLES / "english.arpa"), distortion_limit=3, distortion_penalty=-5)
    task = model.task(tuple("01234"))
    result = plain_beam(task, 600, 10**6)
    assert result.score < solve(task.problem).score - 1
    assert (result.certified, result.upper_bound) == (False, math.inf)
