"""Glossary terms that have none of their allowed translations."""

from ...terms import missing_terms
from ..pieces import Piece
from ..spans import Span


def lost_terms(piece: Piece, output: str) -> list[Span]:
    terms = [span for span in piece.spans if span.kind == "term"]
    return [terms[place] for place in missing_terms([term.allowed for term in terms], output)]
