import unicodedata

import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.text import terms
from hf_lengthreward.text.terms import Glossary, find_terms, terms_present


@pytest.mark.parametrize(
    ("known", "text", "expected"),
    [
        (["cat"], "Cat, CAT, concat, cats, cat's", ["Cat", "CAT", "cat"]),
        (
            ["hard", "hard drive", "drive bay door"],
            "hard  drive bay door, hard drive",
            ["hard", "drive bay door", "hard drive"],
        ),
        (["C++", ".NET"], "C++ and C + + or .net. Net", ["C++", ".net"]),
        (["打印", "打印机"], "这台打印机能打印PDF", ["打印机", "打印"]),
        (["PDF", "แมว"], "打印PDF ฉันรักแมวมาก", ["PDF", "แมว"]),
        (["straße", "l'eau"], "STRASSE l’eau", ["STRASSE", "l’eau"]),
        (["café"], unicodedata.normalize("NFD", "café cafe"), [unicodedata.normalize("NFD", "café")]),
    ],
)
def test_terms_match_whole_words_in_any_case_and_the_longest_first(known, text, expected):
    matches = find_terms([Glossary.of(dict.fromkeys(known))], text)
    assert [text[start:end] for start, end, _ in matches] == expected
    assert [match.allowed for match in matches] == [(each,) for each in expected]


def test_each_occurrence_counts_and_any_allowed_translation_will_do():
    glossary = Glossary.of({"oil": ["Öl", "Erdöl"]})
    assert terms_present([glossary] * 3, ["oil, oil", "oil", "oil"], ["ÖL und Fett", "Völker", "Erdöl"]) == (2, 4)


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"Cat": "Katze", "cat": "Kater"}, "entry 1 and entry 2 contradict each other about 'cat'"),
        ({" ": "a"}, "blank"),
        ({"a": 1}, "must map a string"),
        ({"a": "b" * 301}, "over 300 characters"),
        (dict.fromkeys("abcd"), "over 3 entries"),
    ],
)
def test_a_bad_glossary_is_refused(monkeypatch, mapping, message):
    monkeypatch.setattr(terms, "MAX_TERMS", 3)
    with pytest.raises(InputError, match=message):
        Glossary.of(mapping)
