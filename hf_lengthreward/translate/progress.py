"""Progress in lines, from a decode that goes by distinct pieces and then repairs some."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from .lines import Line, Source


class LineProgress:
    """Tells `report` how many more lines are done. The numbers reach the number of lines only with `finish`."""

    def __init__(self, lines: Sequence[Line], report: Callable[[int], object] | None) -> None:
        self._report, self._reported = report, 0
        self._pieces_left = [len(line.pieces) for line in lines]
        self._done: float = self._pieces_left.count(0)
        # A line that may well need a repair counts as half done after its first decode.
        self._worth = [0.5 if line.limit or any(piece.spans for piece in line.pieces) else 1 for line in lines]
        self._waiting: dict[Source, list[int]] = defaultdict(list)
        for index, line in enumerate(lines):
            for piece in line.pieces:
                self._waiting[piece.ids].append(index)

    def decoded(self, sources: Iterable[Source]) -> None:
        """Hearing of a source again changes nothing."""
        for source in sources:
            for index in self._waiting.pop(source, ()):
                self._pieces_left[index] -= 1
                self._done += self._worth[index] * (self._pieces_left[index] == 0)
        self._tell(min(int(self._done), len(self._worth) - 1))

    def settled(self, but: Collection[int]) -> None:
        """All lines but these need no more repair."""
        self._tell(len(self._worth) - max(len(but), 1))

    def finish(self) -> None:
        self._tell(len(self._worth))

    def _tell(self, done: int) -> None:
        if self._report is not None and done > self._reported:
            more, self._reported = done - self._reported, done
            self._report(more)
