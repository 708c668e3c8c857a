"""`Keyed`: a format whose entries have keys. It reads into a tree of `Node`s, and offers the edits that a merge needs.

A first translation makes those edits in the source's own text. An update makes them in the existing output.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, TypeVar

from hf_lengthreward.text.language.language import NEUTRAL, Language
from hf_lengthreward.text.markup.rewrite import Answer

from .document import Format, Result, Stored, Unit
from .file_text import Edit, FileText, in_order

Same = TypeVar("Same", bound="Keyed")

_AFTER_ENTRY = re.compile(r"\s*,?\s*")


@dataclass(eq=False, slots=True)
class Node:
    """An entry of a file: a text, another value, or a collection of entries."""

    step: str  # what it adds to its parent's key: ".menu", "[2]"
    start: int  # in the file's text
    end: int
    data: Any = None  # the format's own
    _: KW_ONLY
    children: "list[Node] | None" = None
    is_list: bool = False  # its children are known only by their order
    text: str | None = None  # of a string; in a format that holds sources, the translation
    source: str | None = None  # in a format that holds sources
    context: str = ""  # in such a format, what else the entry has from the input
    traits: tuple[Hashable, ...] = ()  # what it is recognised by, the surest first; by default, its step
    units: Sequence[Unit] = ()
    is_derived: bool = False  # the file does not spell it out: a further plural form, or an inherited entry
    is_dropped: bool = False  # a translation has no place for it
    is_optional: bool = False  # an output that lacks it is whole
    is_reference: bool = False  # it names another entry, so an equal one in an output is no choice of a translator

    def leaves(self, key: str = "") -> Iterator[tuple[str, "Node"]]:
        """Each with its key, if this node has `key`."""
        if self.children is None:
            yield key, self
        for child in self.children or ():
            if not child.is_dropped:
                yield from child.leaves(key + child.step)


Results = Mapping[Node, Sequence[Result]]  # for each unit of a node


class Keyed(Format):
    has_keys = True
    keeps_record: ClassVar[bool] = True  # of sources, beside its output
    writes_mark: ClassVar[bool] = True  # its readers take a byte-order mark
    separator: ClassVar[str] = "\n"

    @abstractmethod
    def read_tree(self) -> Node:
        """Units may be left for `find_units` to add, since an output's are not asked for."""

    def filled(self, node: Node, results: Sequence[Result]) -> list[Edit]:
        """Put translations into an entry of this file. A format with its own `write` and `entry` needs none."""
        raise NotImplementedError

    @cached_property
    def tree(self) -> Node:
        return _with_unique_steps(self.read_tree())

    def find_units(self) -> Iterator[Unit]:
        return (unit for _, node in self.tree.leaves() for unit in node.units)

    def by_node(self, results: Sequence[Result]) -> Results:
        remaining = iter(results)
        return {node: list(islice(remaining, len(node.units))) for _, node in self.tree.leaves() if node.units}

    def write(self, results: Sequence[Result]) -> str:
        edits = self._translated(self.tree, self.by_node(results))
        return self.file.mark * self.writes_mark + self.file.edited([*self.finishing(self, edits, True), *edits])

    def translated(self, node: Node, results: Results, further: Sequence[Edit] = ()) -> str:
        return self.file.part(node.start, node.end, in_order([*self._translated(node, results), *further]))

    def _translated(self, node: Node, results: Results) -> list[Edit]:
        if node.children is None:
            return self.filled(node, results[node]) if node.units else []
        children = [child for child in node.children if not child.is_dropped]
        edits = [edit for child in children if not child.is_derived for edit in self._translated(child, results)]
        return edits + self.arranged(node, [self.translated(c, results) if c.is_derived else c for c in children])

    def finishing(self: Same, source: Same, edits: Sequence[Edit], in_utf8: bool) -> list[Edit]:
        """What the file's head needs once it has these edits, such as the target's language."""
        return []

    def arranged(self, parent: Node, wanted: Sequence[Node | str]) -> list[Edit]:
        """Leave `parent` with just these entries: its own, in their order, and new ones. Comments between them stay."""
        present = [child for child in parent.children or () if not child.is_derived]
        if list(wanted) == present:
            return []
        separator, text = self.separator_in(parent), self.file.text
        after: dict[Node | None, list[str]] = {None: (run := [])}
        for entry in wanted:
            if isinstance(entry, str):
                run.append(entry)
            else:
                after[entry] = run = []
        if not present:
            return [self.first_entries(parent, separator.join(after[None]))]
        first = next((at for at, child in enumerate(present) if child in after), len(present) - 1)
        edits = [(each.start, _AFTER_ENTRY.match(text, each.end).end(), "") for each in present[:first]]  # type: ignore[union-attr]
        if (head := present[first]) in after:
            edits.append((head.start, head.start, "".join(each + separator for each in after[None])))
        else:
            edits.append((head.start, head.end, separator.join(after[None])))
        for before, child in zip([head, *present[first:]], present[first:], strict=False):
            if after.get(child):
                edits.append((child.end, child.end, "".join(separator + each for each in after[child])))
            elif child not in after and child is not head:
                edits.append((child.start - _own_part(text[before.end : child.start], separator), child.end, ""))
        return edits

    def separator_in(self, parent: Node) -> str:
        return self.separator

    def first_entries(self, parent: Node, entries: str) -> Edit:
        """Fill a collection that has none."""
        end = len(self.file.text.rstrip())
        return end, end, self.separator + entries

    def space_before(self, offset: int) -> str:
        """The line break and the indentation."""
        above = self.file.text[max(offset - 200, 0) : offset]
        return above[max(len(above.rstrip()), above.rfind("\n")) :]

    # The rest is for updates. `source` is the input, `new` is one of its nodes, and `old` is a node of this output.

    def as_output(self: Same, file: FileText) -> Same:
        """Read a file that was written from this one, or from an earlier version of it."""
        return type(self)(file, self.options)

    def follow(self: Same, output: Same) -> None:
        """Called before `units`, for a format in which the output decides what they are."""

    @property
    def language(self) -> Language:
        """The one that the file names as its own."""
        return NEUTRAL

    def value(self, node: Node) -> str:
        """How an entry that is not translated is told from another."""
        return self.file.text[node.start : node.end]

    def stored(self, old: Node, new: Node) -> list[Stored | None]:
        """What an entry that has a text has for each unit of `new`."""
        return [Stored(old.text, self.spelling(old)) if old.text else None]

    def spelling(self, node: Node) -> str:
        return ""

    def updated(self: Same, old: Node, source: Same, new: Node, results: Sequence[Result], follows: bool) -> list[Edit]:
        """Give an entry its results. With `follows`, nobody has changed its `context`, so that may be replaced."""
        (result,) = results
        text = result.text or new.units[0].source
        return [] if text == old.text else self.filled(old, [result if result.text else Answer(text)])

    def entry(self: Same, parent: Node, source: Same, new: Node, results: Results) -> str:
        """The translation of `new`, as an entry of `parent`."""
        return source.translated(new, results)

    def renamed(self: Same, old: Node, source: Same, new: Node) -> Edit:
        """Give an entry the key of `new`. A format that holds sources does that in `updated`."""
        raise NotImplementedError

    def linked(self: Same, source: Same, edits: list[Edit], counterparts: Mapping[Node, Node]) -> list[Edit]:
        """`edits`, with what the references in them need. `counterparts` leads from the input's nodes to these."""
        return edits

    def retired(self, old: Node) -> list[Edit] | None:
        """Edits in place of a removal, if the format keeps what the input no longer has."""
        return None

    def saved(self: Same, source: Same, edits: list[Edit]) -> tuple[str, bytes]:
        """The new text, and its bytes. The file keeps its encoding, if that can hold the text."""
        text = self.file.patched([*self.finishing(source, edits, self.file.encoding.startswith("utf-8")), *edits])
        try:
            return text, text.encode(self.file.encoding)
        except UnicodeEncodeError:
            text = self.file.mark * self.writes_mark + self.file.patched([*self.finishing(source, edits, True), *edits])
            return text, text.encode(errors="replace")


def _with_unique_steps(parent: Node) -> Node:
    """Number the repeats of a key, which most formats allow."""
    seen = Counter[tuple[str, bool]]()
    for child in parent.children or ():
        seen[name := (child.step, child.children is None)] += 1
        if seen[name] > 1:
            child.step += f"#{seen[name]}"
        if child.children:
            _with_unique_steps(child)
    return parent


def _own_part(gap: str, separator: str) -> int:
    """How much of the gap before an entry goes when the entry does."""
    if gap.endswith(separator):
        return len(separator)
    return len(gap) if gap.strip() == "," else len(gap) - len(gap.rstrip(" \t").removesuffix("\n"))
