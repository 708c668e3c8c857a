"""YAML. Only string values change, each in its own style where that can hold the translation.

The text is read as the parser's events, so no object is built. A page's front matter is read here too.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import regex
import yaml

from hf_lengthreward.text.language.language import NEUTRAL, Language
from hf_lengthreward.text.language.plurals import source_categories

from .document import DocumentOptions, Format, Path, Result, Stored, step_of
from .file_text import Edit, FileText
from .keyed import Node, Results
from .nested import Nested, Plural, shifted

MAX_REPEATED = 1_000_000  # values that aliases stand for

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD = "tag:yaml.org,2002:"
_IN_FLOW = "{k: ", "}"
_RESOLVER = yaml.resolver.Resolver()
_OTHER_TYPE = re.compile(r"[yYnN]|:\w+|[-+.\d][\d_.]*[eE][-+]?\d+|0o\d+")  # to Ruby, Go or YAML 1.2, unless quoted
_ANCHOR_AND_TAG = regex.compile(r"(?:[&!]\S*\s*(?:#.*\s*)*)*")
_TAIL = regex.compile(r"(?m).*(?:\n[ \t]*+(?:#.*)?$)*+\n?")  # up to the next line that has a value
_BEFORE_DASH = regex.compile(r"(?:\s++|#.*+|[&!]\S*+)*+")
_EMPTY = regex.compile(r" ?[\[{][^\]}]*+.")
_COMMENT = re.compile(r"[ \t]+#.*")
_NEW_ALIAS = re.compile(r"\0([^\s,\]}]+)")  # until `linked` has named it. No YAML text has this character.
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

    def edit(self, text: str, *spellings: str) -> Edit:
        """With the first spelling that reads as `text`: one that is given, one in its own style, or one in quotes."""
        tried = [*spellings, self._in_its_style(text), json.dumps(text, ensure_ascii=False)]
        raw = next((each for each in tried if self._reads_as(each, text)), None)
        raw = raw or yaml.safe_dump(text, default_style='"', width=10 * len(text) + 80).strip()
        if self.style in ("|", ">") and raw[0] not in "|>":
            raw += "".join(re.findall(r"[ \t]#.*", self.raw.partition("\n")[0]))
        return self.start, self.start + len(self.raw), raw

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


class _Entry(NamedTuple):
    name: str | int
    value_start: int
    is_in_brackets: bool
    string: YamlString | None = None  # its value
    key: YamlString | None = None  # at the root, if it may be a locale
    has_brackets: bool = False
    key_end: int = 0  # in a mapping


@dataclass
class _Collection:
    event: Any
    node: Node
    size_before: int
    is_data: bool  # it is no key, and has no type of its own
    path: Path = ()
    children: int = 0
    key: Any = None  # the event of the last one
    inherited: list[str] = field(default_factory=list)  # the steps of the entries that << brings in


def yaml_strings(document: Format, start: int, end: int) -> Iterator[YamlString]:
    """The string values in a span of the file."""
    root = _Reader(document, start, end).read()
    return (node.data.string for _, node in root.leaves() if node.data.string)


class _Reader:
    """From the parser's events to a node whose children are the YAML documents."""

    def __init__(self, document: Format, start: int, end: int, *, is_output: bool = False) -> None:
        self.document, self.is_output = document, is_output
        self.text, self.offset = document.file.text[start:end], start
        self.documents, self.stack = list[Node](), list[_Collection]()
        self.anchors: dict[str, Node] = {}
        self.size, self.repeated, self.sizes = 0, 0, dict[str | None, int]()  # in values, with aliases written out
        self.strings = 0

    def read(self) -> Node:
        start, end = self.offset, self.offset + len(self.text)
        try:
            for event in yaml.parse(self.text, _LOADER):
                if isinstance(event, yaml.NodeEvent):
                    self._open(event)
                elif isinstance(event, yaml.CollectionEndEvent):
                    self._close(self.stack.pop(), event)
        except yaml.MarkedYAMLError as error:
            at = start + (error.problem_mark.index if error.problem_mark else 0)
            raise self.document.file.damaged(min(at, end - 1), f"not valid YAML ({error.problem})") from None
        except yaml.reader.ReaderError as error:
            at = start + self.text.find(chr(error.character))
            raise self.document.file.damaged(at, f"not valid YAML ({error.reason})") from None
        return Node("", start, end, _Entry("", start, False), children=self.documents)

    def _open(self, event: Any) -> None:
        at, parent = self.offset + event.start_mark.index, self.stack[-1] if self.stack else None
        path, is_key = _place(parent, event) if parent else ((len(self.documents),) * bool(self.documents), False)
        is_data, self.size = not is_key and (parent is None or parent.is_data), self.size + 1
        entry = _Entry(path[-1] if path else "", at, bool(parent and parent.event.flow_style))
        if parent and parent.key:
            entry = entry._replace(key_end=self.offset + parent.key.end_mark.index)
        if is_data and _is_string(event):
            self.document.check_count(self.strings + 1)
            self.strings += 1
            entry = entry._replace(string=_string(event, parent, path, False, self.text, self.offset))
        if parent and len(self.stack) == 1 and _LOCALE.fullmatch(getattr(parent.key, "value", "")):
            entry = entry._replace(key=_string(parent.key, parent, path, True, self.text, self.offset))
        node = Node(step_of(path[-1]) if path else "", self._start(event, parent), self._end(event, entry), entry)
        if entry.string and (entry.string.value or not self.is_output):  # Rails' `am: ""` is empty on purpose
            node.text = entry.string.value
        if is_data:
            (self.documents if parent is None else parent.node.children).append(node)  # type: ignore[union-attr]
        if isinstance(event, yaml.AliasEvent):
            node.is_reference = True
            self._alias(event.anchor or "", at)
        elif event.anchor:
            self.anchors[event.anchor] = node
        if isinstance(event, yaml.CollectionStartEvent):
            is_data &= event.tag in (None, f"{_STANDARD}map", f"{_STANDARD}seq")
            if is_data:
                node.children, node.is_list = [], isinstance(event, yaml.SequenceStartEvent)
                node.data = entry._replace(has_brackets=bool(event.flow_style))
            self.stack.append(_Collection(event, node, self.size, is_data, path))
            self.document.check_depth(len(self.stack), at)
        elif parent:
            parent.node.end = node.end

    def _close(self, closed: _Collection, event: Any) -> None:
        self.sizes[closed.event.anchor] = self.size - closed.size_before
        if closed.event.flow_style:
            closed.node.end = self._end(event, closed.node.data)
        if (own := closed.node.children) is not None and closed.inherited:  # an update must not hide these
            steps, at = {*closed.inherited} - {each.step for each in own}, own[-1].start
            own += [Node(step, at, at, _Entry("", at, False), is_derived=True) for step in sorted(steps)]
        if self.stack:
            self.stack[-1].node.end = closed.node.end

    def _alias(self, anchor: str, at: int) -> None:
        self.size, self.repeated = (each + self.sizes.get(anchor, 0) for each in (self.size, self.repeated))
        if self.repeated > MAX_REPEATED:
            raise self.document.file.damaged(at, f"its aliases are over the limit of {MAX_REPEATED:,} values")
        if self.is_output and anchor not in self.anchors:
            raise self.document.file.damaged(at, f"the alias *{anchor} has no anchor before it")
        holder = next((each for each in self.stack[-2:] if getattr(each.key, "value", "") == "<<"), None)
        if self.is_output and holder:
            holder.inherited += [each.step for each in self.anchors[anchor].children or ()]

    def _start(self, event: Any, parent: _Collection | None) -> int:
        """An entry starts with its key or its dash."""
        if parent is None or (parent.event.flow_style and parent.key is None):
            return self.offset + event.start_mark.index
        if parent.key is not None:
            return self.offset + parent.key.start_mark.index
        after = parent.node.end - self.offset if parent.children > 1 else parent.event.start_mark.index
        return self.offset + _BEFORE_DASH.match(self.text, after).end()

    def _end(self, event: Any, entry: _Entry) -> int:
        """With a comment on its line. Only a block that keeps its last line breaks has any."""
        start, end = event.start_mark.index, event.end_mark.index
        if getattr(event, "style", None) in ("|", ">"):
            raw = self.text[start:end]
            end = start + len(raw.removesuffix("\n") if re.match(r"[^#\n]*[|>]\d?\+", raw) else raw.rstrip("\n"))
        elif not entry.is_in_brackets and (comment := _COMMENT.match(self.text, end)):
            end = comment.end()
        return self.offset + end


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
    return YamlString(path, event.value, offset + start, raw, event.style or "", frame, is_key)


def _is_string(event: Any) -> bool:
    if not isinstance(event, yaml.ScalarEvent) or event.tag:
        return isinstance(event, yaml.ScalarEvent) and event.tag == f"{_STANDARD}str"
    is_other = _RESOLVER.resolve(yaml.ScalarNode, event.value, (True, False)) != f"{_STANDARD}str"
    return bool(event.style) or not (is_other or _OTHER_TYPE.fullmatch(event.value))


class KeyValueYaml(Nested):
    suffixes = ("yml", "yaml")

    def __init__(self, file: FileText, options: DocumentOptions, source: "KeyValueYaml | None" = None) -> None:
        super().__init__(file, options)
        reader = _Reader(self, 0, len(file.text), is_output=source is not None)
        self._documents, self._anchors = reader.read(), reader.anchors
        self._is_output = source is not None
        self._locale: Node | None = self._find_locale() if source is None or source._locale else None

    def _find_locale(self) -> Node | None:
        """In Rails, all of a file is under the name of its language. That is no part of a unit's key."""
        documents, (source, target) = self._documents.children or [], self.options.languages
        roots = (documents[0].children or []) if len(documents) == 1 else []
        if len(roots) == 1:
            own = _language(roots[0])
            return roots[0] if own and (self._is_output or own.code == (source.code or "en")) else None
        return next((each for each in roots if self._is_output and target and _language(each).is_like(target)), None)

    def read_tree(self) -> Node:
        documents = self._documents.children or []
        root = self._locale or (documents[0] if len(documents) == 1 else self._documents)
        if self._is_output and root.children is None and not self.value(root).partition("#")[0].strip():
            root.children = []
        return root

    def plurals_in(self, strings: Mapping[str, Node], parent: Node) -> Iterator[Plural]:
        """No form is removed: unless it is told the target's rules, Rails asks for `zero` and `one` in any language."""
        own = {"zero", *source_categories(self.options.languages.source)}
        if "other" in strings and len(strings) > 1 and strings.keys() <= own:
            yield Plural("", strings, falls_back=True)

    def filled(self, node: Node, results: Sequence[Result]) -> list[Edit]:
        (result,) = results
        text = result.text or node.units[0].source
        if text == node.text and not node.is_derived:
            return []
        edit = node.data.string.edit(text, *[result.raw] if isinstance(result, Stored) else [])
        return [(node.start, node.end, f"{node.data.name}: {edit[2]}") if node.is_derived else edit]

    def finishing(self, source: "KeyValueYaml", edits: Sequence[Edit], in_utf8: bool) -> list[Edit]:
        target = self.options.languages.target
        if self._locale and target and (source is self or not self.language.is_like(target)):
            return [self._locale.data.key.edit(target.tag)]
        return []

    def as_output(self, file: FileText) -> "KeyValueYaml":
        return KeyValueYaml(file, self.options, self)

    def follow(self, output: "KeyValueYaml") -> None:
        _keep_overrides(self.tree, output.tree)

    def renamed(self, old: Node, source: "KeyValueYaml", new: Node) -> Edit:
        key = source.file.text[new.start : new.data.key_end]
        return old.start, old.data.key_end, json.dumps(new.data.name) if old.data.is_in_brackets and "," in key else key

    def linked(self, source: "KeyValueYaml", edits: list[Edit], counterparts: Mapping[Node, Node]) -> list[Edit]:
        """A new alias takes this file's name for its anchor. An entry that has no anchor yet gets the input's."""
        own_names = {node: name for name, node in self._anchors.items()}
        anchors: dict[Node, Edit] = {}

        def alias(found: re.Match[str]) -> str:
            name = found[1]
            old = counterparts.get(source._anchors[name]) if name in source._anchors else None
            if old and old.data.key_end and old not in own_names and name not in self._anchors:
                at = self.file.text.index(":", old.data.key_end) + 1
                anchors[old] = at, at, f" &{name}"
            return "*" + (own_names.get(old, name) if old else name)

        edits = [(start, end, _NEW_ALIAS.sub(alias, text)) for start, end, text in edits]
        return [*anchors.values(), *edits, *self._unlinked({edit[0] for edit in edits}, counterparts)]

    def _unlinked(self, edited: set[int], counterparts: Mapping[Node, Node]) -> Iterator[Edit]:
        """An alias that stands for a text of the input keeps what it said, when its anchor gets another text."""
        for new, old in counterparts.items():
            if old.is_reference and new.units:
                name, at = self.value(old).split()[0][1:], old.data.value_start
                if (string := self._anchors[name].data.string) and string.start in edited:
                    yield at, at + 1 + len(name), json.dumps(string.value, ensure_ascii=False)

    @property
    def language(self) -> Language:
        return _language(self._locale) if self._locale else NEUTRAL

    def value(self, node: Node) -> str:
        return self.file.text[node.data.value_start : node.end]

    def spelling(self, node: Node) -> str:
        return node.data.string.raw

    def separator_in(self, parent: Node) -> str:
        if self._has_brackets(parent):
            return self.separator_in_brackets(parent) if parent.children else ", "
        return "\n---\n" if parent is self._documents and parent.children else "\n" + " " * self._column_in(parent)

    def first_entries(self, parent: Node, entries: str) -> Edit:
        if parent is self._documents:  # there are only comments
            return super().first_entries(parent, entries)
        if not parent.data.has_brackets:
            return parent.end, parent.end, self.separator_in(parent) + entries
        start, end = _EMPTY.search(self.file.text, max(parent.data.value_start - 1, 0)).span()
        if self._has_brackets(parent):
            return end - 1, end - 1, entries
        return start, parent.end, self.file.text[end : parent.end] + self.separator_in(parent) * bool(start) + entries

    def entry(self, parent: Node, source: "KeyValueYaml", new: Node, results: Results) -> str:
        aliases = [each.data.value_start for _, each in new.leaves() if each.is_reference]
        text = source.translated(new, results, [(at, at + 1, "\0") for at in aliases])
        column = source.column(new.start)
        if self._has_brackets(parent) and not new.data.is_in_brackets:
            try:
                value = yaml.compose(" " * column + text + "\n", yaml.SafeLoader)
            except yaml.YAMLError:
                return text  # it has an alias, and the check of the whole file will tell whether it fits
            return _in_brackets(value)[1:-1]
        if new.data.is_in_brackets and not self._has_brackets(parent):
            text = "- " * parent.is_list + re.sub(r"\n", "\n  ", text)
            column = 0
        return shifted(text, self._column_in(parent) - column)

    def _has_brackets(self, parent: Node) -> bool:
        """An empty pair of them gives way to a block, where that can stand."""
        return parent.data.has_brackets and bool(parent.children or parent.data.is_in_brackets)

    def _column_in(self, parent: Node) -> int:
        if first := next((each for each in parent.children or () if not each.is_derived), None):
            return self.column(first.start)
        return self.column(parent.start) + 2 if parent.step else 0


def _keep_overrides(new: Node, old: Node) -> None:
    """What the input spells out although it has a <<, the output must spell out too: the inherited text is another."""
    news = {each.step: each for each in new.children or ()}
    if old.children and step_of("<<") in news:
        old.children = [each for each in old.children if not each.is_derived]
    for each in old.children or ():
        if each.children and each.step in news:
            _keep_overrides(news[each.step], each)


def _language(root: Node) -> Language:
    return Language.of(root.data.key and root.data.key.value)


def _in_brackets(value: Any) -> str:
    """A block, on one line."""
    if isinstance(value, yaml.MappingNode):
        return "{" + ", ".join(f"{_in_brackets(key)}: {_in_brackets(each)}" for key, each in value.value) + "}"
    if isinstance(value, yaml.SequenceNode):
        return "[" + ", ".join(map(_in_brackets, value.value)) + "]"
    is_plain = not getattr(value, "style", None) and re.fullmatch(r"[\w .~+-]*", value.value)
    return value.value if is_plain else json.dumps(value.value, ensure_ascii=False)
