"""What HTML and Markdown share. Only the runs whose text changes are written again, each on one line."""

import re
from abc import abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial

from ..markup.passage import Token
from ..markup.syntaxes import PLAIN
from .document import Format, Result, Unit
from .file_text import Edit
from .html_tags import UNQUOTED, escaped_html
from .keys import key_unit
from .runs import SPACE, Run, find_runs
from .yaml_strings import YamlString, yaml_strings

_FRONT_MATTER = re.compile(
    r"""\n*(?:---[ \t]*\n(?=(?:#.*\n|[ \t]*\n)*(?:[\w"'][^\n:]*:|---))(?P<yaml>(?:.*\n)*?)(?:---|\.\.\.)"""
    r"|\+\+\+[ \t]*\n(?:.*\n)*?\+\+\+)[ \t]*(?=\n|\Z)"
)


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
        for run in find_runs(self.tokens, self.check_depth):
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
        return self.file.mark + self.file.edited(edits)

    def _edits(self, results: Sequence[Result], others: Iterable[Edit]) -> list[Edit]:
        """`others`, and those for a result for each run. A run takes in the edits of its tags, which end before it."""
        pairs = zip(self.runs, results, strict=True)
        changed = [
            (*run.span, run, new.text) for run, new in pairs if new.text.strip() and new.text != run.passage.source
        ]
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
                parts[at] = escaped(SPACE.sub(" ", piece), parts[at - 1], parts[at + 1])
        return "".join(parts)

    def work(self) -> Iterator[Hashable]:
        """A person may have changed a link or a piece of code too."""
        return iter(self.file.text.split("\n"))

    @cached_property
    def _front(self) -> list[YamlString]:
        found = self.front_matter
        strings = yaml_strings(self, *found.span("yaml")) if found and found["yaml"] else ()
        return [each for each in strings if each.path in (("title",), ("description",)) and not each.is_key]

    def _can_hold(self, run: Run, translation: str) -> bool:
        is_same = translation == run.passage.source
        return is_same or (run.passage.accepts(translation) and self.spelled(run, translation, ()) is not None)
