"""What JSON and YAML share: strings at any depth, some of which are the forms of a plural."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.text.markup.plurals import plural_sources
from hf_lengthreward.text.markup.syntaxes import ANY_MESSAGE

from .document import Path, Unit, step_of
from .keyed import Keyed, Node
from .values import message_unit


class Plural(NamedTuple):
    stem: str  # a form's key is this and its category
    forms: Mapping[str, Node]
    drops_forms: bool = False  # those that the target language lacks
    falls_back: bool = False  # a form that is missing is served by `other`


class Nested(Keyed):
    """A node's `data` has its `name`, which is its key or its index."""

    noun = "key"

    @abstractmethod
    def plurals_in(self, strings: Mapping[str, Node], parent: Node) -> Iterator[Plural]:
        """`strings` has those children of a mapping that are texts, by their keys."""

    def is_message(self, node: Node, path: Path) -> bool:
        return node.text is not None

    def find_units(self) -> Iterator[Unit]:
        self._add_units(self.tree, ())
        return super().find_units()

    def column(self, offset: int) -> int:
        return offset - self.file.line_starts[self.file.line_of(offset) - 1]

    def separator_in_brackets(self, parent: Node) -> str:
        assert parent.children
        space = self.space_before(parent.children[-1].start)
        return "," + (space if len(parent.children) > 1 else space or " ")

    def _add_units(self, node: Node, path: Path) -> None:
        check_in()
        if node.children is None:
            if self.is_message(node, path):
                node.units = [message_unit(path, node.text or "", ANY_MESSAGE, node.start)]
            return
        for child in node.children:
            self._add_units(child, (*path, child.data.name) if child.step else path)
        strings = {} if node.is_list else {child.data.name: child for child in node.children if child.units}
        before = {each.forms["other"]: self._derived_forms(each, path) for each in self.plurals_in(strings, node)}
        if before:
            node.children = [each for child in node.children for each in (*before.get(child, ()), child)]

    def _derived_forms(self, plural: Plural, path: Path) -> list[Node]:
        """Give each form its unit, and return those that the source lacks. `zero` serves 0 in every language."""
        sources = {category: each.text or "" for category, each in plural.forms.items() if category != "zero"}
        forms = plural_sources(sources, ANY_MESSAGE, self.options.languages, ordinal=plural.stem.endswith("_ordinal_"))
        for category in sources.keys() - forms.keys() if forms else ():
            plural.forms[category].is_dropped = plural.drops_forms
            plural.forms[category].is_optional = plural.falls_back
        derived, other = [], plural.forms["other"]
        for category, (source, numbers) in forms.items():
            name = plural.stem + category
            if (node := plural.forms.get(category)) is None:
                node = replace(other, step=step_of(name), data=other.data._replace(name=name), is_derived=True)
                node.is_optional = plural.falls_back and is_for_millions(numbers)
                derived.append(node)
            elif category == "zero":
                continue
            unit = message_unit((*path, name), sources[source], ANY_MESSAGE, node.start)
            node.units = [replace(unit, numbers=numbers, context=f"\0{name}", is_derived=node.is_derived)]
        return derived


def is_for_millions(numbers: tuple[str, ...]) -> bool:
    """As French's `many` is. Most translators leave it out, and their `other` serves better than a model's text."""
    return numbers == ("1000000",)


def shifted(text: str, columns: int) -> str:
    """With its lines after the first moved to the right, or to the left."""
    return (
        re.sub(r"\n(?=.)", "\n" + " " * columns, text)
        if columns >= 0
        else re.sub(rf"\n[ \t]{{0,{-columns}}}", "\n", text)
    )
