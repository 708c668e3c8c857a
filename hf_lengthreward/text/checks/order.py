"""printf takes its arguments in order, so %s and %d may not change places. %1$s and %(name)s may."""

import re
from collections.abc import Iterator

from ..pieces import Piece
from ..spans import Span

_BY_POSITION = re.compile(r"%[-+#.*\d]*[hlz]{0,2}[sdifuxXeEgcr@]")


def out_of_order(piece: Piece, output: str) -> Iterator[Span]:
    """One that is missing is left to `lost_literals`."""
    spans = [span for span in piece.spans if span.kind == "placeholder" and _BY_POSITION.fullmatch(piece[span])]
    wanted = [piece[span] for span in spans]
    found = [each for each in _BY_POSITION.findall(output) if each in wanted] if len(spans) > 1 else wanted
    if sorted(found) == sorted(wanted):
        yield from (span for span, each in zip(spans, found, strict=True) if piece[span] != each)
