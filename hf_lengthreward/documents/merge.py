"""The three-way merge of an update: the input, the existing output, and the record of what that was made from.

The output is edited in place, so whatever there is no reason to touch stays byte for byte. A first translation is the
merge with no output. A `Merge` is planned before the model is asked, and `finish` makes the edits.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.language.plurals import CATEGORIES

from .formats.document import Result, Stored
from .formats.file_text import Edit, FileText, in_order
from .formats.keyed import Keyed, Node, Results
from .pairing import Content, Pairs, paired_by_content, paired_entries, paired_items
from .record import UNTRANSLATED, RecordLine, SourceRecord, digest

KEPT, NEW, CHANGED, REMOVED, CONFLICT = "kept", "new", "changed", "removed", "in conflict"

_UNUSED = Stored("", "")  # for a unit that is not written
_LEAF = True, False  # a `_shape`
_NO_KEY = "?"  # no line of a record starts so
_FORM = re.compile(rf"(?<=[._\0])(?:{'|'.join(CATEGORIES)})\Z")
_INDEX = re.compile(r"\[(\d{1,6})\]")


class Conflict(NamedTuple):
    place: str
    source: str
    current: str
    proposal: str


@dataclass(slots=True)
class _Text:
    """An entry of the input that is translated, and what becomes of it."""

    key: str
    source: str  # its digest
    line: RecordLine | None  # in the old record
    state: str
    stored: list[Stored | None]  # for each unit: what the output is to keep
    old: Node | None = None
    proposal: str | None = None  # from the record, for a conflict that was listed before

    @property
    def outcome(self) -> str:
        """As the user counts it: a text that got its translation from another key is kept."""
        if self.state != CONFLICT and all(self.stored):
            return KEPT
        return NEW if self.state == KEPT else self.state


def state_of(source: str, text: str, line: RecordLine | None, record: SourceRecord, held: str | None = None) -> str:
    """Whether a translation fits its source. All are digests; `held` is the source that the output has beside it."""
    if line and line.proposal is not None and text == line.translation:
        return CONFLICT
    if held is not None:
        if held == source:  # unless a tool has put the new source there, and left the translation
            return CHANGED if line and line.source not in (source, UNTRANSLATED) and line.translation == text else KEPT
        if line and line.source == source:  # an older output was restored, or a person has edited its source
            return KEPT if text == line.translation else CONFLICT
        return CONFLICT if line and line.source == held and line.translation != text else CHANGED
    if line is None or (source, text) in record.versions:
        return KEPT
    if line.source == UNTRANSLATED:
        return NEW if text == (line.translation or source) else KEPT
    if text != line.translation and any(text == earlier for _, earlier in line.versions):
        return CONFLICT  # an older output was restored
    if line.source == source:
        return KEPT
    return CHANGED if line.translation in ("", text) else CONFLICT


class Merge:
    """`new` is a node of the input, and `old` one of the output. `key` is the entry's key, and `was` the recorded."""

    def __init__(self, source: Keyed, output: Keyed | None, record: SourceRecord, accept: bool = False) -> None:
        self.source, self.output, self._record, self._accepts = source, output, record, accept
        self.unpaired: dict[str, tuple[int, int]] = {}  # lists that are left alone: their length, and the input's
        self.conflicts: list[Conflict] = []
        self._texts: dict[Node, _Text] = {}
        self._copies: dict[Node, str] = {}  # values that the output has from the input, with their keys
        self._lines: dict[str, RecordLine] = {}  # of the new record
        self._free: dict[tuple[str, str], list[tuple[Node, str | None]]] = {}  # see `_release`
        self._doubted: set[Node] = set()
        self._removed = 0
        # What becomes of the output's nodes:
        self._contents: dict[Node, list[Node]] = {}
        self._added: set[Node] = set()  # those among the contents that are the input's
        self._partners: dict[Node, Node] = {}
        self._own_edits: dict[Node, list[Edit]] = {}  # of those that are renamed or retired
        self._counterparts: dict[Node, Node] = {}  # from the input's nodes to the output's that stay
        self._language = source.options.languages.target.tag or (record.language if output else "")
        if output:
            self._check_language(output)
            source.follow(output)
        _ = source.units  # this completes its tree
        if output is None:
            self._add(source.tree, "", "")
        elif _shape(source.tree) != _shape(output.tree) and output.tree.children != []:
            raise InputError(
                f"{output.file.name} is not built like {source.file.name}, so it cannot be updated from it"
            )
        elif source.tree.children is None:
            self._merge(source.tree, output.tree, "", "")
        else:
            self._merge_children(source.tree, output.tree, "", "")
        self._move()

    def _check_language(self, output: Keyed) -> None:
        """An output that names the source's language is a copy that nobody has renamed."""
        source, target = self.source.options.languages
        named = Language() if output.language.is_like(source or self.source.language) else output.language
        for own in filter(None, (Language.of(self._record.language), named)):
            if target and not (own.is_like(target) and (own.script == target.script or named == own)):
                reason = f"{output.file.name} is in {own.tag!r}, and the target language is {target.tag!r}"
                raise InputError(f"{reason}: give another --output, or leave out --update to replace it")

    # The plan

    def _merge(self, new: Node, old: Node, key: str, was: str) -> None:
        if old.is_derived:
            return
        self._counterparts[new] = old
        if not _has_text(new) or _shape(new) != _shape(old) or (new.children is None and old.text is None):
            self._merge_value(new, old, key, was)
        elif new.children is None:
            self._merge_text(new, old, key, was)
        else:
            self._merge_children(new, old, key, was)

    def _merge_children(self, new: Node, old: Node, key: str, was: str) -> None:
        (self._merge_list if new.is_list else self._merge_entries)(new, old, key, was)

    def _merge_value(self, new: Node, old: Node, key: str, was: str) -> None:
        """The output's own value stays. One that is still our copy follows the input."""
        assert self.output is not None
        line, source, text = self._record.lines.get(was), self._source(new), self._text(self.output, old)
        is_ours = line.translation == text if line else new.is_reference and source == text
        follows = is_ours or (old.is_reference and _has_text(new))  # which stands for a translation
        is_stale = new.source != old.source or (line and follows and line.source != source)
        is_collection = _has_text(new) and new.children is not None
        is_reshaped = _shape(old) == self._recorded_shape(was) != (_shape(new) if is_collection else _LEAF)
        if is_stale or (is_reshaped and not new.is_optional):
            self._partners[self._counterparts.pop(new)] = new
            self._add(new, key, _NO_KEY)
        elif not is_collection:
            self._lines[key] = RecordLine(source, text if is_ours else "")

    def _merge_text(self, new: Node, old: Node, key: str, was: str) -> None:
        assert self.output is not None
        line, source, stored = self._record.lines.get(was), self._source(new), self.output.stored(old, new)
        stored = [None if each and each.is_stale else each for each in stored]
        text = self._text(self.output, old)
        if not any(stored):
            state = CHANGED if old.text else NEW
        else:
            held = None if old.source is None else digest(old.source)
            state = state_of(source, text, line, self._record, held)
            if line is None and held is None and (source, text) not in self._record.versions and text in self._strays:
                state = CONFLICT  # its key was renamed in both files, and its source has changed
        proposal = line.proposal if line and state == CONFLICT and line.source == source else None
        if proposal is not None and self._accepts:
            state = KEPT
        elif new in self._doubted and state == KEPT:
            state = CONFLICT
        if state in (NEW, CHANGED):
            self._release(old, was)
        outdated = stored if state in (NEW, CHANGED) else []  # the input has these too, if it is the output itself
        stored = [None if each in outdated else each for each in _with_own(new, [] if outdated else stored)]
        self._partners[old] = new
        self._texts[new] = _Text(key, source, line, state, stored, old, proposal)

    @cached_property
    def _strays(self) -> set[str]:
        """The recorded translations whose keys the output no longer has."""
        assert self.output is not None
        keys = {key for key, _ in self.output.tree.leaves()}
        return {line.translation for key, line in self._record.lines.items() if key not in keys}

    def _merge_entries(self, new: Node, old: Node, key: str, was: str) -> None:
        """The output keeps its order. A new entry goes after the one that it follows in the input."""
        assert self.output is not None
        news, olds = new.children or [], old.children or []
        pairs = paired_entries(news, olds)
        if not self.source.holds_sources and len(pairs) < min(len(news), len(olds)):
            pairs |= self._rename(news, olds, pairs, was)
        after: dict[Node | None, list[Node]] = {None: (run := [])}
        copies = set[Node]()
        for at, child in enumerate(news):
            partner = olds[pairs[at]] if at in pairs else None
            if partner is None:
                if not (child.is_optional or child.is_dropped):
                    run.append(self._add(child, key + child.step, was + child.step))
            elif not child.is_dropped:
                self._merge(child, partner, key + child.step, was + partner.step)
                if not partner.is_derived:
                    after[partner] = run = []
            elif self.source.value(child) == self.output.value(partner):
                copies.add(partner)
        contents, first = [], after[None]
        for child in olds:
            if child in after:
                contents += [*first, child, *after[child]]
                first = []
            elif not (child.is_derived or child in copies or self._remove(child, was + child.step)):
                contents.append(child)
        self._contents[old] = contents + first

    def _rename(self, news: list[Node], olds: list[Node], pairs: Pairs, was: str) -> Pairs:
        """An entry whose sources now have another key gets that key, and so keeps its comments and its own values."""
        assert self.output is not None
        taken, lines = set(pairs.values()), self._record.lines
        sources = {
            at: tuple(sorted(self._source(each) + _form(key) for key, each in _values(new, new.step)))
            for at, new in enumerate(news)
            if at not in pairs and _has_text(new) and not (new.is_dropped or new.is_optional)
        }
        recorded = {
            at: tuple(sorted(lines[key].source + _form(key) for key in self._record.within(was + old.step)))
            for at, old in enumerate(olds)
            if at not in taken and not old.is_derived
        }
        new_places, old_places, renamed = list(sources), list(recorded), Pairs()
        for one, other in paired_by_content(list(sources.values()), list(recorded.values())).items():
            new, old = news[new_places[one]], olds[old_places[other]]
            if _shape(new) == _shape(old):
                renamed[new_places[one]] = old_places[other]
                self._own_edits[old] = [self.output.renamed(old, self.source, new)]
        return renamed

    def _merge_list(self, new: Node, old: Node, key: str, was: str) -> None:
        assert self.output is not None
        news, olds, recorded = new.children or [], old.children or [], self._recorded_items(was)
        sources: list[Content] = [tuple(sorted(self._source(each) for _, each in _values(item))) for item in news]
        texts = [tuple(sorted(self._text(self.output, each) for _, each in item.leaves())) for item in olds]
        old_sources = [tuple(sorted(line.source for line in item)) for item in recorded]
        old_texts = [tuple(sorted(line.translation for line in item)) for item in recorded]
        if (items := paired_items(sources, texts, old_sources, old_texts)) is None:
            self.unpaired[f"key {key.removeprefix('.') or '[]'}"] = len(olds), len(news)
            self._lines |= {key + each[len(was) :]: self._record.lines[each] for each in self._record.below(was)}
            return
        self._doubted.update(leaf for place in items.doubted for _, leaf in news[place].leaves())
        contents = self._contents[old] = []
        for at, item in enumerate(news):
            before = f"{was}[{items.in_record[at]}]" if at in items.in_record else _NO_KEY
            if at in items.in_output:
                self._merge(item, partner := olds[items.in_output[at]], key + item.step, before)
            contents.append(partner if at in items.in_output else self._add(item, key + item.step, before))
        contents += [olds[at] for at in items.own]
        for at, origin in items.gone.items():
            for each, leaf in olds[at].leaves(f"{was}[{origin}]"):
                self._release(leaf, each)
                self._removed += bool(leaf.text)

    def _recorded_shape(self, was: str) -> tuple[bool, bool] | None:
        if was in self._record.lines:
            return _LEAF
        return (False, below[0].startswith(f"{was}[")) if (below := self._record.below(was)) else None

    def _recorded_items(self, was: str) -> list[list[RecordLine]]:
        items: dict[int, list[RecordLine]] = {}
        for key in self._record.below(was):
            if index := _INDEX.match(key, len(was)):
                items.setdefault(int(index[1]), []).append(self._record.lines[key])
        return [items.get(at, []) for at in range(max(items, default=-1) + 1)]

    def _add(self, new: Node, key: str, was: str) -> Node:
        self._added.add(new)
        for step, node in _values(new):
            if _has_text(node):
                line, stored = self._record.lines.get(was + step), _with_own(node, [])
                self._texts[node] = _Text(key + step, self._source(node), line, NEW, stored)
            elif node.traits != (None,):  # which nothing is ever paired with, such as a table's header
                self._copies[node] = key + step
        return new

    def _remove(self, old: Node, was: str) -> bool:
        """Only what once came from the input goes. Returns whether all of it does."""
        assert self.output is not None
        if old.children and was not in self._record.lines:
            left = self._contents[old] = [
                each for each in old.children if not each.is_derived and not self._remove(each, was + each.step)
            ]
            return not left
        if was not in self._record.lines and (old.source is None or self._record.lines):
            return False
        if (edits := self.output.retired(old)) is not None:
            self._own_edits[old] = edits
        self._release(old, was)
        self._removed += old.text is not None and edits != []
        return edits is None

    def _release(self, old: Node, was: str) -> None:
        """Offer a translation to whichever entry now has its source."""
        assert self.output is not None
        line, held = self._record.lines.get(was), None if old.source is None else digest(old.source)
        source = held or (line.source if line else UNTRANSLATED)
        text = self._text(self.output, old)
        proposal = line.proposal if line and line.translation == text else None  # a conflict goes along
        if old.text and (proposal is not None or state_of(source, text, line, self._record, held) == KEPT):
            self._free.setdefault((source, _form(was)), []).append((old, proposal))

    def _move(self) -> None:
        """A text keeps its translation when its key is renamed."""
        for each in self._free.values():
            each.reverse()
        for new, text in self._texts.items():
            if not any(text.stored) and (free := self._free.get((text.source, _form(text.key)))):
                assert self.output is not None
                old, proposal = free.pop()
                stored = self.output.stored(old, new)
                if proposal is not None and not self._accepts:
                    text.state, text.old, text.proposal = CONFLICT, old, proposal
                text.stored = [each if each and each.text and not each.is_stale else None for each in stored]

    def _source(self, new: Node) -> str:
        if new.source is not None:
            return digest(new.source)
        return digest(new.units[0].whole if new.units else self.source.value(new))

    @staticmethod
    def _text(output: Keyed, old: Node) -> str:
        return digest(output.value(old) if old.text is None else old.text)

    # What the model is asked for, and what becomes of its answers

    def kept(self) -> list[Stored | None]:
        """For each unit of the input. None where a translation is needed, as it is once for a conflict."""
        copied = {leaf for node in self._copies for _, leaf in node.leaves()}
        kept: list[Stored | None] = []
        for _, node in self.source.tree.leaves():
            if (text := self._texts.get(node)) is None:
                kept += [None if node in copied else _UNUSED] * len(node.units)
            else:
                kept += [None] * len(node.units) if text.state == CONFLICT and text.proposal is None else text.stored
        return kept

    def finish(self, results: Sequence[Result]) -> tuple[bytes | None, SourceRecord | None]:
        """The new output, or None if it needs no change, and its record."""
        written, failed = dict(self.source.by_node(results)), set[Node]()
        for new, text in self._texts.items():
            if text.state == CONFLICT:
                written[new] = self._conflict(new, text, written[new])
            elif not all(each.text or each is stored for each, stored in zip(written[new], text.stored, strict=True)):
                failed.add(new)
        if self.output is None:
            whole = self.source.write(results)
            data: bytes | None = whole.encode(errors="replace")
        elif edits := self._edits(self.output.tree, self.output.tree, written):
            whole, data = self.output.saved(self.source, self.output.linked(self.source, edits, self._counterparts))
            data = None if whole == self.output.file.patched([]) else data
        else:
            return None, self._new_record(self.output, failed)
        return data, self._read_back(whole, failed)

    def _conflict(self, new: Node, text: _Text, results: Sequence[Result]) -> list[Result]:
        """Their text stays. If the model says the same, there is nothing to decide."""
        if text.proposal is None:
            text.proposal = " ".join(each.text for each in results)
        current = " ".join(each.text for each in text.stored if each)
        if current == text.proposal:
            text.state = KEPT
        else:
            source = " ".join(unit.source for unit in new.units)
            self.conflicts.append(Conflict(new.units[0].place, source, current, text.proposal))
        return [stored or result for stored, result in zip(text.stored, results, strict=True)]

    def _edits(self, old: Node, parent: Node, results: Results) -> list[Edit]:
        assert self.output is not None
        edits = list(self._own_edits.get(old, ()))
        if new := self._partners.get(old):
            if new in self._added:
                return [(old.start, old.end, self.output.entry(parent, self.source, new, results))]
            line = self._texts[new].line
            follows = line is not None and line.context == (old.context and digest(old.context))
            return edits + self.output.updated(old, self.source, new, results[new], follows)
        if old not in self._contents:
            return edits
        wanted, last = list[Node | str](), -1
        for node in self._contents[old]:
            if node in self._added:
                wanted.append(self.output.entry(old, self.source, node, results))
            elif node.start > last:
                wanted.append(node)
                edits += self._edits(node, old, results)
                last = node.start
            else:  # it moves, with all that it has
                wanted.append(self.output.file.part(node.start, node.end, in_order(self._edits(node, old, results))))
        return edits + self.output.arranged(old, wanted)

    def _read_back(self, whole: str, failed: set[Node]) -> SourceRecord | None:
        """The record is made from what a later run will read. An update that would damage the output stops here."""
        name = (self.output or self.source).file.name
        if self.output is None and not self.source.keeps_record:
            return None
        try:
            return self._new_record(self.source.as_output(FileText.of(whole, name)), failed)
        except InputError as error:
            if self.output is None:  # it may be over a limit that its input was within
                return SourceRecord(self._language)
            raise InputError(
                f"{name} is left as it is, since the update would damage it. It would have: {error}"
            ) from None

    def _new_record(self, output: Keyed, failed: set[Node]) -> SourceRecord | None:
        nodes, lines = dict(_nodes(output.tree, "")), self._lines
        if not self.source.keeps_record:
            return None
        for new, key in self._copies.items():
            if key in nodes:
                lines[key] = RecordLine(self._source(new), self._text(output, nodes[key]))
        for new, text in self._texts.items():
            node = nodes.get(text.key)
            had = text.old.text if text.old and text.state in (KEPT, CONFLICT) else None
            # A YAML block that ended the file gains a line break when an entry follows it.
            if new.source is None and (node is None or (had and node.text not in (had, f"{had}\n"))):
                raise InputError(f"another text for {new.units[0].place}")
            if node:
                source, proposal = UNTRANSLATED if new in failed else text.source, text.proposal
                line = RecordLine(source, self._text(output, node), new.context and digest(new.context))
                lines[text.key] = line._replace(proposal=proposal if text.state == CONFLICT else None).after(text.line)
        return SourceRecord(self._language, lines)

    def summary(self) -> str:
        """The forms of a plural count as one where they share a place."""
        states: dict[str, str] = {}
        for new, text in self._texts.items():
            if states.get(place := new.units[0].place, KEPT) == KEPT:
                states[place] = text.outcome
        counts = Counter(states.values()) + Counter({REMOVED: self._removed})
        shown = KEPT, NEW, CHANGED, REMOVED, *[CONFLICT] * bool(self.conflicts)
        return ", ".join(f"{counts[each]:,} {each}" for each in shown)


def _shape(node: Node) -> tuple[bool, bool]:
    """Whether it is a single value, and whether it is a list."""
    return node.children is None, node.is_list


def _has_text(new: Node) -> bool:
    """If not, it is one value. So is a list of values, whose order is its meaning. A mapping never is."""
    if new.children is None:
        return not all(unit.is_value for unit in new.units)
    return not new.is_list or any(not unit.is_value for _, leaf in new.leaves() for unit in leaf.units)


def _values(new: Node, key: str = "") -> Iterator[tuple[str, Node]]:
    """The texts and the values in a node of the input, with what they add to its key."""
    if new.children is None or not _has_text(new):
        yield key, new
        return
    for child in new.children:
        if not child.is_dropped:
            yield from _values(child, key + child.step)


def _nodes(node: Node, key: str) -> Iterator[tuple[str, Node]]:
    """Texts come last, so that one wins over a collection that has the same key."""
    yield key, node
    for child in sorted(node.children or (), key=lambda each: each.children is None):
        if not child.is_derived:
            yield from _nodes(child, key + child.step)


def _with_own(new: Node, stored: list[Stored | None]) -> list[Stored | None]:
    """The input may have translations too. The output's win, unless only the input's have been approved."""
    own = [None if unit.translation and unit.translation.is_stale else unit.translation for unit in new.units]
    return [max(filter(None, pair), key=lambda each: each.is_final, default=None) for pair in zip_longest(stored, own)]


def _form(key: str) -> str:
    """Several forms of a plural may have one source."""
    return found[0] if (found := _FORM.search(key[-7:])) else ""
