import gzip

import numpy as np
import pytest

from hf_lengthreward.errors import InputError
from recipes.classical.automaton import Automaton
from recipes.classical.language_model import LanguageModel

from .models import TARGET, random_language_model, random_words, rng_and_order

ARPA = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\tä\t-0.025
-3\t<unk>

\\2-grams:
-0.25\t<s> ä
-0.125\tä ä

\\end\\
"""


def load(folder, content):
    (folder / "lm").write_bytes(content.encode() if isinstance(content, str) else content)
    return LanguageModel(folder / "lm")


@pytest.mark.parametrize(
    "content",
    [
        ARPA,
        gzip.compress(ARPA.encode()),
        ARPA.encode("utf-16"),
        "\ufeff" + ARPA.replace("\n", "\r\n"),
        ARPA.replace("\t", "  "),
        ARPA.replace("\n\n", "\n"),
        ARPA.replace("\n", "\n\n"),
        ARPA.replace("-0.025", "-2.5e-2").replace("-0.125", "-.125").replace("-99", "-inf"),
        ARPA.replace("ä", "a\u0308"),
        "made by a toolkit\n" + ARPA.replace("1=4", "  1=    4"),
        ARPA.replace("1=4", "1=5").replace("-1\t", "-4\t10\u00a0000\n-1\t"),
    ],
    ids=range(11),
)
def test_every_spelling_of_a_model_gives_the_score_worked_out_by_hand(tmp_path, content):
    assert load(tmp_path, content).score(["ä", "ä", "new"]) == pytest.approx(-0.25 - 0.125 - 0.025 - 3 - 1)


def test_a_model_without_unk_gives_unknown_words_minus_100(tmp_path):
    model = load(tmp_path, ARPA.replace("-3\t<unk>\n", "").replace("1=4", "1=3"))
    assert model.score(["new"]) == model.score(["<s>"]) == pytest.approx(-0.5 - 100 - 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARPA.replace("-2\t", "two\t"), "line 8: 'two' is not a finite number"),
        (ARPA.replace("\tä ä", "\tä"), "line 13: expected"),
        (ARPA.replace("\tä ä", "\tä b"), "line 13: 'b' is not a 1-gram"),
        (ARPA.replace("2=2", "2=3"), "line 11: the header promises 3"),
        (ARPA.replace("ngram 2", "gram 2"), "line 3: 'gram 2=2' is not"),
        (ARPA.replace("\\end\\\n", ""), "line 14: the file stops"),
        (ARPA.replace("</s>", "b"), "line 5: the 1-grams lack </s>"),
        (ARPA.encode("latin-1"), "line 8: not valid utf-8; save the file as UTF-8"),
        (ARPA.replace("-2\t", "2\t"), "line 8: the log10 probability 2 is above 0"),
        (ARPA.replace("\tä ä", "\t<s> ä"), "line 13: a second entry for '<s> ä'"),
        ("", "line 1: expected one ARPA model"),
    ],
    ids=range(11),
)
def test_a_malformed_model_is_reported_by_file_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"lm, {message}"):
        load(tmp_path, content)


def test_a_truncated_archive_is_reported(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        load(tmp_path, gzip.compress(ARPA.encode())[:-20])


def test_the_automaton_scores_sentences_as_the_back_off_formula_does(tmp_path):
    for seed in range(36):
        rng, order = rng_and_order(seed)
        model, score = random_language_model(rng, tmp_path, order)
        vocabulary = TARGET[seed % 3 :]
        sentences = [[word for word in random_words(rng, 7) if word in vocabulary] for _ in range(20)]
        automaton = Automaton(model, vocabulary, weight=2.0)
        scores, states = automaton.run(np.full(20, automaton.start), automaton.encode(sentences))
        expected = np.array([score(words) for words in sentences])
        assert automaton.start_score + scores + automaton.scores[states, automaton.end] == pytest.approx(2 * expected)
        assert [model.score(words) for words in sentences] == pytest.approx(expected)
