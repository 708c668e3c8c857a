"""The strings of a YAML text, and how to write others in their places. It is read as events, so no object is built."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import regex
import yaml

from .document import Format
from .file_text import Edit
from .keys import Path

MAX_REPEATED = 1_000_000  # values that aliases stand for

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD = "tag:yaml.org,2002:"
_IN_FLOW = "{k: ", "}"
_RESOLVER = yaml.resolver.Resolver()
_OTHER_TYPE = re.compile(r"[yYnN]|:\w+|[-+.\d][\d_.]*[eE][-+]?\d+|0o\d+")  # to Ruby, Go or YAML 1.2, unless quoted
_ANCHOR_AND_TAG = regex.compile(r"(?:[&!]\S*\s*(?:#.*\s*)*)*")
_TAIL = regex.compile(r"(?m).*(?:\n[ \t]*+(?:#.*)?$)*+\n?")  # up to the next line that has a value


@dataclass(frozen=True)
class YamlString:
    path: Path
    value: str
    start: int  # after its anchor and tag
    raw: str
    style: str  # its quote, or the | or > of a block, or nothing
    frame: tuple[str, str]  # a small document around it, in which a spelling reads as it would in its place
    is_key: bool = False
    key_start: int = 0

    def edit(self, text: str, *spellings: str) -> Edit:
        """With the first spelling that reads as `text`: one that is given, one in its own style, or one in quotes."""
        tried = [*spellings, self._in_its_style(text), json.dumps(text, ensure_ascii=False)]
        raw = next((each for each in tried if self._reads_as(each, text)), None)
        raw = raw or yaml.safe_dump(text, default_style='"', width=10 * len(text) + 80).strip()
        if self.style in ("|", ">") and raw[0] not in "|>":
            raw += "".join(re.findall(r"[ \t]#.*", self.raw.partition("\n")[0]))
        return self.start, self.start + len(self.raw), raw

    def sibling(self, key: str, text: str, *spellings: str) -> Edit:
        """Another entry before this one, in its style."""
        gap = ", " if self.frame == _IN_FLOW else "\n" + self.frame[0].removesuffix("k: ")
        return self.key_start, self.key_start, f"{key}: {self.edit(text, *spellings)[2]}{gap}"

    def _in_its_style(self, text: str) -> str:
        if self.style in ("|", ">") and (indent := re.search(r"\n( *)\S", self.raw)):
            lines = re.sub(r"\n+", r"\g<0>\n", text.rstrip("\n")) if self.style == ">" else text.rstrip("\n")
            return self.raw.partition("\n")[0] + "\n" + re.sub(r"(?m)^(?=.)", indent[1], lines)
        return {"": text, "'": "'" + text.replace("'", "''") + "'"}.get(
            self.style, json.dumps(text, ensure_ascii=False)
        )

    def _reads_as(self, raw: str, text: str) -> bool:
        with suppress(yaml.YAMLError):
            events: list[Any] = list(islice(yaml.parse(raw.join(self.frame), _LOADER), 9))
            return len(events) == 8 and _is_string(events[4]) and (events[4].value, events[4].anchor) == (text, None)
        return False


@dataclass
class _Collection:
    event: Any
    size_before: int
    is_data: bool  # it is no key, and has no type of its own
    path: Path = ()
    children: int = 0
    key: Any = None  # the event of the last one


def yaml_strings(document: Format, start: int, end: int) -> Iterator[YamlString]:
    """Of a span of the file: the values that are strings, and the keys of each document's root."""
    text = document.file.text[start:end]
    try:
        yield from _strings(document, text, start)
    except yaml.MarkedYAMLError as error:
        at = start + (error.problem_mark.index if error.problem_mark else 0)
        raise document.file.damaged(min(at, end - 1), f"not valid YAML ({error.problem})") from None
    except yaml.reader.ReaderError as error:
        at = start + text.find(chr(error.character))
        raise document.file.damaged(at, f"not valid YAML ({error.reason})") from None


def _strings(document: Format, text: str, offset: int) -> Iterator[YamlString]:
    stack, documents = list[_Collection](), 0
    size, repeated, sizes = 0, 0, dict[str | None, int]()  # in values, as if each alias were written out
    for event in yaml.parse(text, _LOADER):
        documents += isinstance(event, yaml.DocumentEndEvent)
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            sizes[closed.event.anchor] = size - closed.size_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        assert event.start_mark is not None
        at, parent = offset + event.start_mark.index, stack[-1] if stack else None
        path, is_key = _place(parent, event) if parent else ((documents,) * bool(documents), False)
        is_data, size = parent is None or parent.is_data, size + 1
        if isinstance(event, yaml.AliasEvent):
            size, repeated = size + sizes.get(event.anchor, 0), repeated + sizes.get(event.anchor, 0)
            if repeated > MAX_REPEATED:
                raise document.file.damaged(at, f"its aliases are over the limit of {MAX_REPEATED:,} values")
        elif isinstance(event, yaml.CollectionStartEvent):
            is_plain = event.tag in (None, f"{_STANDARD}map", f"{_STANDARD}seq")
            stack.append(_Collection(event, size, is_data and is_plain and not is_key, path))
            document.check_depth(len(stack), at)
        elif is_data and (len(stack) == 1 if is_key else _is_string(event)):
            yield _string(event, parent, path, is_key, text, offset)


def _place(parent: _Collection, event: Any) -> tuple[Path, bool]:
    """The path of its next child, and whether that is a key."""
    parent.children += 1
    if isinstance(parent.event, yaml.SequenceStartEvent):
        return (*parent.path, parent.children - 1), False
    if is_key := parent.children % 2 == 1:
        parent.key = event
    return (*parent.path, getattr(parent.key, "value", "?")), is_key


def _string(event: Any, parent: _Collection | None, path: Path, is_key: bool, text: str, offset: int) -> YamlString:
    end = event.end_mark.index
    start = _ANCHOR_AND_TAG.match(text, event.start_mark.index, end).end()
    raw = text[start:end].rstrip(" \t\n") if event.style != "|" else text[start:end].rstrip("\n")
    if is_key or (parent and parent.event.flow_style):
        frame = _IN_FLOW
    else:
        dash = text.rfind("-", 0, event.start_mark.index) if parent and not parent.key else 0
        column = parent.key.start_mark.column if parent and parent.key else dash - text.rfind("\n", 0, dash) - 1
        frame = " " * column + "k: ", _TAIL.match(text, start + len(raw))[0]
    key_start = offset + parent.key.start_mark.index if parent and parent.key else 0
    return YamlString(path, event.value, offset + start, raw, event.style or "", frame, is_key, key_start)


def _is_string(event: Any) -> bool:
    if not isinstance(event, yaml.ScalarEvent) or event.tag:
        return isinstance(event, yaml.ScalarEvent) and event.tag == f"{_STANDARD}str"
    is_other = _RESOLVER.resolve(yaml.ScalarNode, event.value, (True, False)) != f"{_STANDARD}str"
    return bool(event.style) or not (is_other or _OTHER_TYPE.fullmatch(event.value))
