"""Invisible characters that split a word for a tokenizer, and mean nothing."""

import regex

from .scripts import OTHER_UNSPACED

_INVISIBLE = r"\xad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_ALPHABET = r"\p{Latin}\p{Greek}\p{Cyrillic}\p{Armenian}\p{Georgian}0-9\u0300-\u036f"
# In other scripts, and in emoji, a joiner changes the spelling. In Thai and its like, a zero-width space parts words.
_NOISE = regex.compile(
    rf"(?<=[{_ALPHABET}])[{_INVISIBLE}]++(?=[{_ALPHABET}])|\xad"
    rf"|(?<=[{_ALPHABET}])[\u200b-\u200d\u2060\ufeff]++(?=['’-])|(?<=[{_ALPHABET}]['’-])[\u200b-\u200d\u2060\ufeff]++"
    rf"|(?<=[[\p{{L}}\p{{M}}]--[{OTHER_UNSPACED}]])[\u200b\u2060\ufeff]++(?=\p{{L}})",
    regex.V1,
)
_ANY = regex.compile(f"[{_INVISIBLE}]")


def without_invisibles(text: str) -> str:
    return _NOISE.sub("", text) if _ANY.search(text) else text
