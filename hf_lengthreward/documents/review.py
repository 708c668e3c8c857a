"""What a run tells its user to look at: the review list, with the most doubtful first, and the summary of flags."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.errors import InputError, whole_number
from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.readers.delimited import written_rows
from hf_lengthreward.text.readers.lines import is_stream, suffix_of
from hf_lengthreward.text.readers.log import Log
from hf_lengthreward.text.translation import FLAGS, Translation

from .formats.document import Flagged, Format, Result
from .formats.suffixes import SHEETS, named_format
from .merge import Conflict
from .output import StreamOutput, packed
from .worker import Chunk

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of a `FlagSummary` in a checkpoint
FIRST_LINES = 5  # that a summary names for each flag
MAX_NAMED = 1000  # the same for the places in a document


class ReviewRow(NamedTuple):
    place: str
    source: str
    translation: str
    flags: Sequence[str]
    confidence: float


def review_document(path: str, document: Format, results: Sequence[Result], conflicts: Sequence[Conflict]) -> None:
    """A cue that does not fit is flagged only once its lines are wrapped, so the format's flags count too."""
    rows = [ReviewRow(each.place, each.source, each.proposal, ["conflict"], 0.0) for each in conflicts]
    flagged, current = document.flagged(results), {each.place: each.current for each in conflicts}
    for unit, result in zip(document.units, results, strict=True):
        if isinstance(result, Answer) and (result.confidence is not None or result.flags) and unit.place not in current:
            flags = result.flags if document.has_keys else sorted(flagged.get(unit.place, ()))
            confidence = min(result.confidence or 0.0, 0.0 if "failed" in flags else 0.5 if flags else 1.0)
            rows.append(ReviewRow(unit.place, unit.source, result.text, flags, confidence))
    _write(path, rows, current)


class LineReview:
    """The review list of a job of lines. With no path, it does nothing.

    Unless the path is a stream, the rows also wait in PATH.partial, so that a resumed run has them all.
    """

    def __init__(self, path: str | None, done: int) -> None:
        self._path, self._waiting = path, None if path is None or is_stream(path) else Path(f"{path}.partial")
        kept = self._waiting.read_bytes() if done and self._waiting and self._waiting.exists() else b""
        lines = kept.splitlines(keepends=True)[:done]
        if path is not None and len(lines) < done:
            raise InputError(
                f"cannot resume with --review {path}: the unfinished run kept no review list there. "
                "Leave out --review, or use --restart"
            )
        self._rows, self._size = [ReviewRow(*json.loads(line)) for line in lines], sum(map(len, lines))

    def add(self, chunk: Chunk) -> None:
        if self._path is None:
            return
        rows = [ReviewRow(f"line {n}", source, each.text, each.flags, each.confidence) for n, source, each in chunk]
        if self._waiting is not None:
            self._waiting.parent.mkdir(parents=True, exist_ok=True)
            with closing(Log(self._waiting, self._size)) as log:
                log.append("".join(json.dumps(row) + "\n" for row in rows).encode())
            self._size = log.size
        self._rows += rows

    def write(self) -> None:
        if self._path is not None:
            _write(self._path, (row for row in self._rows if row.source.strip()), {})

    def close(self) -> None:
        if self._waiting is not None:
            self._waiting.unlink(missing_ok=True)


def _write(path: str, rows: Iterable[ReviewRow], current: Mapping[str, str]) -> None:
    """With a byte-order mark, since it is for a spreadsheet program. Conflicts add a column for `current`."""
    ordered = sorted(rows, key=lambda row: row.confidence)
    cells = [[*row[:3], " ".join(row.flags), f"{row.confidence:.3f}", current.get(row.place, "")] for row in ordered]
    cells = [each[: 5 + bool(current)] for each in [[*ReviewRow._fields, "current"], *cells]]
    text = "\ufeff" + written_rows(cells, "\t" if named_format(path) == "tsv" else ",")
    if is_stream(path):
        with closing(StreamOutput(path)) as stream:
            stream.write_text(text)
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, packed(text, path))
    if named_format(path) not in SHEETS and suffix_of(path) not in ("", "txt"):
        logger.warning("%s is a CSV file: rename it to end in .csv, so that a spreadsheet program can open it", path)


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


def report_merge(output: str, conflicts: Sequence[Conflict], unpaired: Mapping[str, tuple[int, int]]) -> Flagged:
    """Say what an update has left for a person to decide, and return it as flags."""
    for place, lengths in unpaired.items():
        message = "%s: %s is left as it is, since nothing tells which of its %d items go with which of the input's %d. "
        logger.warning(message + "Give it the input's length and order, or delete it", output, place, *lengths)
    for each in conflicts[:MAX_NAMED]:
        logger.warning("conflict in %s\n  source:   %s\n  current:  %s\n  proposed: %s", *each)
    if conflicts:
        message = "%s keeps the current text of %s conflict(s), though it may not fit the source. "
        logger.warning(message + "Edit it, or add --accept to keep it", output, f"{len(conflicts):,}")
    return {each.place: {"conflict"} for each in conflicts} | {place: {"unpaired"} for place in unpaired}


def _flag_line(flag: str, count: int, total: int, places: Sequence[str], noun: str = "") -> str:
    named = ", ".join([*places, "..."] if count > len(places) else places)
    return f"{flag}: {count:,} of {total:,} ({FLAGS[flag].meaning}): {noun}{named}"
