import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.optbeam import solve
from recipes.classical.phrase import PhraseModel, read_phrase_table

from .models import random_language_model, random_words, rng_and_order


def random_case(seed, folder, length=4, first_gap_rule=False):
    """A model, a sentence, and the best score of each translation, by trying every derivation."""
    rng, order = rng_and_order(seed)
    language_model, fluency = random_language_model(rng, folder, order)
    source = tuple(str(word) for word in rng.choice(list("wxyz"), rng.integers(max(1, length - 3), length + 1)))
    spans = [(start, stop) for stop in range(len(source) + 1) for start in range(max(0, stop - 3), stop)]
    table = {
        source[start:stop]: [(tuple(random_words(rng, 3)), rng.normal()) for _ in range(2)]
        for start, stop in spans
        if rng.random() < 0.7
    }
    limit, penalty, reward = int(rng.integers(0, 5)), rng.normal() / 3, rng.normal()

    def derivations(left, last):
        if not left:
            yield (), 0.0
        for start, stop in spans:
            if abs(start - last) <= limit and left >= (covered := set(range(start, stop))):
                if first_gap_rule and stop - min(left - covered, default=stop) > limit:
                    continue
                rests = list(derivations(left - covered, stop))
                for words, score in table.get(source[start:stop], [(source[start:stop], 0)] * (stop - start == 1)):
                    yield from ((words + more, score - penalty * abs(start - last) + rest) for more, rest in rests)

    best = dict(sorted(derivations(set(range(len(source))), 0)))
    scores = {words: score + reward * len(words) + fluency(words) for words, score in best.items()}
    return PhraseModel(table, language_model, limit, penalty, reward), source, scores


def test_certified_translations_equal_the_best_of_all_derivations(tmp_path):
    for seed in range(90):
        model, source, scores = random_case(seed, tmp_path)
        task = model.task(source)
        result = solve(task.problem, multipliers=task.multipliers)
        words, score = task.read(result.path)
        assert result.certified
        assert [result.score, score, scores[words]] == pytest.approx([max(scores.values())] * 3)


def test_the_table_limit_keeps_the_best_translations(tmp_path):
    (tmp_path / "table").write_text("# a comment\nx ||| a ||| -2\n\nx|||b|||-1 ||| 0-0\nx ||| c ||| -3\n")
    table = read_phrase_table(tmp_path / "table")
    kept = {
        limit: [o.words[0] for o in PhraseModel(table, None, table_limit=limit).options(("x",))] for limit in (0, 2)
    }
    assert kept == {0: ["b", "a", "c"], 2: ["b", "a"]}


@pytest.mark.parametrize("line", ["x ||| a", "||| a ||| -1", "x ||| a ||| -1,5", "x ||| a ||| nan", "x ||| a ||| 1 2"])
def test_a_malformed_table_is_reported_by_file_and_line(tmp_path, line):
    (tmp_path / "table").write_text(f"x ||| a ||| -1\n\n{line}\n")
    with pytest.raises(InputError, match="table, line 3"):
        read_phrase_table(tmp_path / "table")
