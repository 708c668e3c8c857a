"""`Attempt`: one search for one piece."""

from dataclasses import dataclass, replace
from typing import Any

from ..candidates import Candidate, Candidates
from ..markup.spans import Span
from ..options import Search
from ..search import Cap, Constraint, Request
from .pieces import Piece


@dataclass(frozen=True, eq=False)
class Attempt:
    piece: Piece
    search: Search
    constraints: tuple[Constraint, ...] = ()  # beside those of the model's generation config
    cap: Cap | None = None  # None: the usual one
    pooled: bool = False  # its candidates join those of the attempt before it, which had the same reading
    tried: frozenset[Any] = frozenset()  # the repairs that led here, or came to nothing
    limit: int | None = None  # of characters, for its whole line
    # The outcome:
    request: Request | None = None
    found: Candidates | None = None  # those that lose no more than `best`; None if the search failed
    error: str = ""
    best: Candidate | None = None
    lost: tuple[Span, ...] = ()  # what `best` lacks and should be repaired

    @property
    def text(self) -> str:
        """The best translation, without `piece.frame`."""
        return (self.best and self.best.text) or ""

    def again(self, **changes: Any) -> "Attempt":
        """What a repair returns: the same with another piece, search, constraints or cap."""
        return replace(Attempt(self.piece, self.search, self.constraints, self.cap), **changes)
