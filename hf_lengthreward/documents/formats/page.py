"""What HTML and Markdown share. A page is read into runs: each is the text of one block, with its inline markup.

Only the runs whose text changes are written again, each on one line.
"""

import re
from abc import abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, pairwise

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.text.markup.passage import LINK, Passage, Role, Token, pairs_in
from hf_lengthreward.text.markup.syntaxes import PLAIN

from .anchors import anchor_edits, inner_links
from .cues import joined
from .document import Format, Result, Unit, key_unit
from .file_text import Edit, FileText
from .html_tags import UNQUOTED, Tag, escaped_html
from .yaml import YamlString, yaml_strings

_SPACE = re.compile(r"[ \t\n\r\f]+")
_IN_ATTRIBUTE = ('"', "'", UNQUOTED)
_VALUE = re.compile(r"(?i)(?:.*[:\[])?(?:ng-?)?value\]?")  # also as a framework binds it: :value, [ngValue]
_NO_TAG = Tag(Role.TEXT, 0, 0)
_STYLES = re.compile(r"[biusq]|em|strong|span|font|small|big|mark|ins|del|abbr|cite|dfn|su[bp]|Emphasis|Strong")
_FRONT_MATTER = re.compile(
    r"""\n*(?:---[ \t]*\n(?=(?:#.*\n|[ \t]*\n)*(?:[\w"'][^\n:]*:|---))(?P<yaml>(?:.*\n)*?)(?:---|\.\.\.)"""
    r"|\+\+\+[ \t]*\n(?:.*\n)*?\+\+\+)[ \t]*(?=\n|\Z)"
)


@dataclass(frozen=True)
class Run:
    tokens: Sequence[Token]
    passage: Passage  # without the markup around all of the text
    how: str  # how its text must be escaped: as Markdown, between tags, or in an attribute with these quotes

    @property
    def span(self) -> tuple[int, int]:
        return self.tokens[0].start, self.tokens[-1].end


def _find_runs(tokens: Sequence[Token], check_depth: Callable[[int, int], None]) -> Iterator[Run]:
    """The runs that have words. Those in a tag's attributes come before the one that has the tag."""
    ends, block = pairs_in(tokens), list[Token]()
    edges = [*(at for at, token in enumerate(tokens) if isinstance(token, Tag) and token.is_block), len(tokens)]
    scopes = [(len(tokens), Role.TEXT)]  # where each open element ends, and what its text is
    for at, token in enumerate(tokens):
        check_in()
        while scopes[-1][0] <= at:
            scopes.pop()
        around, tag = scopes[-1][1], token if isinstance(token, Tag) else _NO_TAG
        if tag.is_block and around is not Role.ASIDE:
            yield from _run(block)
            block = []
        elif token.role is Role.TEXT and not token.is_blank and around is not Role.TEXT:
            block.append(Token(around, token.start, token.end))
        else:
            block.append(token)
        for text in tag.texts if (around is Role.TEXT if tag.translates is None else tag.translates) else ():
            yield from _find_runs(text, check_depth)
        if at in ends or (token.role is Role.OPENS and tag.content):  # one with no end tag ends with its block
            scopes.append((ends.get(at) or min(edges[bisect_right(edges, at)], scopes[-1][0]), tag.content or around))
            check_depth(len(scopes) - 1, token.start)
    yield from _run(block)


def _run(block: Sequence[Token]) -> Iterator[Run]:
    if any(_has(str.isalpha, token) for token in block):
        tokens = _with_items_apart(_trimmed(_with_wordless_pairs_as_one(block)))
        if first := next((token for token in tokens if _has(str.isalpha, token)), None):
            yield Run(block, Passage(list(_merged(tokens))), first.name)


def _has(kind: Callable[[str], bool], token: Token) -> bool:
    return token.role is Role.TEXT and any(map(kind, token.text))


def _with_wordless_pairs_as_one(tokens: Sequence[Token]) -> list[Token]:
    """Make one token of a pair of tags with no words in it, and of an index such as a footnote's number."""
    ends, done, at = pairs_in(tokens), [], 0
    while at < len(tokens):
        inner = tokens[at : ends.get(at, at) + 1]
        is_index = inner[0].name in ("sup", "sub") and " " not in "".join(token.text for token in inner)
        if at in ends and (is_index or not any(_has(str.isalnum, token) for token in inner)):
            role = Role.WORD if any(token.role is Role.WORD for token in inner) else Role.ASIDE
            name = LINK * any(token.name == LINK for token in inner)
            done.append(Token(role, inner[0].start, inner[-1].end, name=name))
            at = ends[at]
        else:
            done.append(tokens[at])
        at += 1
    return done


def _trimmed(tokens: Sequence[Token]) -> Sequence[Token]:
    ends, first, last = pairs_in(tokens), 0, len(tokens) - 1
    paired = {*ends, *ends.values()}

    def is_outside(at: int) -> bool:
        return tokens[at].is_blank or (tokens[at].role not in (Role.TEXT, Role.WORD) and at not in paired)

    while first < last:
        if ends.get(first) == last:
            first, last = first + 1, last - 1
        elif is_outside(first):
            first += 1
        elif is_outside(last):
            last -= 1
        else:
            break
    return tokens[first : last + 1]


def _with_items_apart(tokens: Sequence[Token]) -> Sequence[Token]:
    """A row of links with no word between them is a menu, and no sentence."""
    ends, items, at = pairs_in(tokens), [], 0
    while at < len(tokens):
        if _has(str.isalpha, tokens[at]):
            return tokens
        items += [at] * (at in ends)
        at = ends.get(at, at) + 1
    if 2 * sum(bool(_STYLES.fullmatch(tokens[at].name)) for at in items) >= len(items) or len(items) < 2:
        return tokens
    edges = {*items, *map(ends.get, items)}
    return [replace(token, role=Role.BREAK) if at in edges else token for at, token in enumerate(tokens)]


def _merged(tokens: Sequence[Token]) -> Iterator[Token]:
    """Lines are joined, and a break takes in the white space around it."""
    with_breaks: list[Token] = []
    for is_gap, group in groupby(tokens, lambda token: token.is_blank or token.role is Role.BREAK):
        own = list(group)
        is_break = is_gap and not all(token.is_blank for token in own)
        with_breaks += [Token(Role.BREAK, own[0].start, own[-1].end)] if is_break else own
    for is_text, group in groupby(with_breaks, lambda token: token.role is Role.TEXT):
        own = list(group)
        if is_text:
            lines = _SPACE.sub(lambda space: "\n" if "\n" in space[0] else " ", "".join(token.text for token in own))
            own = [replace(own[0], end=own[-1].end, text=joined(lines.split("\n")))]
        yield from own


def _ends_option(tag: Tag) -> bool:
    """Within a paragraph of Markdown, these tags are no blocks."""
    return tag.is_block or tag.name in ("option", "optgroup", "select", "datalist")


class Page(Format):
    noun = "text"

    @abstractmethod
    def find_tokens(self, text: str) -> Iterable[Token]:
        """`text` is the file's, with blank lines in place of its front matter."""

    def own_edits(self, results: Sequence[Result]) -> Iterable[Edit]:
        """What changes beside the texts."""
        return ()

    @cached_property
    def front_matter(self) -> re.Match[str] | None:
        """What a site's generator is told about the page."""
        return _FRONT_MATTER.match(self.file.text)

    @cached_property
    def tokens(self) -> list[Token]:
        size = self.front_matter.end() if self.front_matter else 0
        return list(self.find_tokens("\n" * size + self.file.text[size:]))

    @cached_property
    def runs(self) -> list[Run]:
        runs = []
        for run in _find_runs(self.tokens, self.check_depth):
            runs.append(run)
            self.check_count(len(runs))
        return runs

    def find_units(self) -> Iterator[Unit]:
        yield from (key_unit(each.path, each.value, PLAIN, each.start, each.raw) for each in self._front)
        seen = Counter[int]()
        for run in self.runs:
            start = run.passage.tokens[0].start
            seen[line := self.file.line_of(start)] += 1
            place = f"line {line}" + f" (text {seen[line]})" * (seen[line] > 1)
            yield Unit(place, run.passage.source, offset=start, can_hold=partial(self._can_hold, run))

    def write(self, results: Sequence[Result]) -> str:
        pairs = zip(self._front, results, strict=False)
        front = [string.edit(new.text) for string, new in pairs if new.text not in ("", string.value)]
        edits = self._edits(results[len(self._front) :], [*front, *self.own_edits(results)])
        return self.file.mark + self._with_anchors(self.file.edited(edits))

    def _with_anchors(self, output: str) -> str:
        if not any(inner_links(self.tokens, self.file)):
            return output
        new = type(self)(FileText.of(output, self.file.name), self.options)
        return new.file.edited(anchor_edits(self.tokens, self.file, new.tokens, new.file))

    def _option_values(self, changed: Sequence[tuple[int, int]]) -> Iterator[Edit]:
        """A form sends the text of an `<option>` that has no value. One whose text changes gets that as its value."""
        tags = [at for at, token in enumerate(self.tokens) if isinstance(token, Tag) and _ends_option(token)]
        for first, last in pairwise([*tags, len(self.tokens)]):
            tag, inner = self.tokens[first], self.tokens[first + 1 : last]
            assert isinstance(tag, Tag)
            if tag.name != "option" or not inner or self.file.text.startswith("</", tag.start):
                continue
            run = bisect_right(changed, tag.end, key=lambda span: span[1])
            has_value = any(_VALUE.fullmatch(name) for name in tag.attributes)
            if not has_value and run < len(changed) and changed[run][0] < inner[-1].end:
                value = _SPACE.sub(" ", "".join(map(self._in_value, inner))).strip(" ")
                yield tag.end - 1, tag.end - 1, f' value="{value}"'

    def _in_value(self, token: Token) -> str:
        if token.role is Role.TEXT:
            return escaped_html(token.text, '"')
        is_template = not isinstance(token, Tag) and token.role in (Role.WORD, Role.BREAK)
        return self.file.text[token.start : token.end] * is_template

    def _edits(self, results: Sequence[Result], others: Iterable[Edit]) -> list[Edit]:
        """The edits for the runs' results, with `others`. An edit that lies inside a run becomes part of that run's."""
        pairs = zip(self.runs, results, strict=True)
        changed = [
            (*run.span, run, new.text) for run, new in pairs if new.text.strip() and new.text != run.passage.source
        ]
        others = [*others, *self._option_values([each[:2] for each in changed if each[2].how[-1] not in _IN_ATTRIBUTE])]
        edits: list[Edit] = []
        for start, end, run, text in sorted([*((a, b, None, c) for a, b, c in others), *changed], key=lambda e: e[1]):
            first = bisect_right(edits, start, key=lambda edit: edit[1])
            if spelled := self.spelled(run, text, edits[first:]) if run else text:
                edits[first:] = [(start, end, spelled)]
        return edits

    def spelled(self, run: Run, translation: str, edits: Sequence[Edit]) -> str | None:
        """What takes the run's place, with `edits` in its markup. None if there is no way to write it."""
        quote = '"' * (run.how == UNQUOTED)
        return quote + self.filled(run, translation, edits, lambda text, *_: escaped_html(text, run.how)) + quote

    def filled(self, run: Run, translation: str, edits: Sequence[Edit], escaped: Callable[[str, str, str], str]) -> str:
        """`escaped` gets each text, and the markup before and after it."""
        inner, pieces = run.passage.tokens, run.passage.pieces(translation)
        parts = [
            self.file.part(run.span[0], inner[0].start, edits),
            *(each if isinstance(each, str) else self.file.part(each.start, each.end, edits) for each in pieces),
            self.file.part(inner[-1].end, run.span[1], edits),
        ]
        for at, piece in enumerate(pieces, 1):
            if isinstance(piece, str):
                parts[at] = escaped(_SPACE.sub(" ", piece), parts[at - 1], parts[at + 1])
        return "".join(parts)

    @cached_property
    def _front(self) -> list[YamlString]:
        found = self.front_matter
        strings = yaml_strings(self, *found.span("yaml")) if found and found["yaml"] else ()
        return [each for each in strings if each.path in (("title",), ("description",)) and not each.is_key]

    def _can_hold(self, run: Run, translation: str) -> bool:
        is_same = translation == run.passage.source
        return is_same or (run.passage.accepts(translation) and self.spelled(run, translation, ()) is not None)
