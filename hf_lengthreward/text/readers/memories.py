"""Translation memories from PO, TMX and XLIFF files, and from tables."""

import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

from hf_lengthreward.core.options import OPTIONS
from hf_lengthreward.errors import InputError

from ..language.language import Languages
from ..memory import Pair, TranslationMemory
from .columns import Columns
from .delimited import as_typed, paired_rows
from .lines import suffix_of
from .tables import Table, is_table

logger = logging.getLogger(__name__)


def load_memory(given: Any, languages: Languages, encoding: str | None = None) -> TranslationMemory | None:
    """From a file or a mapping, or a list of them in which the earlier ones win."""
    if given is None or isinstance(given, TranslationMemory):
        return given
    memory, given = TranslationMemory(), OPTIONS["memory"].kind.check("memory", given)
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, Mapping):
            memory.add(_of_mapping(each))
            continue
        memory.files.append(os.path.abspath(each))
        if not memory.add(file_pairs(os.fspath(each), languages, encoding)):
            logger.warning("the memory %s has no finished translations", each)
    return memory


def _of_mapping(mapping: Mapping[Any, Any]) -> Iterator[Pair]:
    for source, translation in mapping.items():
        if not (isinstance(source, str) and isinstance(translation, str)):
            raise InputError(f"a memory must map a string to a string, not {source!r} to {translation!r}")
        yield source, None, translation


def file_pairs(path: str, languages: Languages, encoding: str | None = None) -> Iterator[Pair]:
    """The finished translations in a file. The readers of PO and XML are imported only when one is needed."""
    suffix = suffix_of(path)
    if suffix in ("po", "pot"):
        from .po import po_pairs

        yield from po_pairs(path, languages, encoding)
    elif suffix in ("tmx", "xlf", "xliff"):
        from .xml import tmx_pairs, xliff_pairs

        yield from (tmx_pairs if suffix == "tmx" else xliff_pairs)(path, languages)
    elif suffix in ("csv", "tsv", "txt"):
        for _, context, source, translation, *_ in paired_rows(path, languages, encoding):
            yield as_typed(source), context, as_typed(translation)
    elif is_table(path):
        columns = Columns(None, (), languages.source.code, languages.target.code)
        yield from ((source, None, translation) for source, translation in Table(path, columns, encoding).rows())
    else:
        raise InputError(f"{path} cannot be a memory: give a PO, TMX or XLIFF file, or a table of pairs")
