"""SubStation Alpha: ASS and SSA. The library reads each line of dialogue, and only its text is written again."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from .extra import library
from .subtitles import Cue, Subtitles

_LINE = re.compile(r"(?m)^[ \t]*(?:(?P<dialogue>Dialogue:.*)|Format:(?P<fields>.*))")
_FIELDS = re.compile(r"(?:layer|marked),start,end,(?:\w+,){6}text")
# A drawing, a comment, or text that looks like a tag of other subtitles. Each is carried as an override tag is.
_NO_DIALOGUE = re.compile(
    r"\{(?=[^{}]*\\p[1-9])[^{}]*\}(?:[^{]+|\{(?![^{}]*\\p0))*|\{(?!\\)[^{}]*\}|\{\\#[^{}]*\}|</?[A-Za-z][^<>{}\\]*>"
)
_CARRIED = re.compile(r"\{\\#(\d+)\}")
_PAIR = re.compile(r"\{\\([ibu])1\}([^{}]*)\{\\\1[0]\}")  # as HTML's, these follow their words
_PLACED = re.compile(r"\\(?:pos|move)\(")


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
        for line in _LINE.finditer(self.file.text):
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
