"""Progress in lines, from a decode that goes by distinct pieces."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from .lines import Line, Source


class LineProgress:
    """Tells `report` how many more lines are finished. The numbers add up to the number of lines."""

    def __init__(self, lines: Sequence[Line], report: Callable[[int], object] | None) -> None:
        self._report = report
        self._pieces_left = [len(line.pieces) for line in lines]
        self._unreported = self._pieces_left.count(0)
        self._waiting: dict[Source, list[int]] = defaultdict(list)
        for index, line in enumerate(lines):
            for piece in line.pieces:
                self._waiting[piece.ids].append(index)

    def done(self, sources: Iterable[Source]) -> None:
        """Note that `sources` are decoded. Hearing of one again changes nothing."""
        for source in sources:
            for index in self._waiting.pop(source, ()):
                self._pieces_left[index] -= 1
                self._unreported += self._pieces_left[index] == 0
        if self._report is not None and self._unreported:
            finished, self._unreported = self._unreported, 0
            self._report(finished)
