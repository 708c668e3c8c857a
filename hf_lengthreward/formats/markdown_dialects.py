"""What site generators add to Markdown. The parser is shown a text of the same length, which has only what it knows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import regex

from ..markup.passage import LINK, Role, Token
from ..markup.templates import TEMPLATES, without_templates
from .html_tags import Tag
from .markdown_tokens import Labels, MarkdownTokens

_LINE_START = r"(?<=(?:\A|\n)[ \t>]{0,40})"
_BOX = r"""!!!|\?\?\?|===[!+]? ["']"""  # in MkDocs: a note, a folded note, a tab
_ATTRIBUTES = r"\{:? ?(?:[.#][\w-]|[\w-]{1,40}=)[^{}`\n]*+\}"
_IN_FORMULA = r"(?:(?!\n\n|\]\(|\\+[\[\]()])[^`])"
_BLOCKS = (
    rf"(?:{_BOX}|--8<--|\*\[[^\[\]\n]++\]:).*+",  # with included files and abbreviations
    r":::.*+(?:\n[ \t]*+:[\w-]++:.*+)*+(?:\n[ \t]++(?:options|handler):(?:.*+\n[ \t]++(?=[\w#-]))*+.*+)?",
    r"\[\[autodoc\]\].*+(?:\n[ \t]++- .*+)*+",
    r"""(?:import\ [^\n`]*?\ from\ ["'][^\s`]++|\([\w.:-]++\)=)(?=[ \t]*+(?:\n|\Z))""",  # with the target of a link
    r"\[(?:TOC|!\w{1,40})\](?![(\[:])",
)
_WORDS = (
    r"\[\[[^\[\]`\n]*+\]\](?![(\[])",  # a link to a wiki
    r"(?<!\S)https?://[[!-~]--[<>()\[\]\\`*|]]+(?<![_~.,:;!?'\"])",
    r"\{[\w:-]{1,40}\}(?=`)",  # the role of the code that follows
    r"(?<![\w+])\+\+[\w-]++(?:\+[\w-]++)*+\+\+",  # keys
    # A formula. Between escaped brackets there may be prose too, which has words and no operator.
    rf"(?<!\\)\\\\?[(\[](?:(?={_IN_FORMULA}*?(?:[=+^{{]|\\[A-Za-z]))|(?!{_IN_FORMULA}*?\p{{L}}{{3}}))"
    rf"{_IN_FORMULA}++\\\\?[)\]]",
)
_COVERED = (
    r"(?P<BREAK>\{\{[<%] ?(?:highlight|mermaid|katex)\b(?:[^{]|\{(?!\{[<%]))*+\{\{[<%] ?/\w++ ?[>%]\}\})"
    rf"|{TEMPLATES}|(?P<BREAK>(?=[-*(i:!?=\[]){_LINE_START}(?:{'|'.join(_BLOCKS)})|{_ATTRIBUTES})"
    rf"|(?P<WORD>{'|'.join(_WORDS)})|(?P<ASIDE>(?<![\w:]):[a-z][a-z\d_+-]{{0,40}}+:(?!\w))"
)
# The content of a box or a definition is indented as that of a list's item is, so it is shown as one.
_ITEM = regex.compile(rf"(?=[!?=:]){_LINE_START}(?:(?={_BOX}).{{4}}(?=.)|:(?=[ \t]+\S))")
_TITLED_ALERT = re.compile(r">[ \t]*\[!\w+\].*")


def tokens_of(text: str, labels: Labels, check_depth: Callable[[int, int], None]) -> Iterator[Token]:
    covered = without_templates(text, _COVERED)
    reader = MarkdownTokens(shown := _with_items(covered, text), labels)
    reader.read(check_depth)
    title_ends, last = {found.end() for found in _TITLED_ALERT.finditer(text)}, None
    for token in reader.tokens:
        span = slice(token.start, token.end)
        # An item's dash is text where no list can start, and must not be written.
        if token.role is Role.TEXT and (shown[span] != covered[span] or token.start in title_ends):
            token = Token(Role.BREAK, token.start, token.end)
        if last and last.end == token.start and last.start not in labels and _belongs_to(last, token, text[span]):
            last = replace(last, end=token.end)
        else:
            yield from [last] if last else ()
            last = token
    yield from [last] if last else ()


def _with_items(covered: str, text: str) -> str:
    parts, done = list[str](), 0
    for found in _ITEM.finditer(text):
        parts += covered[done : found.start()], "-".ljust(len(found[0]))
        done = found.end()
    return "".join(parts) + covered[done:]


def _belongs_to(last: Token, token: Token, raw: str) -> bool:
    """Code stays with its role, and attributes with their link, picture or code."""
    if token.role is Role.WORD:
        return last.role is Role.WORD and not (last.name or token.name)
    is_picture = isinstance(last, Tag) and bool(last.texts) and not last.name
    takes_attributes = is_picture or last.role is Role.WORD or (last.role, last.name) == (Role.CLOSES, LINK)
    return takes_attributes and token.role is Role.BREAK and bool(regex.fullmatch(_ATTRIBUTES, raw))
