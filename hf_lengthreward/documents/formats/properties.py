"""Java's .properties."""

import re
from collections.abc import Sequence
from typing import Any

import regex

from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.markup.syntaxes import JAVA, guessed_syntax

from .document import DocumentOptions, Result, Stored, library, step_of
from .file_text import Edit, FileText
from .keyed import Keyed, Node, Results
from .values import message_unit

MAX_ENTRY_LINES = 1000  # the library's time grows with their square

_TOO_LONG = regex.compile(rf"(?m)(?<!\\\n)^(?:.*+(?<=\\)\n){{{MAX_ENTRY_LINES}}}")
_GAP = r"(?:[ \t\f]|\\\n)*+"
_BEFORE_VALUE = regex.compile(rf"{_GAP}(?P<key>(?:\\\n[ \t\f]*+|\\.|[^\\ \t\f\n=:])*+){_GAP}[=:]?[ \t\f]*+")
_MESSAGE_FORMAT = re.compile(r"(?<![$#{])\{\d+ *[,}]|''")


class Properties(Keyed):
    """A node's `data` is where its value starts."""

    noun, suffixes, writes_mark = "key", ("properties",), False

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        self._library, self._is_source = library("javaproperties"), True
        if found := _TOO_LONG.search(file.text):
            raise file.damaged(found.start(), f"this entry is over the limit of {MAX_ENTRY_LINES:,} lines")

    def read_tree(self) -> Node:
        nodes, at = [], 0
        try:
            for entry in self._library.parse(self.file.text):
                if isinstance(entry, self._library.KeyValue):
                    nodes.append(self._node(entry, at))
                    self.check_count(len(nodes))
                at += len(entry.source)
        except self._library.InvalidUEscapeError as error:
            raise self.file.damaged(at, f"{error.escape} is no escape: write a backslash twice") from None
        return Node("", 0, at, children=nodes)

    def _node(self, entry: Any, at: int) -> Node:
        if re.search("[\ud800-\udfff]", entry.key + entry.value):
            raise self.file.damaged(at, "this entry holds half of a character (a lone surrogate)")
        start, end = at + _BEFORE_VALUE.match(entry.source).end(), at + len(entry.source.removesuffix("\n"))
        node = Node(step_of(entry.key), at, end, min(start, end), text=entry.value)
        if entry.value and self._is_source:
            # A program gives a message to MessageFormat only if it has values to put in.
            syntax = JAVA if _MESSAGE_FORMAT.search(entry.value) else guessed_syntax(entry.value)
            node.units = [message_unit((entry.key,), entry.value, syntax, start)]
        return node

    def filled(self, node: Node, results: Sequence[Result]) -> list[Edit]:
        (result,) = results
        if result.text in ("", node.text):
            return []
        is_bare = node.data == node.end and self.file.text[node.end - 1] not in "=: \t"  # a key alone
        return [(node.data, node.end, "=" * is_bare + self._escaped(self._spelled(result)))]

    def write(self, results: Sequence[Result]) -> str:
        return self._escaped(super().write(results))

    def as_output(self, file: FileText) -> "Properties":
        output = Properties(file, self.options)
        output._is_source = False
        return output

    def spelling(self, node: Node) -> str:
        return self.file.text[node.data : node.end]

    value = spelling

    def entry(self, parent: Node, source: "Properties", new: Node, results: Results) -> str:
        result = results[new][0] if new.units else Answer("")
        if result.text in ("", new.text):
            return self._escaped(source.file.text[new.start : new.end])
        return self._escaped(source.file.text[new.start : new.data] + self._spelled(result))

    def renamed(self, old: Node, source: "Properties", new: Node) -> Edit:
        key = _BEFORE_VALUE.match(source.file.text, new.start)["key"]
        start, end = _BEFORE_VALUE.match(self.file.text, old.start).span("key")
        return start, end, self._escaped(key)

    def _spelled(self, result: Result) -> str:
        return result.raw if isinstance(result, Stored) else self._library.join_key_value("", result.text, "", False)

    def _escaped(self, text: str) -> str:
        """Java reads \\u escapes in any encoding, and UTF-8 only where it is told to."""
        if self.file.encoding.startswith("utf-8") and not self.file.text.isascii():
            return text
        return re.sub(r"[^\0-\x7f]+", lambda found: self._library.escape(found[0]), text)
