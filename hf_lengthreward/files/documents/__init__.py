"""Subtitles, catalogues and spreadsheets in; the same documents out, with only their text changed."""

from .document import Document, DocumentOptions, Flagged
from .formats import FORMATS, SHEETS, format_of, named_format, read_document

__all__ = [
    "FORMATS",
    "SHEETS",
    "Document",
    "DocumentOptions",
    "Flagged",
    "format_of",
    "named_format",
    "read_document",
]
