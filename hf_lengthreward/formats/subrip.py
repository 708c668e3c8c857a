"""SubRip and WebVTT. Only the cues' text is written again, so times, ids, settings, notes and styles all stay.

No library does that: pysubs2 drops ids, settings, notes, voices and colours, and webvtt-py rewrites times and blocks.
"""

import html
import re
from collections.abc import Iterator
from itertools import pairwise

from .subtitles import MAX_CUE_CHARS, Cue, Subtitles

_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[,.:](\d{1,4}))?"
_TIMING = re.compile(rf"[ \t]*{_TIME}[ \t]*-{{2,4}}>[ \t]*{_TIME}(?:[ \t].*)?")
_LIKE_TIMING = re.compile(r"\s{0,40}(?:\d+:\d+[:.]\d[\d,.]{0,20}\W{1,40}\d+:\d+[:.]\d|-?\d.*-->)|.*-->\s{0,40}\d+:")
_LINE = re.compile(r".+")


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
