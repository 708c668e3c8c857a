"""YAML. Only string values change, each in its own style where that can hold the translation."""

import re
from collections.abc import Iterator, Sequence

from ..language import Language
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
        source = options.languages.source
        self._is_under_locale = len(self._roots) == 1 and bool(source) and self._locale().code == source.code

    def find_units(self) -> Iterator[Unit]:
        return with_unique_keys(
            key_unit(each.path[self._is_under_locale :], each.value, ANY_MESSAGE, each.start, each.raw)
            for each in self._strings
        )

    def write(self, results: Sequence[Result]) -> str:
        edits, target = [], self.options.languages.target
        if self._is_under_locale and target:
            edits.append(self._roots[0].edit(target.tag))
        for string, result in zip(self._strings, results, strict=True):
            if isinstance(result, Stored):
                edits.append(string.edit(result.text, result.raw))
            elif result.text not in ("", string.value):
                edits.append(string.edit(result.text))
        return self.file.mark + self.file.edited(edits)

    def as_output(self, file: FileText) -> "KeyValueYaml":
        output = KeyValueYaml(file, self.options)
        output._is_under_locale = self._is_under_locale and len(output._roots) == 1 and bool(output._locale())
        return output

    def _locale(self) -> Language:
        return Language.of(self._roots[0].value if _LOCALE.fullmatch(self._roots[0].value) else None)
