"""Unknown tokens in the output that nothing could explain."""

import re

from ..codec import UNKNOWN
from ..pieces import Piece
from ..spans import Span


def holes(piece: Piece, output: str) -> list[Span]:
    count = output.count(UNKNOWN) - piece.text.count(UNKNOWN)
    if piece.damaged:
        count += sum(word in piece.damaged for word in re.findall(rf"[\w{UNKNOWN}]+", output))
    return [Span(0, 0, "hole")] * count
