"""Where sentences end, and where a line may break.

sentencex decides for the languages that it has rules for, and ICU for all others.
"""

import re
from collections.abc import Iterable
from functools import cache
from itertools import accumulate, pairwise

import regex
import sentencex
from icu4py.breakers import LineBreaker, SentenceBreaker

from hf_lengthreward.core.callers import check_in

from .language import Language
from .scripts import UNSPACED_LETTER

Range = tuple[int, int]

# sentencex would give any other language the abbreviations of English, or of a neighbour.
_OF_SENTENCEX = "am ar bg bn ca da de el en es fi fr gu hi hy it ja kk kn ml mr my nl pa pl pt ru sk ta te uk".split()  # noqa: SIM905
_BLANK = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*")
_QUOTES = re.compile(r"""["“”„«»‹›「」『』]|(?<!\w)['‘’‚]|['‘’](?!\w)""")
_NEXT_SENTENCE = re.compile(r"(?:(?<=[。！？])\s*|\s+)[¿¡]?(\w)")
_FINAL_MARK = regex.compile(r"""[\p{Sentence_Terminal}…]["'\p{Pi}\p{Pf}\p{Pe}\s]{0,4}\Z""")

_CONSONANTS = "b-df-hj-np-tv-xz"
_NO_VOWEL = rf"[{_CONSONANTS}{_CONSONANTS.upper()}][{_CONSONANTS}]{{1,4}}"
_CODE = r"[\p{Ll}\d\p{Sc}+#§]|\((?:\d|\w\))|[IVX]{2}|\p{Lu}+-?\d|[B-HJ-Z]\b(?!\.)|VAT\b"  # no sentence starts so
_TITLE = rf"(?=\p{{Lu}}){_NO_VOWEL}|Prof"
# For abbreviations that no list has: in a text that uses capitals, a full stop before a small letter ends no sentence.
_BEFORE_A_SMALL_WORD = regex.compile(r"(?<![\w'’])\p{L}{2,5}\K\.(?= \p{Ll}++(?!\p{Lu}))")
_AFTER_A_SMALL_WORD = regex.compile(r"(?<= \p{Ll}{4,})\.(?= \p{Ll})")  # a shorter one is too often an abbreviation
_BEFORE_A_CAPITAL = regex.compile(r"\.(?= +\p{Lu})")
# A question or a cry may be a part of the sentence that says whose it is: Why? she asked.
_SHORT_CLAUSE = r"(?:[\w'’.-]++ ){1,5}[\w'’-]++[.,]"
_REPORTED = regex.compile(rf"""[?!](?=["'’“”«»] (?:\p{{Ll}}|{_SHORT_CLAUSE})| (?=\p{{Ll}}++ ){_SHORT_CLAUSE})""")
_BEGINS_WITH_A_CAPITAL = regex.compile(r"\P{L}*+\p{Lu}")
_AFTER_A_WORD = regex.compile(r"(?<=\w\w)\.(?= )")
_BEFORE_A_NUMBER = regex.compile(r"(?<=\w{3})\.(?= \d)")
_ELLIPSIS = regex.compile(r"…(?= +\p{Lu}\p{Ll})")
_NEVER = "(?!)"


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def sentences(text: str, language: Language) -> list[str]:
    return [text[start:end] for start, end in sentence_ranges(text, language)]


def sentence_ranges(text: str, language: Language) -> list[Range]:
    check_in()
    text = _with_plain_full_stops(text, language)
    parts = [part for each in _segments(text, language) for part in _split_quotations(each, language)]
    return _places(parts, text)


def _places(parts: Iterable[str], text: str) -> list[Range]:
    """Without the white space around each part, which sentencex's versions treat differently."""
    ranges, end = [], 0
    for part in map(str.strip, parts):
        if not is_blank(part):
            start = text.index(part, end)
            ranges.append((start, end := start + len(part)))
    return ranges


def has_final_mark(text: str) -> bool:
    """Whether it ends with a full stop, a question mark or the like, in any script."""
    return _FINAL_MARK.search(text[-5:]) is not None


def is_title(word: str, language: Language) -> bool:
    """Whether this is an abbreviation that a name follows, as "Dr." is."""
    return _title(language).fullmatch(word) is not None


def separator(translations: Iterable[str], language: Language) -> str:
    """What goes between two sentences."""
    return "" if language.or_by_script("".join(translations)).is_ideographic else " "


def _segments(text: str, language: Language) -> list[str]:
    if language.code in _OF_SENTENCEX:
        return list(sentencex.segment(language.code, text))
    on_one_line = text.replace("\r", " ").replace("\n\n", "\n\u2029").replace("\n", " ")  # only a blank line ends one
    # ICU reads on if a small letter follows, even after a number. But a writer of no capitals begins sentences so.
    on_one_line = (_BEFORE_A_NUMBER if _BEGINS_WITH_A_CAPITAL.match(text) else _AFTER_A_WORD).sub("!", on_one_line)
    ends = accumulate(map(len, SentenceBreaker(on_one_line, language.code or "root")), initial=0)
    return [text[start:end] for start, end in pairwise(ends)]


def _split_quotations(text: str, language: Language) -> list[str]:
    """sentencex keeps a quotation whole, but a model drops sentences there too. So ask again, with the marks hidden."""
    hidden = _QUOTES.sub(" ", text)
    if hidden == text:
        return [text]
    ends = [end for _, end in _places(_segments(hidden, language), hidden)]
    # Beside a quotation mark, as in '"Why?" Tom asked', the first answer stands.
    inner = [end for end in ends if (start := _NEXT_SENTENCE.match(text, end)) and not start[1].islower()]
    return [text[start:end] for start, end in pairwise([0, *inner, len(text)])]


def _with_plain_full_stops(text: str, language: Language) -> str:
    """`text` at the same length, changed so that the splitter does not misjudge its full stops."""
    text = _last_words(language).sub(lambda word: word[0][:-1] + "_", text)
    text = _inner_stops(language).sub("_", text)
    if _uses_capitals(text):
        text = _REPORTED.sub("_", _BEFORE_A_SMALL_WORD.sub("_", text))
    return _ELLIPSIS.sub(".", text)


def _uses_capitals(text: str) -> bool:
    """Whether its sentences begin with capitals. A phone gives one to the first even if the writer uses none."""
    if not _BEGINS_WITH_A_CAPITAL.match(text):
        return False
    small = len(_AFTER_A_SMALL_WORD.findall(text))
    return small < 2 or small <= len(_BEFORE_A_CAPITAL.findall(text))


@cache
def _title(language: Language) -> "regex.Pattern[str]":
    return regex.compile(rf"(?:{_TITLE}|M|(?i:{language.conventions.leading_abbreviations or _NEVER}))\.")


@cache
def _inner_stops(language: Language) -> "regex.Pattern[str]":
    """The full stops after which a sentence goes on."""
    own = language.conventions
    leading = [f"(?i:{own.leading_abbreviations or _NEVER})"]
    if language.code not in _OF_SENTENCEX:  # ICU knows no abbreviations
        leading += [_TITLE, r"\p{Lu}"] + [r"\d\d?"] * language.spelled_out(3, "ordinal").endswith(".") * bool(language)
    return regex.compile(
        rf"\b(?:(?:{'|'.join(leading)})\K\.(?= )"
        rf"|(?:(?i:{own.other_abbreviations or _NEVER})|{_NO_VOWEL})\K\.(?= (?:{_CODE}))"
        r"|(?<=\p{L} |\.[-–])\p{Lu}\p{Ll}{1,2}\K\.(?= \d)|\p{L}++\K\.(?=[-–/]\p{L})"
        r"|\p{Lu}\K\.(?=\p{Lu}\.,)|[ap]\.m\K\.(?= (?:\p{Lu}{1,3}T|UTC|Eastern|Central|Pacific)\b))"  # O.K., and zones
    )


@cache
def _last_words(language: Language) -> "regex.Pattern[str]":
    """The words that end a sentence, though they look like abbreviations. So does any in capitals, as CA is."""
    own = language.conventions
    plain = "|".join(word for word in own.plain_words.split("|") if word.isalpha()) or _NEVER
    new_sentence = "|".join([r"\p{Lu}\p{Ll}", r"A \p{Ll}", *(rf"{word}['’ ]" for word in own.capital_words)])
    in_capitals = r"(?!(?:MRS?|MS|MM|DRA?|SRA?|ST|MT|PROF|EE)\.)\p{Lu}{2,5}"
    return regex.compile(
        rf"(?<![\w.'’])(?:(?:{own.plain_words or _NEVER}|{in_capitals})(?=\. +\W?(?:{new_sentence}))"
        rf"|(?=\p{{Lu}}{{2}})(?i:{plain})(?=\. +\p{{Lu}}+[ '’.!?]))"
    )


_AFTER_SPACES = regex.compile(r"(?<!«) ++(?![!?:;»]++(?!\w))")  # French has spaces at which no line may break
_NO_LETTER = regex.compile(r"[\u3000-\u303f\uff00-\uffef]")  # the punctuation of Chinese and Japanese


def line_breaks(text: str, language: Language) -> list[int]:
    """The places after spaces, and those that ICU's dictionaries find in a script that has none."""
    places = {spaces.end() for spaces in _AFTER_SPACES.finditer(text)}
    if UNSPACED_LETTER.search(text):
        place = 0
        for word in LineBreaker(text, f"{language.locale}@lb=strict"):
            place += len(word)
            if UNSPACED_LETTER.search(sides := text[place - 1 : place + 1]) or _NO_LETTER.search(sides):
                places.add(place)
    return sorted(places - {0, len(text)})
