"""The count of flagged lines that ends a run."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError, whole_number
from ..flags import FLAGS
from ..formats import Flagged
from ..results import Translation

FORMAT_VERSION = 1
FIRST_LINES = 5
MAX_NAMED = 1000

logger = logging.getLogger(__name__)


class FlagSummary:
    """Counts each flag and keeps the numbers of its first lines, in constant memory."""

    def __init__(self) -> None:
        self._total = 0
        self._counts: dict[str, int] = {}
        self._first: dict[str, list[int]] = {}

    def add(self, line_number: int, translation: Translation) -> None:
        self._total += 1
        for flag in translation.flags:
            self._counts[flag] = self._counts.get(flag, 0) + 1
            self._first[flag] = sorted([*self._first.get(flag, ()), line_number])[:FIRST_LINES]

    def lines(self) -> list[str]:
        """One line for each flag that was raised, then any advice. Nothing if no line was flagged."""
        raised = [flag for flag in FLAGS if flag in self._counts]
        advice = dict.fromkeys(FLAGS[flag].advice for flag in raised if FLAGS[flag].advice)
        return [*map(self._describe, raised), *advice]

    def _describe(self, flag: str) -> str:
        count, first = self._counts[flag], self._first[flag]
        return _flag_line(flag, count, self._total, list(map(str, first)), "lines " if count > 1 else "line ")

    def to_dict(self) -> dict[str, Any]:
        flags = {flag: {"count": count, "first_lines": list(self._first[flag])} for flag, count in self._counts.items()}
        return {"format_version": FORMAT_VERSION, "lines": self._total, "flags": flags}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "FlagSummary":
        """Undo `to_dict`, so that a resumed run goes on counting."""
        summary = cls()
        try:
            whole_number("the format_version of a summary of flags", stored["format_version"], 1, FORMAT_VERSION)
            summary._total = whole_number("lines", stored["lines"], 0)
            for flag, entry in stored["flags"].items():
                summary._counts[flag] = whole_number("count", entry["count"], 1)
                summary._first[flag] = [whole_number("a line number", number, 0) for number in entry["first_lines"]]
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"the summary of flags is damaged: {error!r}") from None
        return summary


def place_lines(flagged: Flagged) -> list[str]:
    """A line for each flag. It names all the places, since subtitles and JSON have no room for a mark."""
    by_flag = {flag: [place for place, flags in flagged.items() if flag in flags] for flag in FLAGS}
    return [_flag_line(flag, len(each), len(flagged), each[:MAX_NAMED]) for flag, each in by_flag.items() if each]


def report(lines: Sequence[str], count: int, noun: str) -> None:
    logger.info("translated %s %s%s%s", f"{count:,}", noun, "s" * (count != 1), "" if lines else "; none is flagged")
    for line in lines:
        logger.warning("%s", line)


def _flag_line(flag: str, count: int, total: int, places: Sequence[str], noun: str = "") -> str:
    return f"{flag}: {count:,} of {total:,} ({FLAGS[flag].meaning}): {noun}{', '.join(places)}" + ", ..." * (
        count > len(places)
    )
