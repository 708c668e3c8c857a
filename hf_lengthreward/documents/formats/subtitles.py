"""Subtitles: SubRip, WebVTT, and SubStation Alpha (ASS and SSA).

A sentence is translated whole, shared back among its cues, and wrapped. Only the cues' text is written again, so times,
ids, settings, notes and styles all stay. No library does that: pysubs2 drops ids, settings, notes, voices and colours,
and webvtt-py rewrites times and blocks. So pysubs2 only reads SubStation's single lines.
"""

import html
import math
import re
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.text.markup.patterns import STAND_IN, stand_ins
from hf_lengthreward.text.markup.rewrite import has_words

from .cues import (
    ENTITY,
    TAG,
    Turn,
    balanced,
    divide,
    goes_on,
    joined,
    linked,
    marks_sentences,
    turns_of,
    visible,
    width,
    wrap,
)
from .document import DocumentOptions, Flagged, Format, Result, Unit, library
from .file_text import FileText

MAX_CUE_CHARS = 10_000
MAX_PAUSE = 2.0  # seconds between the cues of one sentence
MAX_CUES = 5  # in one sentence
BREAK_SLACK = 3  # characters that a line stays short by, since it must end with a word

_ODD_TAG = re.compile(rf"(?!</?(?:[ibu]|font(?: [^<>]*)?)>)(?:{TAG})", re.IGNORECASE)  # not HTML's
_MARKUP = re.compile(f"({TAG}|{ENTITY}|{STAND_IN.pattern})")

# SubRip and WebVTT
_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[,.:](\d{1,4}))?"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*-{{2,4}}>[ \t]*{_TIME}(?:[ \t].*)?")
_LIKE_TIMING = re.compile(r"\s{0,40}(?:\d+:\d+[:.]\d[\d,.]{0,20}\W{1,40}\d+:\d+[:.]\d|-?\d.*-->)|.*-->\s{0,40}\d+:")
_LINE = re.compile(r".+")

# SubStation
_ASS_LINE = re.compile(r"(?m)^[ \t]*(?:(?P<dialogue>Dialogue:.*)|Format:(?P<fields>.*))")
_FIELDS = re.compile(r"(?:layer|marked),start,end,(?:\w+,){6}text")
# A drawing, a comment, or text that looks like HTML. Each is replaced by a numbered tag, and put back afterwards.
_NO_DIALOGUE = re.compile(
    r"\{(?=[^{}]*\\p[1-9])[^{}]*\}(?:[^{]+|\{(?![^{}]*\\p0))*|\{(?!\\)[^{}]*\}|\{\\#[^{}]*\}|</?[A-Za-z][^<>{}\\]*>"
)
_CARRIED = re.compile(r"\{\\#(\d+)\}")
_PAIR = re.compile(r"\{\\([ibu])1\}([^{}]*)\{\\\1[0]\}")  # as HTML's, these follow their words
_PLACED = re.compile(r"\\(?:pos|move)\(")

TurnIndex = tuple[int, int]  # the index of a cue, and that of one of its turns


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
        cues = list(self.find_cues())
        self._cues = list(map(self._with_turns, cues, [None, *cues]))
        self._sentences = self._grouped()  # for each unit, the turns that it was joined from
        self._tags: list[dict[str, str]] = []  # for each unit, the tags that the model is not shown, by their stand-ins
        self._rooms = [self._rooms_of(cue) for cue in self._cues]

    @abstractmethod
    def find_cues(self) -> Iterable[Cue]: ...

    @abstractmethod
    def escaped(self, text: str) -> str:
        """Escape what the model wrote between the source's tags so that a player shows it as text."""

    def cue_text(self, lines: Sequence[str]) -> str:
        return "\n".join(lines)

    def find_units(self) -> Iterator[Unit]:
        for turns in self._sentences:
            text = joined(self._cues[cue].turns[turn].text for cue, turn in turns)
            hidden, tags = _without_odd_tags(text)
            self._tags.append(tags)
            unseen = len(hidden) - len(visible(text))  # a limit counts these characters, and a viewer does not
            room = sum(self._rooms[cue][turn] for cue, turn in turns)
            yield Unit(self._cues[turns[0][0]].place, hidden, limit=max(room + unseen, 1))

    def write(self, results: Sequence[Result]) -> str:
        edits = [(*self._cues[cue].span, self.cue_text(lines)) for cue, lines in self._lines(results).items()]
        return self.file.mark + self.file.edited(edits)

    def flagged(self, results: Sequence[Result]) -> Flagged:
        """Whether a cue fits is judged from its lines."""
        flagged: Flagged = {cue.place: set() for cue in self._cues}
        for turns, result in zip(self._sentences, results, strict=True):
            for number, _ in turns:
                flagged[self._cues[number].place] |= set(getattr(result, "flags", ())) - {"over_budget"}
        lines = self._lines(results)
        for number, cue in enumerate(self._cues):
            if not self._fits(cue, lines.get(number, cue.lines)):
                flagged[cue.place].add("over_budget")
        return flagged

    def _with_turns(self, cue: Cue, last: Cue | None) -> Cue:
        """Find the cue's turns, and share its lines among them. Spare lines go to the longest turns."""
        check_in()
        if sum(len(line) + 1 for line in cue.lines) - 1 > MAX_CUE_CHARS:
            raise self.file.damaged(cue.span[0], f"this cue is over the limit of {MAX_CUE_CHARS:,} characters")
        language = self.options.languages.source
        cue.turns = turns = turns_of(cue.lines, language)
        if turns[-1].times and cue.lines[1:] and last and _rolls(last, cue):  # only the new line is being spoken
            cue.turns = turns = turns_of(cue.lines[:1], language) + turns_of(cue.lines[1:], language)
        each, spare = divmod(max(self.options.max_lines, len(turns)), len(turns))
        longest = sorted(range(len(turns)), key=lambda turn: -len(turns[turn].text))[:spare]
        cue.line_counts = [each + (turn in longest) for turn in range(len(turns))]
        return cue

    def _grouped(self) -> list[list[TurnIndex]]:
        language, groups = self.options.languages.source, list[list[TurnIndex]]()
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
        """The new lines of each cue that changes, by its index."""
        texts: dict[int, dict[int, str]] = {}  # by cue and turn
        for unit, turns, tags, result in zip(self.units, self._sentences, self._tags, results, strict=True):
            if result.text.strip() not in ("", unit.source):
                for (cue, turn), text in zip(turns, self._shared(unit, turns, tags, result.text), strict=True):
                    texts.setdefault(cue, {})[turn] = text
        return {cue: self._wrapped(self._cues[cue], own) for cue, own in texts.items()}

    def _shared(self, unit: Unit, turns: list[TurnIndex], hidden: dict[str, str], translation: str) -> list[str]:
        """A part of the translation for each turn. A cue that no word is left for goes on showing the one before."""
        check_in()
        tags = iter(hidden.values())  # in their first order, which keeps times rising and pairs nested
        own = set(_MARKUP.findall(unit.source))
        parts = _MARKUP.split(" ".join(filter(None, re.split(r"[ \t\r\n]+", translation))))
        text = "".join(
            next(tags, "") if each in hidden else each if each in own else self.escaped(each) for each in parts
        )
        shares = [width(self._cues[cue].turns[turn].text) + 1 for cue, turn in turns]
        rooms = [self._rooms[cue][turn] for cue, turn in turns]
        parts = balanced(divide(text + "".join(tags), shares, rooms, self.options.languages.target))
        return parts + parts[-1:] * (len(shares) - len(parts))

    def _wrapped(self, cue: Cue, texts: dict[int, str]) -> list[str]:
        check_in()
        lines = []
        for place, (turn, count) in enumerate(zip(cue.turns, cue.line_counts, strict=True)):
            text = turn.around(texts.get(place, turn.text), self.options.languages.target)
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
    """Words may not move between cues that are far apart, or roll a line upwards."""
    is_near = first.start < second.start <= first.end + MAX_PAUSE
    return is_near and first.voice == second.voice and not _rolls(first, second)


def _rolls(first: Cue, second: Cue) -> bool:
    return bool(first.lines) and visible(first.lines[-1]).strip() == visible(second.lines[0]).strip()


class SubRip(Subtitles):
    suffixes = ("srt",)

    def escaped(self, text: str) -> str:
        """SubRip has no escapes. An arrow would start a cue."""
        return re.sub("-{2,}>", "->", text) if "-->" in text else text

    def find_cues(self) -> Iterator[Cue]:
        self.check_count(self.file.text.count("-->"))
        for name, timing, lines in self._blocks():
            if not (times := _TIMING.fullmatch(timing[0])):
                raise self.file.damaged(timing.start(), "expected a cue's times, as in 00:01:02.500 --> 00:01:04.000")
            filled = [line for line in lines if line[0].strip()]
            span = (filled[0].start(), filled[-1].end()) if filled else (timing.end(), timing.end())
            place = f"cue {name.strip() or 'at ' + timing[0].partition('--')[0].strip()}"
            start, end = _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])
            yield Cue(place, start, end, span, [line[0] for line in filled])

    def _blocks(self) -> Iterator[tuple[str, re.Match[str], list[re.Match[str]]]]:
        """Each cue's id, line of times and lines of text. As in players, a blank line need not end a cue."""
        name, timing, lines = "", None, list[re.Match[str]]()
        for line in _LINE.finditer(self.file.text):
            if not _LIKE_TIMING.match(line[0]):
                if line[0].strip():
                    lines.append(line)
                if len(lines) > MAX_CUE_CHARS:
                    break
                continue
            number = lines.pop()[0] if lines and self._is_number(lines[-1], line) else ""
            if timing:
                yield name, timing, self._checked(lines)
            elif lines:
                break
            name, timing, lines = number, line, []
        if not timing:
            raise self.file.damaged(lines[0].start(), "expected a cue's number and times, as SubRip files start")
        yield name, timing, self._checked(lines)

    def _is_number(self, line: re.Match[str], timing: re.Match[str]) -> bool:
        return line[0].strip().lstrip("\ufeff").isdecimal() and line.end() + 1 == timing.start()

    def _checked(self, lines: list[re.Match[str]]) -> list[re.Match[str]]:
        """A number after a blank line starts a cue, which has then lost its times."""
        for before, line in pairwise(lines):
            if line.start() > before.end() + 1 and line[0].strip().isdecimal():
                raise self.file.damaged(line.start(), f"cue {line[0].strip()} has no times")
        return lines


class WebVtt(SubRip):
    suffixes = ("vtt",)

    def escaped(self, text: str) -> str:
        return html.escape(text, quote=False)

    def _blocks(self) -> Iterator[tuple[str, re.Match[str], list[re.Match[str]]]]:
        """An empty line ends a block, and so does the next line of times."""
        if not re.match(r"\s*WEBVTT(?!\S)", self.file.text):
            raise self.file.damaged(0, "a WebVTT file starts with WEBVTT")
        for number, block in enumerate(re.finditer(r"[^\n]+(?:\n[^\n]+)*", self.file.text.rstrip())):
            lines = list(_LINE.finditer(self.file.text, *block.span()))
            timings = [place for place, line in enumerate(lines) if "-->" in line[0]]
            opens = [place for place, line in enumerate(lines) if line[0].strip()]
            if not opens or (re.match(r"\s*(WEBVTT|NOTE|STYLE|REGION)(?!\S)", block[0]) and number and not timings):
                continue
            if number and (not timings or timings[0] > opens[0] + 1):
                raise self.file.damaged(lines[opens[0]].start(), "expected a cue's times, a NOTE, a STYLE or a REGION")
            ids = {place: lines[place - 1][0] for place in timings if _has_id(lines, place)}
            for place, following in pairwise([*timings, len(lines)]):
                yield ids.get(place, ""), lines[place], lines[place + 1 : following - (following in ids)]


def _has_id(lines: list[re.Match[str]], timing: int) -> bool:
    """The line over a cue's times is its id if that is first in its block, or comes after a line of spaces."""
    starts = timing == 1 or (timing > 1 and not lines[timing - 2][0].strip())
    return starts and "-->" not in lines[timing - 1][0] and not lines[timing - 1][0].startswith("WEBVTT")


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


class SubStation(Subtitles):
    suffixes = ("ass", "ssa")

    def escaped(self, text: str) -> str:
        """No escape works in all players. An invisible character keeps a backslash from starting one."""
        return re.sub("<(?=/?[ibu]>)", "‹", text).translate({ord("{"): "(", ord("}"): ")", ord("\\"): "\\\u2060"})

    def cue_text(self, lines: Sequence[str]) -> str:
        text = re.sub("<(/?)([ibu])>", lambda tag: f"{{\\{tag[2]}{int(not tag[1])}}}", r"\N".join(lines))
        return _CARRIED.sub(lambda tag: self._carried[int(tag[1])], text.replace("\xa0", r"\h"))

    def find_cues(self) -> Iterator[Cue]:
        self.check_count(self.file.text.count("Dialogue:"))
        if not re.search(r"(?im)^[ \t]*\[Events\]", self.file.text):
            raise self.file.damaged(0, "an ASS or SSA file has a section [Events]")
        for line in _ASS_LINE.finditer(self.file.text):
            fields = "".join((line["fields"] or "").lower().split())
            if ",start," in f",{fields}" and not _FIELDS.fullmatch(fields):
                reason = "the events must have the ten usual fields: save the file again in a subtitle editor"
                raise self.file.damaged(line.start(), reason)
            if line["dialogue"]:
                yield self._cue(line)

    @cached_property
    def _carried(self) -> list[str]:
        return []

    def _cue(self, line: re.Match[str]) -> Cue:
        event, files = None, library("pysubs2").SSAFile
        with suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of margins that are no numbers
            (event,) = files.from_string(line[0], format_="ssa")
        if event is None or line[0].count(",") < 9:
            raise self.file.damaged(
                line.start(), "expected ten fields, as in 0,0:01:02.50,0:01:04.00,Default,,0,0,0,,Hello"
            )
        end, place = line.start() + len(line[0].rstrip()), f"cue in line {self.file.line_of(line.start())}"
        text = _PAIR.sub(r"<\1>\2</\1>", _NO_DIALOGUE.sub(self._carry, event.text)).replace(r"\h", "\xa0")
        voice = place if _PLACED.search(event.text) else f"{event.style},{event.name}"
        span = end - len(event.text), end
        return Cue(place, event.start / 1000, event.end / 1000, span, re.split(r"\\[Nn]", text), voice)

    def _carry(self, found: re.Match[str]) -> str:
        self._carried.append(found[0])
        return rf"{{\#{len(self._carried) - 1}}}"
