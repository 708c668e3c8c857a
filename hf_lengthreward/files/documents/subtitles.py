"""SubRip and WebVTT. Only the cues' text is written again, so times, ids, settings, notes and styles all stay.

No library does that: pysubs2 drops ids, settings, notes, voices and colours, and webvtt-py rewrites times and blocks.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .document import Answer, Document, DocumentOptions, Flagged, has_words
from .stand_ins import STAND_IN, stand_ins
from .turns import Turn, balanced, goes_on, linked, turns_of
from .wrapping import TAG, UNSPACED, divide, visible, width, wrap

MAX_CUE_CHARS = 10_000
MAX_PAUSE = 2.0  # seconds between the cues of one sentence
MAX_CUES = 5  # in one sentence; captions with no punctuation would otherwise be a single one
BREAK_SLACK = 3  # characters that a line stays short by, since it must end with a word

_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[,.:](\d{1,4}))?"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}(?:[ \t].*)?")
_LIKE_TIMING = re.compile(r"\s*\d+:\d+[:.]\d[\d,.]*\W+\d+:\d+[:.]\d")
_LINE = re.compile(r".+")
_ODD_TAG = re.compile(rf"(?!</?(?:[ibu]|font(?: [^<>]*)?)>)(?:{TAG})", re.IGNORECASE)  # not HTML's
_UNESCAPED = re.compile(rf"({TAG}|&#?\w+;)|[&<]")
_TIMED_WORD = re.compile(r"<\d+:[\d:.]+>")
_NEEDLESS_SPACE = re.compile(rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")

Seat = tuple[int, int]  # a cue, and one of its turns


@dataclass
class _Cue:
    place: str
    start: float  # seconds
    end: float
    span: tuple[int, int]  # of its text in the file
    turns: list[Turn]
    lines: list[str]


@dataclass(frozen=True)
class _Sentence:
    """The turns that are translated as one text."""

    seats: list[Seat]
    tags: dict[str, str]  # by stand-in


class SubRip(Document):
    unit = "cue"
    takes = ("max_line_chars", "max_lines", "max_cps")

    def __init__(self, path: str, options: DocumentOptions) -> None:
        super().__init__(path, options)
        self.read()
        self._mark = self.byte_order_mark()
        self._cues = list(self._read_cues())
        self._sentences = [self._ask_for(seats) for seats in self._grouped()]

    def filled(self, answers: Sequence[Answer]) -> tuple[str, Flagged]:
        flagged: Flagged = {cue.place: set() for cue in self._cues}
        texts: dict[int, dict[int, str]] = {}  # by cue and turn
        for sentence, segment, answer in zip(self._sentences, self.segments, answers, strict=True):
            for number, _ in sentence.seats:  # whether a cue fits is judged below, from its lines
                flagged[self._cues[number].place] |= set(answer.flags) - {"over_budget"}
            if answer.text.strip() not in ("", segment.text):
                for (number, turn), text in zip(sentence.seats, self._shared(sentence, answer.text), strict=True):
                    texts.setdefault(number, {})[turn] = text
        edits = []
        for number, cue in enumerate(self._cues):
            payload = self._payload(cue, texts[number]) if number in texts else self.text[slice(*cue.span)]
            edits.append((*cue.span, payload))
            if not self._fits(cue, payload):
                flagged[cue.place].add("over_budget")
        return self._mark + self.edited(edits), flagged

    def _read_cues(self) -> Iterator[_Cue]:
        self.check_count(self.text.count("-->"))
        for name, timing, lines in self._blocks():
            if not (times := _TIMING.fullmatch(timing[0])):
                raise self.damaged(timing.start(), "expected a cue's times, as in 00:01:02.500 --> 00:01:04.000")
            filled = [line for line in lines if line[0].strip()]
            span = (filled[0].start(), filled[-1].end()) if filled else (timing.end(), timing.end())
            if span[1] - span[0] > MAX_CUE_CHARS:
                raise self.damaged(span[0], f"this cue is over the limit of {MAX_CUE_CHARS:,} characters")
            place = f"cue {name.strip() or 'at ' + timing[0].partition('-->')[0].strip()}"
            start, end = _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])
            texts = [line[0] for line in filled]
            yield _Cue(place, start, end, span, turns_of("\n".join(texts)), texts)

    def _blocks(self) -> Iterator[tuple[str, re.Match[str], list[re.Match[str]]]]:
        """Each cue's id, line of times and lines of text. As in players, a blank line need not end a cue."""
        name, timing, lines = "", None, list[re.Match[str]]()
        for line in _LINE.finditer(self.text):
            if not (_LIKE_TIMING.match(line[0]) or re.match(r"\s*-?\d.*-->|.*-->\s*\d+:", line[0])):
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
            raise self.damaged(lines[0].start(), "expected a cue's number and times, as SubRip files start")
        yield name, timing, self._checked(lines)

    def _is_number(self, line: re.Match[str], timing: re.Match[str]) -> bool:
        return line[0].strip().lstrip("\ufeff").isdecimal() and line.end() + 1 == timing.start()

    def _checked(self, lines: list[re.Match[str]]) -> list[re.Match[str]]:
        """A number after a blank line starts a cue, which has then lost its times."""
        for before, line in pairwise(lines):
            if line.start() > before.end() + 1 and line[0].strip().isdecimal():
                raise self.damaged(line.start(), f"cue {line[0].strip()} has no times")
        return lines

    def _grouped(self) -> list[list[Seat]]:
        groups: list[list[Seat]] = []
        for number, cue in enumerate(self._cues):
            for place, turn in enumerate(cue.turns):
                if not has_words(visible(turn.text)):
                    continue
                last = self._cues[number - 1]
                follows = place == 0 and groups and groups[-1][-1] == (number - 1, len(last.turns) - 1)
                if follows and _may_share(last, cue) and len(groups[-1]) < MAX_CUES and goes_on(last.turns[-1], turn):
                    last.turns[-1], cue.turns[0] = linked(last.turns[-1], turn)
                    groups[-1].append((number, place))
                else:
                    groups.append([(number, place)])
        return groups

    def _ask_for(self, seats: list[Seat]) -> _Sentence:
        text = _NEEDLESS_SPACE.sub("", " ".join(self._cues[cue].turns[turn].text for cue, turn in seats))
        names, tags = stand_ins(text), {}
        markup = len(text) - len(visible(text))  # a limit counts it, and a viewer does not

        def hide(tag: re.Match[str]) -> str:
            tags[name := next(names)] = tag[0]
            return name

        hidden = _ODD_TAG.sub(hide, text)
        room = sum(map(self._room, seats)) + markup + len(hidden) - len(text)
        self.ask(self._cues[seats[0][0]].place, hidden, max(room, 1))
        return _Sentence(seats, tags)

    def _room(self, seat: Seat) -> int:
        """The characters that a turn may have: its lines', and its share of what can be read in the cue's time."""
        cue, turn = self._cues[seat[0]], self._cues[seat[0]].turns[seat[1]]
        lines = self._lines_for(cue)[seat[1]]
        room = lines * self.options.max_line_chars - BREAK_SLACK * (lines - 1)
        if self.options.max_cps:
            sizes = [width(each.before + each.text + each.after) for each in cue.turns]
            room = min(room, math.floor(self._readable(cue) * sizes[seat[1]] / max(sum(sizes), 1)))
        return room - len(visible(turn.before + turn.after))

    def _lines_for(self, cue: _Cue) -> list[int]:
        """Each turn has a line, and the spare ones go to the longest."""
        each, spare = divmod(max(self.options.max_lines, len(cue.turns)), len(cue.turns))
        longest = sorted(range(len(cue.turns)), key=lambda turn: -len(cue.turns[turn].text))[:spare]
        return [each + (turn in longest) for turn in range(len(cue.turns))]

    def _readable(self, cue: _Cue) -> float:
        return self.options.max_cps * (cue.end - cue.start) + 1e-9 if self.options.max_cps else math.inf

    def _shared(self, sentence: _Sentence, translation: str) -> list[str]:
        """A part for each seat. A cue that no word is left for goes on showing the one before."""
        tags = iter(sentence.tags.values())  # in their first order, which keeps times rising and pairs nested
        text = self._escaped(re.sub(r"[ \t]*[\r\n]+[ \t]*|[ \t]{2,}", " ", translation.strip()))
        text = STAND_IN.sub(lambda found: next(tags, "") if found[0] in sentence.tags else found[0], text)
        shares = [width(self._cues[cue].turns[turn].text) + 1 for cue, turn in sentence.seats]
        parts = balanced(divide(text + "".join(tags), shares, list(map(self._room, sentence.seats))))
        return parts + parts[-1:] * (len(shares) - len(parts))

    def _escaped(self, text: str) -> str:
        return text.replace("-->", "->")

    def _payload(self, cue: _Cue, texts: dict[int, str]) -> str:
        lines = []
        for place, (turn, count) in enumerate(zip(cue.turns, self._lines_for(cue), strict=True)):
            lines += wrap(turn.around(texts.get(place, turn.text)), self.options.max_line_chars, count)
        return "\n".join(lines)

    def _fits(self, cue: _Cue, payload: str) -> bool:
        sizes = list(map(width, payload.split("\n")))
        within = len(sizes) <= self.options.max_lines and max(sizes) <= self.options.max_line_chars
        return within and sum(sizes) <= max(self._readable(cue), 0)


class WebVtt(SubRip):
    def _blocks(self) -> Iterator[tuple[str, re.Match[str], list[re.Match[str]]]]:
        """An empty line ends a block, and so does the next line of times."""
        if not re.match(r"\s*WEBVTT(?!\S)", self.text):
            raise self.damaged(0, "a WebVTT file starts with WEBVTT")
        for number, block in enumerate(re.finditer(r"[^\n]+(?:\n[^\n]+)*", self.text.rstrip())):
            lines = list(_LINE.finditer(self.text, *block.span()))
            timings = [place for place, line in enumerate(lines) if "-->" in line[0]]
            opens = [place for place, line in enumerate(lines) if line[0].strip()]
            if not opens or (re.match(r"\s*(WEBVTT|NOTE|STYLE|REGION)(?!\S)", block[0]) and number and not timings):
                continue
            if number and (not timings or timings[0] > opens[0] + 1):
                raise self.damaged(lines[opens[0]].start(), "expected a cue's times, a NOTE, a STYLE or a REGION")
            ids = {place: lines[place - 1][0] for place in timings if _has_id(lines, place)}
            for place, following in pairwise([*timings, len(lines)]):
                yield ids.get(place, ""), lines[place], lines[place + 1 : following - (following in ids)]

    def _escaped(self, text: str) -> str:
        text = _UNESCAPED.sub(lambda found: found[1] or {"&": "&amp;", "<": "&lt;"}[found[0]], text)
        return text.replace("-->", "--&gt;")


def _may_share(first: _Cue, second: _Cue) -> bool:
    """Words may not move between cues that are far apart, have times of their own, or roll a line upwards."""
    rolls = visible(first.lines[-1]).strip() == visible(second.lines[0]).strip()
    timed = any(map(_TIMED_WORD.search, first.lines + second.lines))
    return first.start < second.start <= first.end + MAX_PAUSE and not rolls and not timed


def _has_id(lines: list[re.Match[str]], timing: int) -> bool:
    """The line over a cue's times is its id if that is first in its block, or comes after a line of spaces."""
    starts = timing == 1 or (timing > 1 and not lines[timing - 2][0].strip())
    return starts and "-->" not in lines[timing - 1][0] and not lines[timing - 1][0].startswith("WEBVTT")


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")
