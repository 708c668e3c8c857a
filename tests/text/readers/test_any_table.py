"""Any table that `csv` writes is read back equal or refused, never shortened."""

import csv
import io
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.columns import Columns
from hf_lengthreward.text.readers.tables import Table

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
