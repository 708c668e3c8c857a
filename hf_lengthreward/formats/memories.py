"""Translation memories from PO, TMX and XLIFF files, and from tables."""

import os
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree import ElementTree

from ..errors import InputError
from ..files.columns import Columns
from ..files.glossary import paired_rows
from ..files.lines import binary_file, read_text
from ..files.tables import Table, is_table
from ..language import Language, Languages
from ..markup.plurals import with_the_count
from ..memory import Pair, TranslationMemory
from ..options import OPTIONS
from .file_text import FileText
from .po import Catalogue, check_language, plural_context
from .po_entries import header_field, read_entries
from .suffixes import SHEETS, encoding_of, named_format, suffix_of
from .xliff_segments import UNITS, XliffSegment, check_target_language
from .xml import name_of

MAX_CHARS = 500_000_000
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def load_memory(given: Any, languages: Languages, encoding: str | None = None) -> TranslationMemory | None:
    """From a file or a mapping, or a list of them in which the earlier ones win."""
    if given is None or isinstance(given, TranslationMemory):
        return given
    memory, given = TranslationMemory(), OPTIONS["memory"].kind.check("memory", given)
    for each in given if isinstance(given, list | tuple) else [given]:
        memory.add(_of_mapping(each) if isinstance(each, Mapping) else _of_file(os.fspath(each), languages, encoding))
    return memory


def _of_mapping(mapping: Mapping[Any, Any]) -> Iterator[Pair]:
    for source, translation in mapping.items():
        if not (isinstance(source, str) and isinstance(translation, str)):
            raise InputError(f"a memory must map a string to a string, not {source!r} to {translation!r}")
        yield source, None, translation


def _of_file(path: str, languages: Languages, encoding: str | None) -> Iterator[Pair]:
    kind = named_format(path)
    if kind == "po":
        yield from _of_catalogue(path, languages, encoding)
    elif suffix_of(path) == "tmx":
        yield from _of_tmx(path, languages)
    elif kind in SHEETS or suffix_of(path) == "txt":
        for _, context, source, translation, *_ in paired_rows(path, languages, encoding):
            yield source, context, translation
    elif kind == "xliff":
        yield from _of_xliff(path, languages)
    elif is_table(path):
        columns = Columns(None, (), languages.source.code, languages.target.code)
        yield from ((source, None, translation) for source, translation in Table(path, columns, encoding).rows())
    else:
        raise InputError(f"{path} cannot be a memory: give a PO, TMX or XLIFF file, or a table of pairs")


def _of_catalogue(path: str, languages: Languages, encoding: str | None) -> Iterator[Pair]:
    text = read_text(path, encoding=encoding_of(path, Catalogue) or encoding, max_chars=MAX_CHARS)
    for entry in read_entries(FileText(path, text.replace("\r\n", "\n"))):
        if not entry.id:
            check_language(path, header_field(entry, "Language"), languages.target)
        elif "fuzzy" in entry.flags or entry.is_obsolete:
            continue
        elif entry.plural is None:
            yield entry.singular, entry.context or "", entry.forms[0][0]
        else:
            for source in {entry.singular, entry.plural, with_the_count(entry.singular, entry.plural)}:
                yield from ((source, plural_context(entry, form), text) for form, (text, _) in entry.forms.items())


def _of_xliff(path: str, languages: Languages) -> Iterator[Pair]:
    """Inline codes become the simple tags that documents' units have."""
    for element in _elements(path):
        name = name_of(element)
        if name in ("trans-unit", "segment") and (segment := XliffSegment(element, {})).is_final:
            source, translation = segment.texts()
            yield source, None, translation
        if name in UNITS:
            element.clear()
        elif name in ("file", "xliff"):
            check_target_language(path, element, languages.target)


def _of_tmx(path: str, languages: Languages) -> Iterator[Pair]:
    """An inline code holds the markup that it stands for, so a segment's text is the original one."""
    source, target = languages
    seen, found = set[str](), False
    for element in _elements(path):
        if element.tag == "header":
            source = source or Language.of(element.get("srclang"))
        elif element.tag == "tu":
            variants = [(each.get(_XML_LANG) or each.get("lang", ""), each.find("seg")) for each in element.iter("tuv")]
            texts = {Language.of(code): "".join(seg.itertext()) for code, seg in variants if seg is not None}
            seen.update(code for code, _ in variants)
            source = source or next(iter(texts), source)
            others = [language for language in texts if language.code != source.code]
            if not languages.target and len({target or others[0], *others} if others else ()) > 1:
                raise InputError(f"{path} has {', '.join(sorted(seen))}: give one of them as --target-lang")
            target = target or next(iter(others), target)
            if (text := _in(source, texts)) and (translation := _in(target, texts)):
                found = True
                yield text, None, translation
            element.clear()
    if seen and not found:
        raise InputError(f"{path} has no pairs from {source.tag} into {target.tag}: it has {', '.join(sorted(seen))}")


def _in(language: Language, texts: dict[Language, str]) -> str | None:
    """The text for that region, or else for any."""
    same = (text for own, text in texts.items() if (own.code, own.script) == (language.code, language.script))
    return texts.get(language) or next(same, None)


def _elements(path: str) -> Iterator[ElementTree.Element]:
    """This parser fetches nothing, and refuses entities that multiply."""
    with binary_file(path) as file:
        try:
            yield from (element for _, element in ElementTree.iterparse(file))
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not valid XML: {error}") from None
