import itertools
import math
from functools import cache

import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.optbeam import solve
from recipes.classical.grammar import Grammar, read_weights
from recipes.classical.joshua import forced_scores
from recipes.classical.language_model import LanguageModel
from recipes.classical.options import EXAMPLES
from recipes.classical.syntax import SyntaxModel

from .models import random_language_model, random_words, rng_and_order

SIDES = ["x", "y", "x y", "x [X,1]", "[X,1] y", "y [X,1] x", "[X,1] x [X,2]", "[X,1] [X,2]"]


def random_case(seed, folder, length=3):
    """A model, a sentence, and the best score of each translation, by expanding the rules from the top."""
    rng, order = rng_and_order(seed)
    language_model, fluency = random_language_model(rng, folder, order)
    rules = []
    for side in [*SIDES[:2], *rng.choice(SIDES, 6)]:
        target = random_words(rng, 2) + [symbol for symbol in side.split() if "[" in symbol]
        rules.append((side.split(), [str(symbol) for symbol in rng.permutation(target)], rng.normal()))
    (folder / "rules").write_text("".join(f"[X] ||| {' '.join(s)} ||| {' '.join(t)} ||| {c}\n" for s, t, c in rules))
    weights = {
        "lm_0": rng.choice([1.5, 0.7, -0.5]),
        "tm_pt_0": 2,
        "tm_glue_0": 0.3,
        "WordPenalty": -2,
        "OOVPenalty": 0.02,
    }
    source, max_span = tuple(str(word) for word in rng.choice(list("xxyyz"), length)), int(rng.integers(2, 5))

    def fillings(side, words):
        """Each way to match a source side, as the words of each gap."""
        for cuts in itertools.combinations(range(1, len(words)), len(side) - 1):
            parts = [words[start:stop] for start, stop in itertools.pairwise((0, *cuts, len(words)))]
            if all("[" in symbol or part == (symbol,) for symbol, part in zip(side, parts, strict=True)):
                yield dict(zip(side, parts, strict=True))

    @cache
    def translations(words):
        found = [(words, -100 * 0.02)] if len(words) == 1 else []
        for side, target, cost in rules if len(words) <= max_span else ():
            for gaps in fillings(side, words):
                choices = [translations(gaps[s]) if s in gaps else [((s,), 0)] for s in target]
                for parts in itertools.product(*choices):
                    found.append((sum((words for words, _ in parts), ()), sum(score for _, score in parts) - 2 * cost))
        return list(dict(sorted(found)).items())

    def glued(words):
        if not words:
            yield (), 0.0
        for cut in range(len(words)):
            for (one, first), (other, second) in itertools.product(glued(words[:cut]), translations(words[cut:])):
                yield one + other, first + second - 0.3

    scores = {
        words: score + 2 * (len(words) + 2) / math.log(10) + weights["lm_0"] * fluency(words)
        for words, score in dict(sorted(glued(source))).items()
    }
    grammar = Grammar(folder / "rules", EXAMPLES / "glue.txt", weights)
    return SyntaxModel(grammar, language_model, max_span), source, scores


def test_certified_translations_equal_the_best_of_all_derivations(tmp_path):
    for seed in range(72):
        model, source, scores = random_case(seed, tmp_path, length=[3, 3, 1, 3, 4][seed % 5])
        task = model.task(source)
        result = solve(task.problem)
        words, score = task.read(result.path)
        assert result.certified
        assert [result.score, score, scores[words]] == pytest.approx([max(scores.values())] * 3)


def test_forced_decoding_gives_each_translation_its_best_score(tmp_path):
    model, source, scores = random_case(1, tmp_path)
    forest = model.forest(source)
    assert {words: max(forced_scores(forest, words)) + model.fluency(words) for words in scores} == pytest.approx(
        scores
    )
    assert forced_scores(forest, ["never"]) == []


def example(folder, rules, glue=None):
    (folder / "rules").write_text(rules)
    (folder / "glue").write_text(glue or (EXAMPLES / "glue.txt").read_text())
    grammar = Grammar(folder / "rules", folder / "glue", read_weights(EXAMPLES / "weights.txt"))
    return SyntaxModel(grammar, LanguageModel(EXAMPLES / "english.arpa"))


def translate(model, text):
    task = model.task(text.split())
    return " ".join(task.read(solve(task.problem).path)[0])


def test_other_labels_and_rules_of_one_gap_are_followed(tmp_path):
    rules = "[X] ||| [P,1] ||| we [P,1] ||| 0\n[P] ||| [V,1] ||| must [V,1] ||| 0\n[V] ||| x ||| take ||| 0\n"
    assert translate(example(tmp_path, rules), "x") == "we must take"


def test_brackets_match_their_escapes_and_markers_in_the_input_are_plain_words(tmp_path):
    model = example(tmp_path, "[X] ||| -lsb- x ||| -lsb- we ||| 0\n")
    assert translate(model, "[ x ] </s> <s> [X,1]") == "[ we ] </s> <s> [X,1]"
    assert translate(model, "-rsb-") == "-rsb-"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("[X] ||| x ||| a", "expected"),
        ("X ||| x ||| a ||| 0", "expected a label"),
        ("[X] ||| ||| a ||| 0", "the source side is empty"),
        ("[X] ||| x [X,1] ||| a [X,2] ||| 0", "each gap"),
        ("[X] ||| [X,1] [X,1] ||| [X,1] [X,1] ||| 0", "each gap"),
        ("[X] ||| x ||| a ||| 0 0", "tm_pt_1 has no weight"),
        ("[X] ||| x ||| a |||", "weights for more"),
        ("[X] ||| x ||| a ||| p=1", "not a finite number"),
        ("[X] ||| [X,1] ||| a [X,1] ||| 0", "itself"),
    ],
)
def test_a_malformed_rule_is_reported_by_file_and_line(tmp_path, line, message):
    with pytest.raises(InputError, match=f"rules, line 2: .*{message}"):
        example(tmp_path, f"[X] ||| x ||| a ||| 0\n{line}\n")


def test_glue_that_cannot_cover_a_sentence_is_reported(tmp_path):
    with pytest.raises(InputError, match="glue rules build no"):
        example(tmp_path, "[X] ||| x ||| a ||| 0\n", "[GOAL] ||| [X,1] ||| [X,1] ||| 0\n").task(["x"])


@pytest.mark.parametrize(
    ("text", "message"),
    [("lm_0 x", "line 1"), ("top_n = 1\nlm_0", "line 2"), ("lm_0 1\nlm_0 2", "line 2"), ("lm_0 1 # ok", "WordPenalty")],
)
def test_malformed_weights_are_reported(tmp_path, text, message):
    (tmp_path / "weights").write_text(text)
    with pytest.raises(InputError, match=f"weights.*{message}"):
        read_weights(tmp_path / "weights")
