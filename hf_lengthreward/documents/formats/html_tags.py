"""HTML as tokens with their places, for a page and for the HTML in Markdown."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.text.markup.passage import Role, Token, text_tokens

from .document import library

# A text token's name says where it stands: between tags, in an unquoted value, or else it is the value's quote.
# In a page within an attribute, that attribute's quote follows.
BETWEEN_TAGS, UNQUOTED = ">", "="

_BLOCKS = re.compile(
    "address|article|aside|base|blockquote|body|caption|center|col|colgroup|datalist|dd|details|dialog|div|dl|dt"
    "|fieldset|figcaption|figure|footer|form|frame|frameset|h[1-6]|head|header|hgroup|hr|html|legend|li|link|main|menu"
    "|meta|nav|noscript|ol|optgroup|option|p|pre|search|section|select|summary|table|tbody|td|template|tfoot|th|thead"
    "|title|tr|ul|audio|video|button|label|textarea"
)
_VOID = re.compile("area|base|br|col|embed|frame|hr|img|input|link|meta|param|source|track|wbr")
_CONTENT = {
    **dict.fromkeys(("code", "kbd", "samp", "tt", "var", "pre", "math", "textarea", "xmp", "plaintext"), Role.WORD),
    **dict.fromkeys(("script", "style", "svg", "iframe", "noembed", "noframes", "rt", "rp"), Role.ASIDE),
}
# The attributes that HTML and ARIA have for text: those of every element, and those of some.
_TEXT_ATTRIBUTE = re.compile(
    "title|alt|placeholder|aria-(?:(?:braille)?(?:label|roledescription)|description|placeholder|(?:value|...index)text)"
)
_OWN_TEXT = {
    "th": "abbr",
    "a": "download",
    "area": "download",
    "optgroup": "label",
    "option": "label",
    "track": "label",
    "iframe": "srcdoc",
}
_TEXT_META = re.compile(r"(?i)application-name|keywords|description|(?:og|twitter):(?:title|description|image:alt)")
_FILE_SUFFIX = re.compile(r"(?:\.\w{1,8}){0,2}\Z")
_ICON_FONT = re.compile(r"(?<!\S)material-(?:icons|symbols)")  # its text is the name of a picture
# After these, the tokenizer would take tags for text: it assumes that scripts run, and that a page is not XHTML.
_NOT_RAW = re.compile(r"(?i)(?<=<)(?:n(?=oscript)|[sti](?=(?:cript|tyle|itle|extarea|frame)[^<>]*/>))")


@dataclass(frozen=True, slots=True)
class Tag(Token):
    is_block: bool = False  # a text ends at it
    content: Role | None = None  # what its element's text is, if that is not as around it
    translates: bool | None = None  # its own texts, if that is not as around it
    texts: tuple[list[Token], ...] = ()  # its own, such as a picture's description
    attributes: dict[str, str] = field(default_factory=dict, compare=False)


def html_tokens(text: str, offset: int = 0) -> Iterator[Token]:
    """`text` starts at `offset` in its file."""
    lines = [0, *(found.end() for found in re.finditer("\n", text))]
    tokens = library("turbohtml").tokenize(_NOT_RAW.sub("x", text), capture_source=True)
    placed = chain(((lines[each.line - 1] + each.col, each) for each in tokens), [(len(text), None)])
    for (start, token), (end, _) in pairwise(placed):
        check_in()
        assert token is not None
        if token.tag:
            raw = text[start : start + len(token.source)]
            yield _tag(raw, offset + start, len(token.tag), dict(token.attrs or ()), token.self_closing)
        elif token.type.name == "TEXT":
            if end == len(text) and (cut_off := re.compile("</?[A-Za-z]").search(text, start)):
                end = cut_off.start()  # a tag that never ends has no token
            yield from text_tokens(text[start:end], offset + start, html.unescape, BETWEEN_TAGS)
        else:
            yield Token(Role.ASIDE, offset + start, offset + end)


def value_spans(tag: str, offset: int) -> dict[str, tuple[int, int, str]]:
    """By name: where each value of a start tag is, within its quotes, and how it is written."""
    plain = re.sub(r"<[^\s/>]+", lambda name: "<" + "x" * (len(name[0]) - 1), tag, count=1)  # a lone <td> is dropped
    element, spans = library("turbohtml").parse_fragment(plain, source_locations=True).children[0], {}
    for name, span in element.source_location.attrs.items():
        if found := re.compile(r"""=\s*(["']?)""").search(tag, span.start_offset, span.end_offset):
            spans[name] = offset + found.end(), offset + span.end_offset - len(found[1]), found[1] or UNQUOTED
    return spans


def escaped_html(text: str, how: str) -> str:
    """A tag may be in a table of Markdown, where a bar would end the cell."""
    for level in how:
        text = html.escape(text, quote=False)
        if level != BETWEEN_TAGS:
            text = text.replace("|", "&#124;").replace(*(("'", "&#39;") if level == "'" else ('"', "&quot;")))
    return text


def _text_attribute(name: str, attributes: dict[str, str]) -> str | None:
    """The attribute that is a text on this element, but not on all."""
    if name == "meta":
        kinds = (attributes.get(each, "").strip() for each in ("name", "property", "itemprop"))
        return "content" if any(map(_TEXT_META.fullmatch, kinds)) else None
    if name == "input":  # a form sends the value of a submit button that has a name
        kind = attributes.get("type", "").lower()
        return "value" if kind in ("button", "reset") or (kind == "submit" and not attributes.get("name")) else None
    return _OWN_TEXT.get(name)


def _own_texts(raw: str, start: int, name: str, attributes: dict[str, str]) -> Iterator[list[Token]]:
    own = _text_attribute(name, attributes)
    wanted = [each for each, value in attributes.items() if value and (each == own or _TEXT_ATTRIBUTE.fullmatch(each))]
    spans = value_spans(raw, 0) if wanted else {}
    for each in filter(spans.__contains__, wanted):
        first, last, how = spans[each]
        if each == "srcdoc":
            yield _inner_page(raw[first:last], start + first, how)
            continue
        kept = _FILE_SUFFIX.search(raw, first, last).start() if each == "download" else last  # type: ignore[union-attr]
        suffix = [Token(Role.ASIDE, start + kept, start + last)] * (kept < last)
        yield [*text_tokens(raw[first:kept], start + first, html.unescape, how), *suffix]


def _inner_page(value: str, start: int, quote: str) -> list[Token]:
    """The tokens of a frame's page, with their places in the outer one. Its options stay, since forms send them."""
    if quote == UNQUOTED or "srcdoc" in value.lower():
        return []
    pieces = [(each.start(), html.unescape(each[0])) for each in re.finditer(r"(?s)&#?\w{1,32};|.", value)]
    places = [*(start + at for at, piece in pieces for _ in piece), start + len(value)]

    def placed(token: Token) -> Token:
        token = replace(token, start=places[token.start], end=places[token.end])
        if not isinstance(token, Tag):
            return replace(token, name=token.name + quote) if token.role is Role.TEXT else token
        texts = tuple([*map(placed, text)] for text in token.texts if all(each.name != UNQUOTED for each in text))
        is_sent = token.name == "option" and "value" not in token.attributes
        return replace(token, texts=texts, content=Role.WORD if is_sent else token.content)

    return [*map(placed, html_tokens("".join(piece for _, piece in pieces)))]


def _tag(raw: str, start: int, name_size: int, attributes: dict[str, str], closes_itself: bool) -> Tag:
    name = raw.lstrip("</")[:name_size].lower()
    role = Role.CLOSES if raw[1] == "/" else Role.ASIDE if closes_itself or _VOID.fullmatch(name) else Role.OPENS
    translates = {"": True, "yes": True, "no": False}.get(attributes.get("translate", "as around it").lower())
    if "notranslate" in (classes := attributes.get("class", "")).split():
        translates = False
    content = Role.ASIDE if _ICON_FONT.search(classes) else _CONTENT.get(name)
    if content is None and translates is not None:
        content = Role.TEXT if translates else Role.WORD
    texts = () if role is Role.CLOSES else tuple(_own_texts(raw, start, name, attributes))
    role, is_block = Role.BREAK if name == "br" else role, bool(_BLOCKS.fullmatch(name))
    return Tag(role, start, start + len(raw), "", name, is_block, content, translates, texts, attributes)
