import pytest

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.readers.glossaries import read_glossary
from hf_lengthreward.text.terms import Glossary

EXPECTED = Glossary.of({"oil": ["Öl", "Erdöl"], "Acme": None, "yes, please": "ja, bitte"}).digest()


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('oil,Öl|Erdöl\nAcme\n"yes, please","ja, bitte"\n', "utf-8"),
        ("Source;Target\r\noil;Öl | Erdöl\r\nAcme;\r\n;\r\nyes, please;ja, bitte\r\n", "utf-8-sig"),
        ("oil\tÖl\tErdöl\r\nAcme\t\t\r\nyes, please\tja, bitte\t\r\nOIL\tErdöl\tÖl\r\n", "utf-16"),
        (
            "Our terms;;\n\nTerm;Translation;Note\noil;Öl|Erdöl;not Fett\nAcme;;a brand\nyes, please;ja, bitte;\n",
            "utf-8",
        ),
        (";oil;Öl|Erdöl\n;Acme;\n;yes, please;ja, bitte\n", "utf-8"),
        (',,de,en\n,,Öl|Erdöl,oil\n,,,Acme\n,,"ja, bitte","yes, please"\n', "utf-8"),
        ("fr\tde-DE\tEnglish\nhuile\tÖl|Erdöl\toil\n\t\tAcme\noui\tja, bitte\tyes, please\n", "utf-8"),
    ],
)
def test_a_glossary_is_read_as_spreadsheets_save_it(tmp_path, content, encoding):
    (path := tmp_path / "terms.csv").write_bytes(content.encode(encoding))
    assert read_glossary(path, Languages.of("eng_Latn", "de_DE")).digest() == EXPECTED


@pytest.mark.parametrize(
    "header", ["English,Icelandic", "eng,isl", "anglais;islandais", "en-GB,is_IS", "Enska,Íslenska"]
)
@pytest.mark.parametrize("languages", [Languages(), Languages.of("en", "is")])
def test_a_header_may_have_any_name_or_code(tmp_path, header, languages):
    (path := tmp_path / "terms.csv").write_text(f"{header}\ncat,köttur\n".replace(";", ","), encoding="utf-8")
    assert read_glossary(path, languages).digest() == Glossary.of({"cat": "köttur"}).digest()


@pytest.mark.parametrize("row", ["no,non", "cat,chat", "tea,thé", "German,allemand", "Polishing,Polissage"])
def test_a_first_entry_is_not_taken_for_a_header(tmp_path, row):
    (path := tmp_path / "terms.csv").write_text(row, encoding="utf-8")
    assert read_glossary(path, Languages.of("en", "fr")).digest() == Glossary.of(dict([row.split(",")])).digest()


def test_most_terms_may_stand_alone(tmp_path):
    (path := tmp_path / "terms.csv").write_text("Acme\nFoo\nBar\noil;Fett\n")
    assert read_glossary(path).digest() == Glossary.of({"oil": "Fett"} | dict.fromkeys(["Acme", "Foo", "Bar"])).digest()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("en,de\ncat,Katze\ndog,Hund\n\nCat,Kater\n", "line 2 and line 5 contradict each other about 'Cat'"),
        ("cat,Katze\n,Hund\n", "line 2: the term is blank"),
        ("en,de,fr\ncat,Katze,chat\n", "target language"),
        ("source,target\n", "has no terms"),
        pytest.param("cat," + "|".join(map(str, range(201))), "line 1: a term has over 200 translations", id="wide"),
    ],
)
def test_a_doubtful_glossary_is_refused(tmp_path, content, message):
    (path := tmp_path / "terms.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_glossary(path)


def test_too_long_a_file_is_refused_before_its_entries_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_lengthreward.text.readers.glossaries.MAX_TERMS", 10)
    (path := tmp_path / "terms.csv").write_text("".join(f"cat,Katze{number}\n" for number in range(40)))
    with pytest.raises(InputError, match="over 10 lines"):
        read_glossary(path)
