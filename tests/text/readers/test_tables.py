import csv
import gzip
import io
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.columns import Columns
from hf_lengthreward.text.readers.tables import Table

ROWS = [["Hello, world", "Hallo; Welt"], ['He said "no"', "Er sagte „nein“"], ["NA", "007"]]
CSV = 'source,reference\n"Hello, world",Hallo; Welt\n"He said ""no""",Er sagte „nein“\nNA,007\n'
RECORDS = [{"translation": {"en": en, "de": de, "fr": "-"}} for en, de in ROWS]
EN_DE = Columns("en", ("de",))


@pytest.fixture
def read(tmp_path):
    def read(name, content, columns=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Table(str(tmp_path / name), columns or Columns()).rows())

    return read


def test_tables_as_spreadsheets_save_them_give_the_same_rows(read):
    rng = random.Random(0)
    for _ in range(400):
        letters = rng.choice(['xü ,;|"\t', 'xü "\n'])  # with both kinds, a TSV can have two sound readings
        texts = ["a" + "".join(rng.choices(letters, k=rng.randrange(5))) + "z" for _ in range(10)]
        rows = [texts[i : i + 2] for i in range(0, 2 * rng.randint(1, 5), 2)]
        header = [rng.choice([str.upper, str.title, str, "{} ".format])(name) for name in ("source", "reference")]
        table = [header, *rows]
        table.insert(rng.randint(1, len(table)), rng.choice([[], ["", ""]]))
        if rng.random() < 0.5:
            table = [[*row[::-1], "note"] if any(row) else row for row in table]
        table = rng.choice([[], [["Export of May"]], [["Export", ""], []]]) + table
        text = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting).writerows(table)
        data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        assert read(rng.choice(["t.csv", "t.tsv", "t.txt"]), data) == rows, text.getvalue()


def test_quotation_marks_in_a_corpus_tsv_are_text(read):
    rng = random.Random(1)
    texts = ['"Stop," he said.', '"It goes on', 'and ends here"', '"All quoted"', "plain, with a comma", '5" wide']
    for _ in range(300):
        rows = [rng.choices(texts, k=2) for _ in range(rng.randint(1, 4))]
        assert read("t.tsv", "".join("\t".join(row) + "\n" for row in [["source", "target"], *rows])) == rows


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("t.csv.gz", gzip.compress(CSV.encode()), None),
        ("t.csv", f"```csv\n{CSV}```\n", None),
        ("t.csv", "sep=,\n" + CSV, None),
        ("t.csv", "# Exported: today\n# Source: somewhere\n" + CSV, None),
        ("t.csv", CSV.replace("\n", ",\n"), None),
        ("t.csv", CSV.replace("source,reference", "Source Text, Target-Text"), None),
        ("t.csv", CSV.replace("source,reference", "EN,DE"), Columns(source_lang="en_XX", target_lang="de_DE")),
        ("t.csv", CSV.replace("source,reference", "English,German"), Columns("english")),
        ("t.csv", CSV.partition("\n")[2], Columns("1", ("2",))),
        ("t.jsonl", "\n\n".join(map(json.dumps, RECORDS)), EN_DE),
        ("t.jsonl", "\n".join(map(json.dumps, RECORDS)), Columns("translation.en", ("DE",))),
        ("t.json", json.dumps(RECORDS, indent=2), Columns(source_lang="en", target_lang="de")),
        ("no-suffix", json.dumps(RECORDS), EN_DE),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_columns_are_found(read, name, content, columns):
    assert read(name, content, columns) == ROWS


def test_several_references_keep_their_order(read):
    assert read("t.csv", "b,src,a\n1,2,3\n", Columns(references=("a", "b"))) == [["2", "3", "1"]]


def test_an_empty_cell_is_a_blank_line_and_an_empty_row_is_none(read):
    assert read("t.csv", "id,text\n1,a\n,\n2,\n3\n4,b\n", Columns(references=None)) == [["a"], [""], [""], ["b"]]
    assert read("t.csv", "text\na\n\nb\n", Columns(references=None)) == [["a"], [""], ["b"]]
    assert read("t.jsonl", '{"text": null}\n{"text": 12}\n', Columns(references=None)) == [[""], ["12"]]


def test_a_data_row_that_looks_like_a_header_is_not_taken_for_one(read):
    with pytest.raises(InputError, match="its columns are 'en', 'de'"):
        read("t.csv", "en,de\nhouse,Haus\ntext,Text\ncat,Katze\n")


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("t.csv", "Title\n\nen;fr;id\na;b;1\n", EN_DE, "no column 'de'; its columns are 'en', 'fr', 'id'"),
        ("t.csv", "en,de\na,b\n", None, "--source-column; its columns are 'en', 'de'"),
        ("t.tsv", "de\nJa, gut\nNein\n", EN_DE, "no column 'en'; its columns are 'de'"),
        ("t.csv", "id,source\n1,a\n", None, "--reference-column"),
        ("t.csv", "en,de,de\na,b,c\n", EN_DE, "several columns 'de'"),
        ("t.csv", "en,de\na,b\n", Columns("en", ("EN",)), "both source and reference"),
        ("t.tsv", "Hello\tHallo\nBye\tTschüss\n", None, "no header row, give the columns by number"),
        ("t.tsv", "Hello\tHallo\n", Columns("1", ("3",)), "no column 3: it has 2"),
        ("t.csv", "en,de\na,b\nYes, sir,Ja\n", EN_DE, "line 3: 3 cells in a table of 2 columns"),
        ("t.csv", 'en,de\na,b\n"open,c\nd,e\n', EN_DE, "line 3: cannot read this row"),
        ("t.csv", "en,de\nKöln,b\n".encode("cp1252"), EN_DE, "line 2: not valid utf-8"),
        ("t.jsonl", '{"en": "a", "de": "b"}\n{"en": "a"\n', EN_DE, "line 2: not valid JSON"),
        ("t.jsonl", '{"en": "a", "de": "b"}\n\n{"en": "a"}\n', EN_DE, "line 3 has no 'de'"),
        ("t.jsonl", '{"en": "a", "de": ["b"]}\n', EN_DE, "line 1: 'de' must be text, not list"),
        ("t.jsonl", '{"en": "\\ud83d", "de": "b"}\n', EN_DE, "lone surrogate"),
        ("t.jsonl", '"a"\n', EN_DE, "line 1: expected an object"),
        ("t.jsonl", "[" * 100_000, EN_DE, "not valid JSON"),
        ("t.parquet", b"PAR1 and then nothing", EN_DE, "cannot read"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_an_unclear_table_is_refused_with_the_cause(read, name, content, columns, message):
    with pytest.raises(InputError, match=message):
        read(name, content, columns)


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return datasets


def test_parquet_and_saved_datasets_are_read(datasets, tmp_path):
    dataset = datasets.Dataset.from_list(RECORDS)
    dataset.to_parquet(tmp_path / "t.parquet")
    dataset.save_to_disk(tmp_path / "one")
    datasets.DatasetDict(train=dataset.select([0]), validation=dataset).save_to_disk(tmp_path / "splits")
    for name in ("t.parquet", "one", "splits"):
        assert list(Table(str(tmp_path / name), EN_DE).rows()) == ROWS
    assert list(Table(str(tmp_path / "splits"), EN_DE, split="train").rows()) == ROWS[:1]
    with pytest.raises(InputError, match="no split 'dev'; its splits are train, validation"):
        list(Table(str(tmp_path / "splits"), EN_DE, split="dev").rows())


def test_a_dataset_repo_is_read_by_config_and_split(datasets, tmp_path):
    repo = tmp_path / "repo"
    repo.mkdir()
    card = "---\nconfigs:\n"
    for config, records in {"de-en": RECORDS, "short": RECORDS[:1]}.items():
        (repo / f"{config}.jsonl").write_text("\n".join(map(json.dumps, records)))
        card += f"- config_name: {config}\n  data_files:\n  - split: test\n    path: {config}.jsonl\n"
    (repo / "README.md").write_text(card + "---\n")
    assert list(Table(str(repo), EN_DE, config="de-en").rows()) == ROWS
    assert list(Table(str(repo), EN_DE, config="short", split="test").rows()) == ROWS[:1]
    assert list(Table(str(repo), EN_DE, config="de-en", split="test[1:]").rows()) == ROWS[1:]
    with pytest.raises(InputError, match=r"(?s)cannot load the dataset.*de-en"):
        list(Table(str(repo), EN_DE, config="fr-en").rows())


ONLY_SOURCES = Columns(references=None)


@pytest.mark.parametrize(
    ("name", "content", "columns", "rows"),
    [
        (
            "t.tsv",
            'text\n"We win.\nI know it."\nHe left.\n',
            ONLY_SOURCES,
            [['"We win.'], ['I know it."'], ["He left."]],
        ),
        ("t.tsv", 'en\tde\n"We\tWir\t\nwin"\tsiegen\n', EN_DE, [['"We', "Wir"], ['win"', "siegen"]]),
        ("t.txt", 'en\tde\n"Yes, sir"\t"Ja, Herr"\nNo\tNein\n', EN_DE, [["Yes, sir", "Ja, Herr"], ["No", "Nein"]]),
        ("t.tsv", "Hello, you\nYes, sir\nNo\n", Columns("1", None), [["Hello, you"], ["Yes, sir"], ["No"]]),
        ("t.csv", "Source:,Tatoeba\nid,source\n1,x\n", ONLY_SOURCES, [["x"]]),
        ("t.csv", "Document,\nsource,target\nx,y\n", ONLY_SOURCES, [["x"]]),
        ("t.csv", "Project,May\nen,de\nx,y\n", EN_DE, [["x", "y"]]),
        ("t.csv", 'en,de\r"a\nb",c\rd,e\r', EN_DE, [["a\nb", "c"], ["d", "e"]]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_titles_quotes_and_commas_neither_shift_rows_nor_cut_text(read, name, content, columns, rows):
    assert read(name, content, columns) == rows


def test_rows_above_a_data_row_that_looks_like_a_header_do_not_vanish(read):
    table = "id,English\na,Good night\n,\nb,Source\nc,Thank you\n"
    with pytest.raises(InputError, match="--source-column; its columns are 'id', 'English'"):
        read("t.csv", table, ONLY_SOURCES)
    assert read("t.csv", table, Columns("English", None)) == [["Good night"], ["Source"], ["Thank you"]]


@pytest.mark.parametrize("title", ["Export", "Exported,in May\n", '"Export\nof May"', "Source:,Tatoeba"])
def test_title_rows_are_reported(read, caplog, title):
    assert read("t.csv", CSV) == ROWS and not caplog.text
    assert read("t.csv", f"{title}\n{CSV}") == ROWS
    assert f"1 row(s) above it for a title, which starts with '{title.strip(chr(34))[:6]}" in caplog.text


@pytest.mark.parametrize(
    ("table", "columns", "rows"),
    [
        ("Menu texts\n\ntext\nOpen\nSave\n", ONLY_SOURCES, [["Open"], ["Save"]]),
        ("Menu,May\n\nen,de\nOpen,Öffnen\n", Columns(source_lang="en_XX", target_lang="de"), [["Open", "Öffnen"]]),
        ("Menu,May\n,\nEnglish,German\nOpen,Öffnen\n", Columns("English"), [["Open", "Öffnen"]]),
    ],
)
def test_a_title_may_be_as_wide_as_the_header_if_an_empty_row_follows(read, caplog, table, columns, rows):
    assert read("t.csv", table, columns) == rows
    assert "1 row(s) above it for a title" in caplog.text


def test_a_single_column_is_not_cut_at_a_text_that_looks_like_a_header(read):
    with pytest.raises(InputError, match="its columns are 'English'"):
        read("t.csv", "English\nGood night\n\nSource\nThank you\n", ONLY_SOURCES)


def test_a_bare_comma_is_refused_where_columns_go_by_number(read):
    with pytest.raises(InputError, match="line 2: 3 cells"):
        read("t.csv", "a,b\nYes, sir,Ja\nc,d\n", Columns("1", ("2",)))


def test_another_language_does_not_stand_in_for_the_one_asked_for(read):
    assert read("t.csv", "en,de\na,b\n", Columns(source_lang="en", target_lang="deu_Latn")) == [["a", "b"]]
    with pytest.raises(InputError, match="name the reference column"):
        read("t.csv", "en,de\na,b\n", Columns(source_lang="en", target_lang="fr"))


@pytest.mark.parametrize(("name", "header"), [("test.csv", "text\n"), ("test.txt", "")])
def test_a_folders_text_files_lose_nothing(datasets, tmp_path, name, header):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / name).write_text(header + "None\nN/A\nKöln\n", encoding="utf-8-sig")
    assert list(Table(str(tmp_path / "folder"), ONLY_SOURCES).sources()) == ["None", "N/A", "Köln"]


PIECES = [*",;|\t\n\"' :#", "\r\n", "Source", "text", "id", "sep=;", "```", "Good night", "7", "ü"]
CELLS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text(
    st.characters(categories="LNPSZ"), max_size=4
)
# A header, the columns that are asked for, and their places. None: the table must be refused.
HEADERS = [
    (["source", "reference"], Columns(), [0, 1]),
    (["id", "text"], Columns(references=None), [1]),
    (["note", "de", "en"], Columns("en", ("de",)), [2, 1]),
    (["id", "English"], Columns("English", None), [1]),
    (["id", "English"], Columns(references=None), None),
    (["text"], Columns(references=None), [0]),
]


def plain(cell):
    """Cells lose the spaces at their ends, and their line ends become LF."""
    return re.sub(r"\r\n", "\n", cell).strip()


@settings(max_examples=200)
@given(
    st.data(), st.sampled_from(HEADERS), st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
)
def test_a_table_comes_back_equal_or_is_refused(tmp_path_factory, caplog, data, layout, separator, quoting):
    header, columns, places = layout
    if len(header) == 1 and separator in ";|":
        separator = ","  # nothing in the file could show another
    rows = data.draw(st.lists(st.lists(CELLS, min_size=len(header), max_size=len(header)), min_size=1, max_size=5))
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows([header, *rows])
    path = tmp_path_factory.getbasetemp() / ("any.tsv" if separator == "\t" else "any.csv")
    path.write_bytes(text.getvalue().encode())
    caplog.clear()
    try:
        found = list(Table(str(path), columns).rows())
    except InputError:
        assert places is None
        return
    filled = [row for row in rows if len(header) == 1 or any(map(plain, row))]
    if "every line is a whole row" in caplog.text:  # a corpus's file with open quotations looks just the same
        assert separator in "\t|" and any("\n" in cell for row in rows for cell in row) and len(found) >= len(filled)
    else:
        assert places and found == [[plain(row[place]) for place in places] for row in filled]
