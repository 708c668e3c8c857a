"""Documents: a file's bytes become units, and their translations become a file of the same kind."""

from .document import DocumentOptions, Flagged, Format, Stored, Unit
from .suffixes import FORMATS, LINES, SHEETS, format_of, named_format, read_document, read_output

__all__ = [
    "FORMATS",
    "LINES",
    "SHEETS",
    "DocumentOptions",
    "Flagged",
    "Format",
    "Stored",
    "Unit",
    "format_of",
    "named_format",
    "read_document",
    "read_output",
]
