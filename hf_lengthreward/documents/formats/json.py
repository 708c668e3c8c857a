"""Key-value JSON, nested. Only string values change, so order, layout and the spelling of numbers all stay."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.language.plurals import CATEGORIES, source_categories

from .document import DocumentOptions, Path, Result, Stored, place_of, step_of
from .file_text import Edit, FileText
from .keyed import Node, Results
from .nested import Nested, Plural, shifted

MAX_VALUES = 1_000_000  # of any kind

_TOKEN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")(?P<key>\s*:)?|[][{}]|[\w.+-]+')
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_MESSAGES = re.compile(r"@@?[\w.-]+|\$schema")  # ARB's metadata starts with @
_PLURAL_KEY = re.compile(rf"(.+?_(ordinal_)?)({'|'.join(CATEGORIES)})")  # i18next's
_COUNT = re.compile(r"\{[-\s]*count\b")
_OF_AN_EXTENSION = {"message", "description", "placeholders"}


class _Member(NamedTuple):
    name: str | int
    key_end: int
    value_start: int


class KeyValueJson(Nested):
    suffixes, writes_mark = ("json", "arb"), False

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        try:
            json.loads(file.text, object_pairs_hook=len, parse_int=len)  # no value is kept
        except json.JSONDecodeError as error:
            raise file.damaged(error.pos, f"not valid JSON ({error.msg})") from None
        except RecursionError:
            pass  # `read_tree` names the line

    def read_tree(self) -> Node:
        stack, key, strings, values = list[Node](), None, 0, 0
        for token in _TOKEN.finditer(self.file.text):
            if token["key"]:
                key = token
                continue
            if token[0] in "]}":
                (node := stack.pop()).end = token.end()
                if node.is_optional:  # metadata is one value
                    node.children, node.is_list = None, False
                continue
            check_in()
            node, key = self._node(token, key, stack), None
            if token[0] in "[{":
                node.children, node.is_list = [], token[0] == "["
                stack.append(node)
                self.check_depth(len(stack), token.start())
            elif token["string"] and not node.is_optional:
                self.check_count(strings := strings + 1)
                node.text = json.loads(token[0])
                if _SURROGATE.search(node.text):
                    place = place_of(tuple(each.data.name for each in (*stack, node))[1:])
                    raise self.file.damaged(token.start(), f"{place} holds half of a character (a lone surrogate)")
            if (values := values + 1) > MAX_VALUES:
                raise self.file.damaged(token.start(), f"over the limit of {MAX_VALUES:,} values")
        return node

    def _node(self, token: re.Match[str], key: re.Match[str] | None, stack: list[Node]) -> Node:
        siblings = stack[-1].children if stack else None
        name = json.loads(key["string"]) if key else len(siblings or ())
        start, key_end = key.span("string") if key else (token.start(), token.start())
        node = Node(step_of(name), start, token.end(), _Member(name, key_end, token.start()))
        node.is_optional = bool(key and _NOT_MESSAGES.fullmatch(str(name)))
        if siblings is not None:
            siblings.append(node)
        return node

    def is_message(self, node: Node, path: Path) -> bool:
        if self._is_extension and path[1:] != ("message",):
            node.is_optional = True
        return node.text is not None and not node.is_optional

    @cached_property
    def _is_extension(self) -> bool:
        """A browser extension's file has objects in which only `message` is for users."""

        def with_texts(parent: Node) -> dict[str | int, Node]:
            return {c.data.name: c for c in parent.children or () if any(n.text is not None for _, n in c.leaves())}

        entries = list(map(with_texts, with_texts(self.tree).values()))
        return bool(entries) and all(
            "message" in each and each["message"].text is not None and each.keys() <= _OF_AN_EXTENSION
            for each in entries
        )

    def plurals_in(self, strings: Mapping[str, Node], parent: Node) -> Iterator[Plural]:
        """Keys such as step_one, step_two and step_other are none: English has no form for two."""
        groups: dict[str, dict[str, Node]] = {}
        for name, node in strings.items():
            if form := _PLURAL_KEY.fullmatch(name):
                groups.setdefault(form[1], {})[form[3]] = node
        for stem, group in groups.items():
            own = source_categories(self.options.languages.source, ordinal=stem.endswith("_ordinal_"))
            shows_count = any(_COUNT.search(each.text or "") for each in group.values())
            if "other" in group and (shows_count or (len(group) > 1 and group.keys() <= {"zero", *own})):
                yield Plural(stem, group, drops_forms=shows_count)  # with no count, it may be no plural after all

    def filled(self, node: Node, results: Sequence[Result]) -> list[Edit]:
        (result,), (name, key_end, start) = results, node.data
        text = result.text or node.units[0].source
        raw = result.raw if isinstance(result, Stored) else json.dumps(text, ensure_ascii=False)
        if node.is_derived:
            return [(node.start, key_end, json.dumps(name, ensure_ascii=False)), (start, node.end, raw)]
        return [] if text == node.text else [(start, node.end, raw)]

    def finishing(self, source: "KeyValueJson", edits: Sequence[Edit], in_utf8: bool) -> list[Edit]:
        target, node = self.options.languages.target, self._locale
        if node and target and (source is self or not self.language.is_like(target)):
            return [(node.data.value_start, node.end, json.dumps(target.locale))]
        return []

    @cached_property
    def _locale(self) -> Node | None:
        return next((each for each in self.tree.children or () if each.data.name == "@@locale"), None)

    @property
    def language(self) -> Language:
        return Language.of(self._locale and self.value(self._locale).strip('"'))

    def value(self, node: Node) -> str:
        return self.file.text[node.data.value_start : node.end]

    spelling = value

    def separator_in(self, parent: Node) -> str:
        return self.separator_in_brackets(parent) if parent.children else f",\n{self._indent(parent)}  "

    def first_entries(self, parent: Node, entries: str) -> Edit:
        indent = self._indent(parent)
        return parent.data.value_start + 1, parent.end - 1, f"\n{indent}  {entries}\n{indent}"

    def entry(self, parent: Node, source: "KeyValueJson", new: Node, results: Results) -> str:
        if new is source._locale and self._locale:
            return self.file.text[self._locale.start : self._locale.end]
        indent = self.separator_in(parent).partition("\n")[2]
        return shifted(source.translated(new, results), len(indent) - len(source._indent(new)))

    def renamed(self, old: Node, source: "KeyValueJson", new: Node) -> Edit:
        return old.start, old.data.key_end, json.dumps(new.data.name, ensure_ascii=False)

    def _indent(self, node: Node) -> str:
        return self.space_before(node.start).partition("\n")[2]
