"""Translation memories from PO, TMX and XLIFF files, and from tables."""

import logging
import os
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any
from xml.etree import ElementTree

from hf_lengthreward.core.options import OPTIONS
from hf_lengthreward.documents.formats.document import MAX_DEPTH
from hf_lengthreward.documents.formats.file_text import FileText
from hf_lengthreward.documents.formats.po import Catalogue, check_language, header_field, plural_context, read_entries
from hf_lengthreward.documents.formats.suffixes import SHEETS, encoding_of, named_format, suffix_of
from hf_lengthreward.documents.formats.xliff import UNITS, XliffSegment, check_target_language
from hf_lengthreward.documents.formats.xml import name_of
from hf_lengthreward.errors import InputError

from ..language.language import NEUTRAL, Language, Languages
from ..markup.plurals import with_the_count
from ..memory import Pair, TranslationMemory
from .columns import Columns
from .delimited import as_typed
from .glossaries import paired_rows
from .lines import binary_file, read_text
from .tables import Table, is_table

logger = logging.getLogger(__name__)

MAX_CHARS = 500_000_000
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def load_memory(given: Any, languages: Languages, encoding: str | None = None) -> TranslationMemory | None:
    """From a file or a mapping, or a list of them in which the earlier ones win."""
    if given is None or isinstance(given, TranslationMemory):
        return given
    memory, given = TranslationMemory(), OPTIONS["memory"].kind.check("memory", given)
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, Mapping):
            memory.add(_of_mapping(each))
        elif not memory.add(_of_file(os.fspath(each), languages, encoding)):
            logger.warning("the memory %s has no finished translations", each)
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
            yield as_typed(source), context, as_typed(translation)
    elif kind == "xliff":
        yield from _of_xliff(path, languages)
    elif is_table(path):
        columns = Columns(None, (), languages.source.code, languages.target.code)
        yield from ((source, None, translation) for source, translation in Table(path, columns, encoding).rows())
    else:
        raise InputError(f"{path} cannot be a memory: give a PO, TMX or XLIFF file, or a table of pairs")


def _of_catalogue(path: str, languages: Languages, encoding: str | None) -> Iterator[Pair]:
    text = read_text(path, encoding=encoding_of(path, Catalogue) or encoding, max_chars=MAX_CHARS)
    for entry in read_entries(FileText(path, text.replace("\r\n", "\n").replace("\r", "\n"))):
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
            try:
                source, translation = segment.texts()
            except RecursionError:
                raise InputError(f"{path} is over the limit of {MAX_DEPTH} levels of nesting") from None
            yield source, None, translation
        if name in UNITS:
            element.clear()
        elif name in ("file", "xliff"):
            check_target_language(path, element, languages.target)


def _of_tmx(path: str, languages: Languages) -> Iterator[Pair]:
    """An inline code holds the markup that it stands for, so a segment's text is the original one."""
    seen, found, targets = set[str](), False, set[Language]()

    @cache
    def places(codes: tuple[str, ...]) -> tuple[int | None, int | None]:
        """Of the source and the target among a unit's variants."""
        nonlocal languages
        own = list(map(Language.of, codes))
        languages = languages.or_else(Languages(*own[:1]))
        targets.update(each for each in own if each.code != languages.source.code)
        seen.update(codes)
        if not languages.target and len(targets) > 1:
            raise InputError(f"{path} has {', '.join(sorted(seen))}: give one of them as --target-lang")
        return _place(languages.source, own), _place(languages.target or next(iter(targets), NEUTRAL), own)

    for element in _elements(path):
        if element.tag.endswith(("tuv", "seg")):  # most elements
            continue
        if (name := name_of(element)) == "tu":
            variants = element.findall(f"{element.tag}v")  # in the same namespace, if there is one
            source, target = places(tuple(each.get(_XML_LANG) or each.get("lang", "") for each in variants))
            if source is not None and target is not None:
                found = True
                yield _segment(variants[source]), None, _segment(variants[target])
            element.clear()
        elif name == "header":
            languages = languages.or_else(Languages.of(element.get("srclang")))
    if seen and not found:
        wanted = f"from {languages.source.tag} into {languages.target.tag or 'another language'}"
        raise InputError(f"{path} has no pairs {wanted}: it has {', '.join(sorted(seen))}")


def _place(wanted: Language, variants: list[Language]) -> int | None:
    """That of the variant for the same region, or else for any."""
    same = [place for place, own in enumerate(variants) if own.is_like(wanted) and own.script == wanted.script]
    return min(same, key=lambda place: variants[place] != wanted, default=None)


def _segment(variant: ElementTree.Element) -> str:
    return "" if (segment := variant.find(f"{variant.tag[:-3]}seg")) is None else "".join(segment.itertext())


def _elements(path: str) -> Iterator[ElementTree.Element]:
    """This parser fetches nothing, and refuses entities that multiply."""
    with binary_file(path) as file:
        try:
            yield from (element for _, element in ElementTree.iterparse(file))
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not valid XML: {error}") from None
