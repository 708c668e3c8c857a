"""Facts about scripts: which put no spaces between words, how much a letter holds, and which characters are noise."""

from unicodedata import normalize

import regex

IDEOGRAPHIC_SCRIPTS = ("Hani", "Hira", "Kana")  # these have no spaces between sentences either
OTHER_UNSPACED_SCRIPTS = ("Thai", "Laoo", "Khmr", "Mymr", "Tibt")  # a space there parts clauses

# These go between the brackets of a character class.
IDEOGRAPHIC = "".join(rf"\p{{{script}}}" for script in IDEOGRAPHIC_SCRIPTS) + "ー"
OTHER_UNSPACED = "".join(rf"\p{{{script}}}" for script in OTHER_UNSPACED_SCRIPTS)
UNSPACED = IDEOGRAPHIC + OTHER_UNSPACED

WORD = regex.compile(rf"[{IDEOGRAPHIC}]|[^\s{IDEOGRAPHIC}]+")  # for counting: an ideograph counts as a word
SPACED_LETTER = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]", regex.V1)  # or a digit
UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")

_HAN = regex.compile(r"\p{Hani}")
_SYLLABLE = regex.compile(r"[\p{Hira}\p{Kana}ー\p{Hang}]")
_KANA = regex.compile(r"[\p{Hira}\p{Kana}]")
_OWN_SCRIPTS = {
    "Hans": regex.compile(f"[{IDEOGRAPHIC}]"),
    "Kore": regex.compile(r"\p{Hang}"),
    **{script: regex.compile(rf"\p{{{script}}}") for script in OTHER_UNSPACED_SCRIPTS},
}


def size_in_letters(text: str) -> int:
    """About the number of letters that the text would take in an alphabet."""
    return len(text) if text.isascii() else len(text) + 2 * len(_HAN.findall(text)) + len(_SYLLABLE.findall(text))


def main_script(text: str) -> str:
    """The ISO code of the text's script if it is Korean or has no spaces, and else nothing."""
    text = normalize("NFC", text)  # a Korean syllable is one letter, however it is stored
    counts = {} if text.isascii() else {script: len(each.findall(text)) for script, each in _OWN_SCRIPTS.items()}
    script = max(counts, key=counts.__getitem__, default="")
    # Names in Latin letters are common in such text, and one of them has as many letters as three of its own words.
    if not script or 3 * counts[script] <= sum(map(str.isalpha, text)):
        return ""
    return "Jpan" if script == "Hans" and 10 * len(_KANA.findall(text)) > counts[script] else script


# Invisible characters that split a word for a tokenizer, and mean nothing.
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
