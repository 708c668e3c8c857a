"""What in a text is not prose: placeholders, addresses, code, signs, entities and tags."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import regex

from ..terms import UNSPACED


@dataclass(frozen=True)
class Span:
    """A part of a text that its translation must answer."""

    start: int
    end: int
    kind: str  # a key of `_PATTERNS`, or "protected", "syntax", "term", "number", "unknown" or "hole"
    allowed: tuple[str, ...] = ()  # a term's translations

    def shifted(self, by: int) -> "Span":
        return replace(self, start=self.start + by, end=self.end + by)


@dataclass(frozen=True)
class Swap:
    """The model reads `reading` in place of a part of the text."""

    start: int
    end: int
    reading: str
    back: str | None = None  # for a stand-in: what takes its place in the output


LITERAL = (
    "protected",
    "code",
    "identifier",
    "address",
    "placeholder",
    "sign",
    "tag",
    "syntax",
)  # these come through letter for letter

# To stay linear, a repetition is bounded, or cannot pass a place where its pattern could begin again.
_NEW_WORD = rf"(?<![\w--[_{UNSPACED}]])"
_IN_URL = rf"""[^\s<>"`()\[\]“”«»。，、；：！？（）「」{UNSPACED}]"""
_URL_REST = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}\)|\[\w{{0,50}}\])*(?<![.,;:!?'’*~…])"
_NAME = rf"[[\w@+~%$-]--[{UNSPACED}]]++"
_FILE = rf"\.?{_NAME}(?:\.{_NAME})*+"
_FOLDER = r"(?<!_)[A-Za-z_][A-Za-z0-9_-]*+(?:\.[A-Za-z0-9]++)*+"
_IDENTIFIER = r"(?<!_)[A-Za-z_][A-Za-z0-9_]{0,80}+"
_SNAKE = r"(?<!_)[A-Za-z][A-Za-z0-9]{0,40}+(?:_[A-Za-z0-9]++)++(?!_)"
_ENDINGS = (
    "com|org|net|edu|gov|io|info|dev|eu|de|fr|uk|txt|md|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|ya?ml|toml|ini|cfg|conf"
    "|log|html?|css|js|ts|py|sh|exe|dll|zip|gz|png|jpe?g|gif|svg|mp[34]"
)
_ATTRIBUTE = r"""\s++[\w:@.-]++(?:\s*+=\s*+(?:"[^"]{0,4000}+"|'[^']{0,4000}+'|[^\s"'<>]++))?"""
SIGN = (
    r"(?:[#*0-9]\ufe0f?\u20e3"
    r"|[[\p{So}\p{Extended_Pictographic}]--[°\ufffd]][\ufe0e\ufe0f\u200d\p{Emoji_Modifier}\U000e0020-\U000e007f]*)+"
)
_PATTERNS = {
    "code": [
        r"(?<!`)(?P<ticks>`{1,3}+)[^`\n]++(?P=ticks)",
        r"<(?P<element>code|kbd|samp|var|script|style)\b[^<>]*+>[^<]*+</(?P=element)>",
        r"<!--[^<>]*+>|<\?[^<>]*+>|<%[^<>]*+>",
        # An index stays on its word, which would be another without the tags: 10<sup>6</sup>, H<sub>2</sub>O.
        rf"{_NEW_WORD}(?:[A-Za-z0-9]{{1,3}}+<su[bp]>[\w+−-]{{1,4}}+</su[bp]>){{1,9}}+[A-Z]{{0,3}}+"
        r"|(?<=\p{L})<su[bp]>\d{1,4}+</su[bp]>",
    ],
    "tag": [rf"</?(?:[A-Za-z][\w:.-]*+(?:{_ATTRIBUTE}){{0,50}}+|\d{{1,3}})\s*+/?>"],
    "address": [
        rf"{_NEW_WORD}(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|(?i:www)\.|mailto:)(?=[\w/{{%$]){_URL_REST}",
        rf"(?<![A-Za-z0-9.+-]){_NEW_WORD}[[\w.+-]--[{UNSPACED}]]{{1,64}}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++",
        rf"{_NEW_WORD}(?:[A-Za-z]:|\\|%\w{{1,50}}%)\\(?:{_FILE}(?: [\w()]++){{0,3}}\\)*+(?:{_FILE})?",
        rf"(?<![/<.:)\]}}%_]){_NEW_WORD}(?:~|\.\.?)?(?=/[A-Za-z._])(?:/{_FILE})++/?",
        rf"(?<![A-Za-z0-9./\\@-]){_NEW_WORD}(?:[A-Za-z0-9_-]{{1,63}}+[./\\]){{1,8}}(?<=\.)(?:{_ENDINGS})"
        rf"(?![A-Za-z0-9]|\.\w)(?:/{_URL_REST})?",
        rf"(?<![./\\-]){_NEW_WORD}(?:{_FOLDER}(?:\\(?![nrtN]){_FOLDER})(?:\\{_FOLDER})*+|(?:{_FOLDER}/){{2,}}+(?![\w/])"
        rf"|(?:src|docs?|lib|bin|tests?|config|assets|build|dist|data|static|scripts)(?:/{_FOLDER}){{2,}}+)",
        rf"{_NEW_WORD}(?<!&)(?:@[A-Za-z_]|#[A-Za-z])[A-Za-z0-9_]*+",
    ],
    "placeholder": [
        r"\$?\{\{\{?[^{}\n]*+\}?\}\}|[%$#]?\{(?:[^{}\n]|\{\w*+\})*+\}",
        r"(?<!\d)%(?:[A-Z_]{2,50}%|[a-z_]{3,50}%(?![\w%(]))|%%|\[\[\w{1,50}\]\]",
        r"%(?:\(\w++\)|\d{1,2}\$|(?<!\d%))[-+#0']?(?:\d{0,3}|\*)(?:\.[\d*]{1,3})?[hlz]{0,2}[sdifuxXeEgcr@]",
        r"(?<!\d)%(?:[1-9]|[A-Za-z])(?![A-Za-z0-9])",
        rf"{_NEW_WORD}\$(?:[A-Za-z_][A-Za-z0-9_]*+|\(\w++\))|\\[nrtN]|(?<=\w ):[a-z]{{3,40}}+(?:_[a-z]++)*+(?![\w:])",
    ],
    "identifier": [
        rf"(?<![\\/.-]){_NEW_WORD}(?:{_IDENTIFIER}(?:\.{_IDENTIFIER}){{0,8}}+\(\)|{_SNAKE}(?:\.{_IDENTIFIER}){{0,8}}+"
        r"|(?:(?<=[a-z] )[A-Z]|[a-z])[A-Za-z]{1,40}+(?:\.[A-Za-z]{2,40}+){2,8}+"
        r"|--[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+)",
    ],
    "entity": [r"&(?:#\d{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"],
    "sign": [SIGN],
}
_ANY = regex.compile("|".join(f"(?P<{kind}>{'|'.join(each)})" for kind, each in _PATTERNS.items()), regex.V1)
# Most prose has none.
_MAY_HAVE_ANY = regex.compile(r"[`<@\\/{%$&#_\u20e3\p{So}\p{Extended_Pictographic}]|\w\.\w|--|\(\)| :\w|\[\[")

# In an ICU plural or select, each branch is a text of its own.
_ICU_CHOICE = regex.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|selectordinal|select)\s*+,\s*+(?:offset:\s*+\d++)?")
_ICU = regex.compile(rf"(?P<syntax>(?:{_ICU_CHOICE.pattern}|\}})\s*+=?[\w-]++\s*+\{{|\}}\s*+\}})|\{{[^{{}}]*+\}}|#")


def find_spans(text: str, protect: Sequence[str | re.Pattern[str]] = ()) -> list[Span]:
    """In their order, with no overlap. The caller's patterns come first."""
    spans: list[Span] = []
    for start, end in sorted(match.span() for pattern in protect for match in re.finditer(pattern, text) if match[0]):
        if spans and start < spans[-1].end:
            spans[-1] = replace(spans[-1], end=max(end, spans[-1].end))
        else:
            spans.append(Span(start, end, "protected"))
    if "{" in text and _ICU_CHOICE.search(text):
        found = _ICU.finditer(covered(text, spans, "\0"))
        spans += [Span(each.start(), each.end(), "syntax" if each["syntax"] else "placeholder") for each in found]
    if _MAY_HAVE_ANY.search(text):
        spans += _built_in(covered(text, spans, "\n"))
    return sorted(spans, key=lambda span: span.start)


def _built_in(text: str) -> Iterator[Span]:
    for match in _ANY.finditer(text):
        if match.lastgroup != "entity" or html.unescape(match[0]) != match[0]:
            yield Span(match.start(), match.end(), match.lastgroup)


def covered(text: str, spans: Sequence[Span | Swap], filler: str) -> str:
    """`text` at the same length, with `filler` all over the spans."""
    if not spans:
        return text
    characters = list(text)
    for span in spans:
        characters[span.start : span.end] = filler * (span.end - span.start)
    return "".join(characters)
