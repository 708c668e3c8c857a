"""`Language`, and what depends on one: sentences, word breaks, letter case, numbers, typography and plurals."""

from .language import NEUTRAL, Language, Languages

__all__ = ["NEUTRAL", "Language", "Languages"]
