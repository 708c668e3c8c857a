"""YAML. Only string values change, each in its own style where that can hold the translation.

The text is read as the parser's events, so no object is built. A page's front matter is read here too.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import regex
import yaml

from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.language.plurals import source_categories
from hf_lengthreward.text.markup.plurals import plural_sources
from hf_lengthreward.text.markup.syntaxes import ANY_MESSAGE

from .document import DocumentOptions, Format, Path, Result, Stored, Unit, key_unit, with_unique_keys
from .file_text import Edit, FileText

MAX_REPEATED = 1_000_000  # values that aliases stand for

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD = "tag:yaml.org,2002:"
_IN_FLOW = "{k: ", "}"
_RESOLVER = yaml.resolver.Resolver()
_OTHER_TYPE = re.compile(r"[yYnN]|:\w+|[-+.\d][\d_.]*[eE][-+]?\d+|0o\d+")  # to Ruby, Go or YAML 1.2, unless quoted
_ANCHOR_AND_TAG = regex.compile(r"(?:[&!]\S*\s*(?:#.*\s*)*)*")
_TAIL = regex.compile(r"(?m).*(?:\n[ \t]*+(?:#.*)?$)*+\n?")  # up to the next line that has a value
_LOCALE = re.compile(r"[a-z]{2,3}(?:[-_]\w{2,4}){0,2}")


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
        if self.style == "'":
            return "'" + text.replace("'", "''") + "'"
        return json.dumps(text, ensure_ascii=False) if self.style else text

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
    """The string values in a span of the file, and the keys at the root of each of its YAML documents."""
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


class KeyValueYaml(Format):
    noun, suffixes, has_keys = "key", ("yml", "yaml"), True

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self._strings, self._roots = list[YamlString](), list[YamlString]()
        for string in yaml_strings(self, 0, len(file.text)):
            (self._roots if string.is_key else self._strings).append(string)
            self.check_count(len(self._strings))
        # In Rails, all of a file is under the name of its language. That is no part of a unit's key.
        source = options.languages.source.code or "en"
        self._is_under_locale = len(self._roots) == 1 and self._locale().code == source

    def find_units(self) -> Iterator[Unit]:
        return with_unique_keys(unit for unit, _ in self._texts)

    def write(self, results: Sequence[Result]) -> str:
        edits, target = [], self.options.languages.target
        if self._is_under_locale and target:
            edits.append(self._roots[0].edit(target.tag))
        for (unit, string), result in zip(self._texts, results, strict=True):
            text, spellings = result.text or unit.source, [result.raw] if isinstance(result, Stored) else []
            if unit.is_derived:
                edits.append(string.sibling(unit.context.lstrip("\0"), text, *spellings))
            elif spellings or text != string.value:
                edits.append(string.edit(text, *spellings))
        return self.file.mark + self.file.edited(edits)

    def as_output(self, file: FileText) -> "KeyValueYaml":
        """With no language, each string is a unit as it stands."""
        output = KeyValueYaml(file, DocumentOptions())
        output._is_under_locale = self._is_under_locale and len(output._roots) == 1 and bool(output._locale())
        return output

    @cached_property
    def _texts(self) -> list[tuple[Unit, YamlString]]:
        """With each unit: its string, or the one before which a new plural form goes."""
        texts = list[tuple[Unit, YamlString]]()
        plural_keys = {"zero", *source_categories(self.options.languages.source)}
        for _, siblings in groupby(self._strings, lambda each: each.path[:-1]):
            strings = list(siblings)
            group = {str(each.path[-1]): each for each in strings if each.path}
            is_plural = "other" in group and len(strings) == len(group) > 1 and group.keys() <= plural_keys
            texts += self._forms(group) if is_plural else ((self._unit(each), each) for each in strings)
        return texts

    def _forms(self, group: dict[str, YamlString]) -> Iterator[tuple[Unit, YamlString]]:
        """No form is removed: unless it is told the target's rules, Rails asks for `zero` and `one` in any language."""
        sources = {category: each.value for category, each in group.items() if category != "zero"}
        forms = plural_sources(sources, ANY_MESSAGE, self.options.languages)
        for own, string in group.items():
            if own == "zero" or own not in forms:
                yield self._unit(string), string
            for category, (source, numbers) in forms.items():
                if category == own != "zero" or (own == "other" and category not in group):
                    unit = self._unit(replace(string, path=(*string.path[:-1], category), value=sources[source]))
                    yield replace(unit, numbers=numbers, context=f"\0{category}", is_derived=category != own), string

    def _unit(self, string: YamlString) -> Unit:
        return key_unit(string.path[self._is_under_locale :], string.value, ANY_MESSAGE, string.start, string.raw)

    def _locale(self) -> Language:
        return Language.of(self._roots[0].value if _LOCALE.fullmatch(self._roots[0].value) else None)
