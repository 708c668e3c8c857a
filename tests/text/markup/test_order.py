import pytest

from hf_lengthreward.text.markup.kinds import find_spans
from hf_lengthreward.text.segment import Piece


@pytest.mark.parametrize(
    ("source", "output", "moved"),
    [
        ("%d files in %s, %.1f%% full", "In %s sind %d Dateien, %.1f%% voll", ["%d", "%s"]),
        ("%d files in %s", "%d Dateien in %s", []),
        ("%d files in %s", "Dateien in %s", ["%d"]),
        ("%1$d files in %2$s", "In %2$s sind %1$d Dateien", []),
        ("%(n)d files in %(place)s", "In %(place)s sind %(n)d Dateien", []),
    ],
)
def test_only_numbered_or_named_placeholders_may_change_places(source, output, moved):
    piece = Piece(source, tuple(find_spans(source)), True)
    assert [piece[span] for span in piece.lost(output)] == moved
