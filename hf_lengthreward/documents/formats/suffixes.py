"""The formats by name, and which one a file has."""

import json
import re
from contextlib import closing, suppress
from itertools import islice

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.columns import Columns
from hf_lengthreward.text.readers.lines import declared_encoding, is_stream, iter_lines, suffix_of, utf8_first
from hf_lengthreward.text.readers.tables import Table

from .android import AndroidResources
from .document import UNREAD_ADVICE, DocumentOptions, Format
from .file_text import MAX_CHARS, FileText
from .html import WebPage
from .json import KeyValueJson
from .keyed import Keyed
from .markdown import Markdown
from .po import Catalogue
from .properties import Properties
from .spreadsheet import CommaSheet, TabSheet
from .subtitles import SubRip, SubStation, WebVtt
from .xliff import Xliff
from .yaml import KeyValueYaml

FORMATS: dict[str, type[Format]] = {
    "srt": SubRip,
    "vtt": WebVtt,
    "ass": SubStation,
    "po": Catalogue,
    "json": KeyValueJson,
    "csv": CommaSheet,
    "tsv": TabSheet,
    "html": WebPage,
    "markdown": Markdown,
    "xliff": Xliff,
    "android": AndroidResources,
    "yaml": KeyValueYaml,
    "properties": Properties,
}
SHEETS = ("csv", "tsv")
LINES = ("text", "lines", "jsonl")  # these are no documents. The first two are the same.
# Corpora end in their language's code, so .pl, .ts, .cs and the like are not among these.
_UNREAD_KINDS = (
    "doc docx docm odt rtf pages pdf epub mobi xls xlsx xlsm ods numbers ppt pptx odp idml indd",
    "rst tex latex ltx bib adoc asciidoc org textile mediawiki typ texi texinfo qmd rmd mdx ipynb dita docbook sgml",
    "strings stringsdict xcstrings plist resx resw rc ftl tmx tbx sdlxliff mqxliff mxliff xtb xaml wxl storyboard xib",
    "toml ini cfg conf json5 jsonc desktop",
    "sbv sub ttml dfxp itt smi sami stl lrc",
    "php asp aspx jsp erb ejs handlebars twig jinja jinja2 j2 njk liquid vue svelte astro svg rss atom",
    "eml ics css scss py js mjs jsx tsx java kt swift rb cpp hpp rpy sql zip tar",
)
UNREAD = frozenset(" ".join(_UNREAD_KINDS).split())


def named_format(path: str) -> str | None:
    return next((name for name, kind in FORMATS.items() if suffix_of(path) in kind.suffixes), None)


def format_of(path: str, output: str, options: DocumentOptions) -> str:
    """The format that the names call for. A table gives "text", unless its own format is asked for."""
    wanted = named_format(output)
    kind = named_format(path) or (wanted if is_stream(path) and wanted != "json" else None)
    if suffix_of(path) in UNREAD:
        reason = f".{suffix_of(path)} files cannot be read as such"
        raise InputError(f"{path} would be damaged, since {reason}: {UNREAD_ADVICE}")
    if suffix_of(output) == "jsonl":
        return "jsonl"
    if kind in (None, *SHEETS) or options.source_column or (kind == "json" and _is_table(path, wanted, options)):
        return "text"
    if wanted not in (None, kind):
        raise InputError(f"{path} comes out as {kind}, as it went in, so the output cannot be {output}")
    return kind or "text"


def read_document(path: str, kind: str, options: DocumentOptions) -> Format:
    encoding = options.encoding or declared_encoding(path, FORMATS[kind].declared_encoding)
    return FORMATS[kind](FileText.read(path, encoding), options)


def read_output(path: str, document: Keyed) -> Keyed:
    """Read an earlier output of `document`. It was written in UTF-8, but a person may have saved it as the input is."""
    declared = declared_encoding(path, document.declared_encoding)
    file = utf8_first(lambda encoding: FileText.read(path, encoding or declared), document.options.encoding)
    return document.as_output(file)


def _is_table(path: str, wanted: str | None, options: DocumentOptions) -> bool:
    """Whether a JSON file is an array of objects or JSON Lines. A single line counts unless JSON is `wanted` back."""
    if is_stream(path):
        return True
    with closing(iter_lines(path, encoding=options.encoding, max_chars=5 * MAX_CHARS)) as lines:  # type: ignore[type-var]
        head = list(islice(filter(str.strip, lines), 3))
    start = "".join(line.strip()[:80] for line in head)
    if not start.startswith("{"):
        return not re.match(r'\[\s*["\[]', start)
    if len(head) > 1:
        with suppress(ValueError, RecursionError):
            return isinstance(json.loads(head[0]), dict)
    elif wanted != "json" and len(head[0]) <= MAX_CHARS:
        with suppress(InputError):
            return bool(list(Table(path, Columns(None, None, options.languages.source.code), options.encoding).rows()))
    return False
