"""Cutting a text into pieces, and what goes between their translations."""

import re
from collections.abc import Iterable
from itertools import accumulate, pairwise

import sentencex

from .abbreviations import with_plain_full_stops

HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
KANA = "\u3040-\u30ff"
WORD = re.compile(f"[{HAN}{KANA}]|[^\\s{HAN}{KANA}]+")  # in those scripts each character counts as one
_UNSPACED_LETTER = re.compile(f"[{HAN}{KANA}]")
_UNSPACED_LANGUAGES = ("zh", "ja", "yue")
_BLANK = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*")
_QUOTES = re.compile(r"""["“”„«»‹›「」『』]|(?<!\w)['‘’‚]|['‘’](?!\w)""")
_NEXT_SENTENCE = re.compile(r"(?:(?<=[。！？])\s*|\s+)[¿¡]?(\w)")
_BREAKS = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"[,;:]\s|[，、；：]"), re.compile(r"\s"))  # the best first


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def sentences(text: str, language: str | None) -> list[str]:
    return [text[start:end] for start, end in sentence_ranges(text, language)]


def sentence_ranges(text: str, language: str | None) -> list[tuple[int, int]]:
    """Where the sentences of `text` are, by English rules if the language is not known."""
    text = with_plain_full_stops(text, language)
    parts = [part for each in sentencex.segment(language or "en", text) for part in _split_quotations(each, language)]
    ranges, end = [], 0
    for part in map(str.strip, parts):
        if not is_blank(part):
            start = text.index(part, end)
            ranges.append((start, end := start + len(part)))
    return ranges


def _split_quotations(text: str, language: str | None) -> list[str]:
    """sentencex keeps a quotation whole, but a model drops sentences there too. So ask again, with the marks hidden."""
    hidden = _QUOTES.sub(" ", text)
    if hidden == text:
        return [text]
    parts = sentencex.segment(language or "en", hidden)
    ends = [end - len(part) + len(part.rstrip()) for part, end in zip(parts, accumulate(map(len, parts)), strict=True)]
    # Beside a quotation mark, as in '"Why?" Tom asked', the first answer stands.
    inner = [end for end in ends if (start := _NEXT_SENTENCE.match(text, end)) and not start[1].islower()]
    return [text[start:end] for start, end in pairwise([0, *inner, len(text)])]


def break_near_middle(text: str) -> int:
    """Where to halve `text`: at punctuation, or else at a space, or else anywhere."""
    quarter = len(text) // 4
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, quarter, len(text) - quarter - 1)]:
            return min(ends, key=lambda end: abs(2 * end - len(text)))
    return len(text) // 2


def separator(translations: Iterable[str], language: str | None) -> str:
    """Nothing in Chinese and Japanese, known by their code or by their script; else a space."""
    text = "".join(translations)
    # Names in Latin letters are common there, and one such word has as many letters as three of their own.
    by_script = 3 * len(_UNSPACED_LETTER.findall(text)) > sum(map(str.isalpha, text))
    return "" if language in _UNSPACED_LANGUAGES or by_script else " "
