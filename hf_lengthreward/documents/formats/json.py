"""Key-value JSON, nested. Only string values change, so order, layout and the spelling of numbers all stay."""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from hf_lengthreward.text.language.plurals import CATEGORIES, source_categories
from hf_lengthreward.text.markup.plurals import plural_sources
from hf_lengthreward.text.markup.syntaxes import ANY_MESSAGE

from .document import MAX_UNITS, DocumentOptions, Format, Path, Result, Stored, Unit, key_unit, with_unique_keys
from .file_text import Edit, FileText

_TOKEN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")(?P<key>\s*:)?|[][{},]|(?P<scalar>[\w.+-]+)')
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_MESSAGES = re.compile(r"@@?[\w.-]+|\$schema")  # ARB's metadata starts with @
_PLURAL_KEY = re.compile(rf"(.+?_(ordinal_)?)({'|'.join(CATEGORIES)})")  # i18next's
_COUNT = re.compile(r"\{[-\s]*count\b")
_OF_AN_EXTENSION = (("message",), ("description",), ("placeholders",))


@dataclass(frozen=True)
class _String:
    path: Path
    value: str
    span: tuple[int, int]
    key_span: tuple[int, int]


class KeyValueJson(Format):
    noun, suffixes, has_keys = "key", ("json", "arb"), True

    def __init__(self, file: FileText, options: DocumentOptions) -> None:
        super().__init__(file, options)
        try:
            json.loads(file.text, object_pairs_hook=len, parse_int=len)  # no value is kept
        except json.JSONDecodeError as error:
            raise file.damaged(error.pos, f"not valid JSON ({error.msg})") from None
        except RecursionError:
            pass  # `_read_strings` names the line
        self._scalars: list[tuple[Path, str]] = []  # numbers, true, false and null
        self._strings = list(self._read_strings())
        self._homes: list[_String] = []  # for each unit: its string, or the one before which a new form goes
        self._unused: list[_String] = []  # plural forms that the target language lacks

    def find_units(self) -> Iterator[Unit]:
        return with_unique_keys(self._found_units())

    def _found_units(self) -> Iterator[Unit]:
        messages = self._messages()
        groups: dict[Path, dict[str, _String]] = {}
        for string in messages:
            if form := string.path and _PLURAL_KEY.fullmatch(str(string.path[-1])):
                groups.setdefault((*string.path[:-1], form[1]), {})[form[3]] = string
        plurals = {each.span: (stem, group) for stem, group in groups.items() for each in group.values()}
        for string in messages:
            stem, group = plurals.get(string.span, ((), {}))
            for unit in self._forms(string, stem, group) if self._is_plural(stem, group) else [self._unit(string)]:
                self._homes.append(string)
                yield unit

    def write(self, results: Sequence[Result]) -> str:
        edits: list[Edit] = [*map(self._removed, self._unused), *self._locale()]
        for unit, string, result in zip(self.units, self._homes, results, strict=True):
            text = result.text or unit.source
            raw = result.raw if isinstance(result, Stored) else json.dumps(text, ensure_ascii=False)
            if unit.is_derived:
                edits.append(self._inserted(string, unit.context.lstrip("\0"), raw))
            elif isinstance(result, Stored) or text != string.value:
                edits.append((*string.span, raw))
        return self.file.edited(edits)

    def as_output(self, file: FileText) -> "KeyValueJson":
        """With no language, each string is a unit as it stands."""
        return KeyValueJson(file, DocumentOptions())

    def work(self) -> Iterator[Hashable]:
        """A person may also have set a number or a switch for the language, such as the first day of the week."""
        yield from super().work()
        yield from (scalar for scalar in self._scalars if scalar[1] != "null")

    def _unit(self, string: _String) -> Unit:
        return key_unit(string.path, string.value, ANY_MESSAGE, string.span[0], self.file.text[slice(*string.span)])

    def _messages(self) -> list[_String]:
        """A browser extension's file has objects in which only `message` is for users."""
        strings = [each for each in self._strings if not any(_NOT_MESSAGES.fullmatch(str(key)) for key in each.path)]
        names = {each.path[0] for each in strings if each.path}
        messages = [each for each in strings if each.path[1:] == ("message",)]
        is_extension = len(messages) == len(names) and all(each.path[1:2] in _OF_AN_EXTENSION for each in strings)
        return messages if messages and is_extension else strings

    def _is_plural(self, stem: Path, group: dict[str, _String]) -> bool:
        """Keys such as step_one, step_two and step_other are none: English has no form for two."""
        if "other" not in group:
            return False
        own = source_categories(self.options.languages.source, ordinal=str(stem[-1]).endswith("_ordinal_"))
        return _shows_count(group) or (len(group) > 1 and group.keys() <= {"zero", *own})

    def _forms(self, string: _String, stem: Path, group: dict[str, _String]) -> Iterator[Unit]:
        """The target's form that has this key. Those that the source lacks come before `other`."""
        own, ordinal = str(string.path[-1]).removeprefix(str(stem[-1])), str(stem[-1]).endswith("_ordinal_")
        sources = {category: each.value for category, each in group.items() if category != "zero"}
        forms = plural_sources(sources, ANY_MESSAGE, self.options.languages, ordinal=ordinal)
        if own == "zero" or not forms:  # i18next takes this one for 0 in every language
            yield self._unit(string)
        elif own not in forms and _shows_count(group):
            self._unused.append(string)
        elif own not in forms:  # it may be no plural after all
            yield self._unit(string)
        for category, (source, numbers) in forms.items():
            if category == own != "zero" or (own == "other" and category not in group):
                unit = self._unit(replace(string, path=(*stem[:-1], f"{stem[-1]}{category}")))
                context = f"\0{stem[-1]}{category}"
                yield replace(
                    unit, source=sources[source], numbers=numbers, context=context, is_derived=category != own
                )

    def _inserted(self, before: _String, key: str, raw: str) -> Edit:
        start, text = before.key_span[0], self.file.text
        space = (above := text[max(start - 200, 0) : start])[len(above.rstrip()) :]
        colon = text[before.key_span[1] : before.span[0]]
        return start, start, f"{json.dumps(key, ensure_ascii=False)}{colon}{raw},{space or ' '}"

    def _removed(self, string: _String) -> Edit:
        if comma := re.compile(r"\s*,\s*").match(self.file.text, string.span[1]):
            return string.key_span[0], comma.end(), ""
        return self.file.text.rindex(",", 0, string.key_span[0]), string.span[1], ""

    def _locale(self) -> Iterator[Edit]:
        for string in self._strings:
            if string.path == ("@@locale",) and (target := self.options.languages.target):
                yield *string.span, json.dumps(target.locale)

    def _read_strings(self) -> Iterator[_String]:
        keys: list[str | int] = []
        key_span, count = (0, 0), 0
        for token in _TOKEN.finditer(self.file.text):
            if token["key"]:
                keys[-1], key_span = json.loads(token["string"]), token.span("string")
            elif token["string"]:
                if _SURROGATE.search(value := json.loads(token[0])):
                    place = key_unit(tuple(keys), "", ANY_MESSAGE, 0, "").place
                    raise self.file.damaged(token.start(), f"{place} holds half of a character (a lone surrogate)")
                self.check_count(count := count + 1)
                yield _String(tuple(keys), value, token.span(), key_span)
            elif token["scalar"]:
                if len(self._scalars) < MAX_UNITS:
                    self._scalars.append((tuple(keys), token[0]))
            elif token[0] in "[{":
                keys.append(0 if token[0] == "[" else "")
                self.check_depth(len(keys), token.start())
            elif token[0] in "]}":
                keys.pop()
            elif isinstance(keys[-1], int):
                keys[-1] += 1


def _shows_count(group: dict[str, _String]) -> bool:
    return any(_COUNT.search(each.value) for each in group.values())
