"""YAML. Only string values change, each in its own style where that can hold the translation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from ..language import Language
from ..language.plurals import source_categories
from ..markup.plurals import plural_sources
from ..markup.syntaxes import ANY_MESSAGE
from .document import DocumentOptions, Format, Result, Stored, Unit
from .file_text import FileText
from .keys import key_unit, with_unique_keys
from .yaml_strings import YamlString, yaml_strings

_LOCALE = re.compile(r"[a-z]{2,3}(?:[-_]\w{2,4}){0,2}")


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
