import pytest

from .test_syntax import example, random_case


def test_any_pop_limit_gives_a_translation_and_no_limit_gives_the_best_of_all_derivations(tmp_path):
    missed = 0
    for seed in range(48):
        model, source, scores = random_case(seed, tmp_path, length=[3, 3, 1, 3, 4][seed % 5])
        task, optimum = model.task(source), max(scores.values())
        for pop_limit in (1, 3):
            words, score = task.beam(pop_limit)
            assert score <= scores[words] + 1e-9
            missed += score < optimum - 1e-6
        assert task.beam(10**9)[1] == pytest.approx(optimum)
    assert missed > 0


def test_a_rule_with_three_gaps_is_reordered(tmp_path):
    rules = ["[X,1] [X,2] [X,3] ||| [X,3] [X,1] [X,2]", "x ||| must", "y ||| take", "z ||| we"]
    model = example(tmp_path, "".join(f"[X] ||| {rule} ||| 0\n" for rule in rules))
    assert model.task(["x", "y", "z"]).beam(100)[0] == ("we", "must", "take")
