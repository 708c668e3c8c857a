"""What all subtitle formats share: sentences are translated whole, shared back among their cues, and wrapped."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..markup.placeholders import STAND_IN, stand_ins
from ..markup.rewrite import has_words
from .cue_lines import ENTITY, TAG, divide, joined, visible, width, wrap
from .cue_turns import Turn, balanced, goes_on, linked, marks_sentences, turns_of
from .document import DocumentOptions, Flagged, Format, Result, Unit
from .file_text import FileText

MAX_CUE_CHARS = 10_000
MAX_PAUSE = 2.0  # seconds between the cues of one sentence
MAX_CUES = 5  # in one sentence
BREAK_SLACK = 3  # characters that a line stays short by, since it must end with a word

_ODD_TAG = re.compile(rf"(?!</?(?:[ibu]|font(?: [^<>]*)?)>)(?:{TAG})", re.IGNORECASE)  # not HTML's
_MARKUP = re.compile(f"({TAG}|{ENTITY}|{STAND_IN.pattern})")
_TIMED_WORD = re.compile(r"<\d+:[\d:.]+>|\\[kK][fo]?\d")

Seat = tuple[int, int]  # a cue, and one of its turns


@dataclass
class Cue:
    place: str
    start: float  # seconds
    end: float
    span: tuple[int, int]  # of its text in the file
    lines: list[str]
    voice: str = ""  # a sentence stays within one
    turns: list[Turn] = field(default_factory=list)
    line_counts: list[int] = field(default_factory=list)  # how many lines each turn may have


class Subtitles(Format):
    noun, family = "cue", "subtitles, as in "
    takes = ("max_line_chars", "max_lines", "max_cps", "join_cues")

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self._cues = list(map(self._with_turns, self.find_cues()))
        self._sentences = self._grouped()  # the seats of each unit
        self._tags: list[dict[str, str]] = []  # each unit's, by their stand-ins
        self._rooms = [self._rooms_of(cue) for cue in self._cues]

    @abstractmethod
    def find_cues(self) -> Iterable[Cue]: ...

    @abstractmethod
    def escaped(self, text: str) -> str:
        """Of what the model wrote between the source's tags."""

    def cue_text(self, lines: Sequence[str]) -> str:
        return "\n".join(lines)

    def find_units(self) -> Iterator[Unit]:
        for seats in self._sentences:
            text = joined(self._cues[cue].turns[turn].text for cue, turn in seats)
            hidden, tags = _without_odd_tags(text)
            self._tags.append(tags)
            unseen = len(hidden) - len(visible(text))  # a limit counts these characters, and a viewer does not
            room = sum(self._rooms[cue][turn] for cue, turn in seats)
            yield Unit(self._cues[seats[0][0]].place, hidden, limit=max(room + unseen, 1))

    def write(self, results: Sequence[Result]) -> str:
        edits = [(*self._cues[cue].span, self.cue_text(lines)) for cue, lines in self._lines(results).items()]
        return self.file.mark + self.file.edited(edits)

    def flagged(self, results: Sequence[Result]) -> Flagged:
        """Whether a cue fits is judged from its lines."""
        flagged: Flagged = {cue.place: set() for cue in self._cues}
        for seats, result in zip(self._sentences, results, strict=True):
            for number, _ in seats:
                flagged[self._cues[number].place] |= set(getattr(result, "flags", ())) - {"over_budget"}
        lines = self._lines(results)
        for number, cue in enumerate(self._cues):
            if not self._fits(cue, lines.get(number, cue.lines)):
                flagged[cue.place].add("over_budget")
        return flagged

    def _with_turns(self, cue: Cue) -> Cue:
        """Each turn has a line, and the spare ones go to the longest."""
        if sum(len(line) + 1 for line in cue.lines) - 1 > MAX_CUE_CHARS:
            raise self.file.damaged(cue.span[0], f"this cue is over the limit of {MAX_CUE_CHARS:,} characters")
        cue.turns = turns = turns_of(cue.lines)
        each, spare = divmod(max(self.options.max_lines, len(turns)), len(turns))
        longest = sorted(range(len(turns)), key=lambda turn: -len(turns[turn].text))[:spare]
        cue.line_counts = [each + (turn in longest) for turn in range(len(turns))]
        return cue

    def _grouped(self) -> list[list[Seat]]:
        language, groups = self.options.languages.source, list[list[Seat]]()
        joins = self.options.join_cues and marks_sentences([cue.turns[-1] for cue in self._cues], language)
        for number, cue in enumerate(self._cues):
            for place, turn in enumerate(cue.turns):
                if not has_words(visible(turn.text)):
                    continue
                last = self._cues[number - 1]
                follows = joins and place == 0 and groups and groups[-1][-1] == (number - 1, len(last.turns) - 1)
                may_join = follows and _may_share(last, cue) and len(groups[-1]) < MAX_CUES
                if may_join and goes_on(last.turns[-1], turn, language):
                    last.turns[-1], cue.turns[0] = linked(last.turns[-1], turn)
                    groups[-1].append((number, place))
                else:
                    groups.append([(number, place)])
        return groups

    def _rooms_of(self, cue: Cue) -> list[int]:
        """The characters that each turn may have: its lines', and its share of what can be read in the cue's time."""
        rooms = [lines * self.options.max_line_chars - BREAK_SLACK * (lines - 1) for lines in cue.line_counts]
        if self.options.max_cps:
            total = max(sum(sizes := [width(each.before + each.text + each.after) for each in cue.turns]), 1)
            shares = (math.floor(self._readable(cue) * size / total) for size in sizes)
            rooms = list(map(min, rooms, shares))
        return [room - len(visible(turn.before + turn.after)) for room, turn in zip(rooms, cue.turns, strict=True)]

    def _readable(self, cue: Cue) -> float:
        return self.options.max_cps * (cue.end - cue.start) + 1e-9 if self.options.max_cps else math.inf

    def _lines(self, results: Sequence[Result]) -> dict[int, list[str]]:
        """Of each cue that changes."""
        texts: dict[int, dict[int, str]] = {}  # by cue and turn
        for unit, seats, tags, result in zip(self.units, self._sentences, self._tags, results, strict=True):
            if result.text.strip() not in ("", unit.source):
                for (cue, turn), text in zip(seats, self._shared(unit, seats, tags, result.text), strict=True):
                    texts.setdefault(cue, {})[turn] = text
        return {cue: self._wrapped(self._cues[cue], own) for cue, own in texts.items()}

    def _shared(self, unit: Unit, seats: list[Seat], hidden: dict[str, str], translation: str) -> list[str]:
        """A part for each seat. A cue that no word is left for goes on showing the one before."""
        tags = iter(hidden.values())  # in their first order, which keeps times rising and pairs nested
        own = set(_MARKUP.findall(unit.source))
        parts = _MARKUP.split(" ".join(filter(None, re.split(r"[ \t\r\n]+", translation))))
        text = "".join(
            next(tags, "") if each in hidden else each if each in own else self.escaped(each) for each in parts
        )
        shares = [width(self._cues[cue].turns[turn].text) + 1 for cue, turn in seats]
        rooms = [self._rooms[cue][turn] for cue, turn in seats]
        parts = balanced(divide(text + "".join(tags), shares, rooms, self.options.languages.target))
        return parts + parts[-1:] * (len(shares) - len(parts))

    def _wrapped(self, cue: Cue, texts: dict[int, str]) -> list[str]:
        lines = []
        for place, (turn, count) in enumerate(zip(cue.turns, cue.line_counts, strict=True)):
            text = turn.around(texts.get(place, turn.text))
            lines += wrap(text, self.options.max_line_chars, count, self.options.languages.target)
        return lines

    def _fits(self, cue: Cue, lines: list[str]) -> bool:
        sizes = list(map(width, lines))
        within = len(sizes) <= self.options.max_lines and max(sizes, default=0) <= self.options.max_line_chars
        return within and sum(sizes) <= max(self._readable(cue), 0)


def _without_odd_tags(text: str) -> tuple[str, dict[str, str]]:
    names, tags = stand_ins(text), {}

    def hide(tag: re.Match[str]) -> str:
        tags[name := next(names)] = tag[0]
        return name

    return _ODD_TAG.sub(hide, text), tags


def _may_share(first: Cue, second: Cue) -> bool:
    """Words may not move between cues that are far apart, have times of their own, or roll a line upwards."""
    rolls = visible(first.lines[-1]).strip() == visible(second.lines[0]).strip()
    timed = any(map(_TIMED_WORD.search, first.lines + second.lines))
    return (
        first.start < second.start <= first.end + MAX_PAUSE and first.voice == second.voice and not rolls and not timed
    )
