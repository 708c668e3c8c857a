import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward.errors import InputError

CELL = st.text('abé ,;"\n\t', max_size=8).map(str.strip)


def rows_of(text, separator=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


@settings(max_examples=60)
@given(st.lists(st.tuples(CELL, CELL, CELL), max_size=5), st.sampled_from(",;"), st.sampled_from(["csv", "tsv"]))
def test_the_identity_gives_the_same_rows_and_the_source_again(through, rows, separator, kind):
    rows = [("1", "Hello", "x"), *rows]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("id", "source", "note"), *rows])
    output = through(kind, text.getvalue())[0]
    expected = [["id", "source", "note", "translation", "flags"], *([*row, row[1], ""] for row in rows)]
    assert rows_of(output, separator if kind == "csv" else "\t") == expected


def test_titles_and_empty_rows_stay_and_rows_are_named_as_a_spreadsheet_numbers_them(read, through):
    text = '\ufeffOur texts\n\nText;Translation;Max\n"a\nb";;9\n\nc;old\nd;;12.0\n'
    assert read("csv", text, max_chars_column="max").limits == [9, None, 12]
    output, flags = through("csv", text, {"a\nb": "A\nB", "c": ("C", ["cut", "short"]), "d": "D"})
    assert flags == {"row 6": ["cut", "short"]}
    assert output.split("\r\n") == [
        *("\ufeffOur texts", "", "Text;Translation;Max;translation_2;flags"),
        *('"a\nb";;9;"A\nB";', ";;;;", "c;old;;C;cut short", "d;;12.0;D;", ""),
    ]


def test_no_cell_becomes_a_formula_and_numbers_stay_numbers(through):
    output, _ = through("csv", "source,=A1\na,-1.5\nb,@SUM(A1)\nc,-\n", {"a": "=1+1", "b": "- Hi", "c": "x;=1"})
    assert rows_of(output)[:3] == [
        ["source", "'=A1", "translation", "flags"],
        ["a", "-1.5", "'=1+1", ""],
        ["b", "'@SUM(A1)", "'- Hi", ""],
    ]
    assert output.endswith('"c","-","x;=1",""\r\n')


@pytest.mark.parametrize("limit", ["ten", "0", "1.5", "1.000"])
def test_a_bad_limit_is_refused_with_its_line(read, limit):
    with pytest.raises(InputError, match="line 3: a limit must be a whole number"):
        read("csv", f"source,max\na,5\nb,{limit}\n", max_chars_column="max")
