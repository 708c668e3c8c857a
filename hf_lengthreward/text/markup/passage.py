"""`Passage`: a document's text with inline markup, as the model is shown it, and the way back to that markup."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import count

import regex

from .message import has_choice
from .pairs import partners
from .patterns import INDEXED

LINK = "a"  # the name of a link's tokens, in every format

_SHOWN = r'</?g\d+>|<x\d+/>|<br id="\d+"/>|\{\d+\}'
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML has no way to write these


class Role(Enum):
    """What a token is to its sentence. The value is what the model is shown: the `Translator` knows these forms."""

    TEXT = ""
    OPENS = "<g{}>"
    CLOSES = "</g{}>"
    WORD = "{{{}}}"  # such as a piece of code
    ASIDE = "<x{}/>"  # such as an icon or a footnote's number
    BREAK = '<br id="{}"/>'  # no sentence goes across it


@dataclass(frozen=True, slots=True)
class Token:
    role: Role
    start: int  # in the file's text
    end: int
    text: str = ""  # without its escapes. A WORD that has a text is shown as that, unless it would be ambiguous.
    name: str = ""  # the two tags of a pair have the same

    @property
    def is_blank(self) -> bool:
        return self.role is Role.TEXT and not self.text.strip(" \t\n\f")


def pairs_in(tokens: Sequence[Token]) -> dict[int, int]:
    """For the place of each token that opens a pair, the place of the one that closes it."""
    tags = (each for each in enumerate(tokens) if each[1].role in (Role.OPENS, Role.CLOSES))
    return dict(partners((at, tag.name, tag.role is Role.OPENS, tag.role is Role.CLOSES) for at, tag in tags))


class Passage:
    """In `source`, each token that is no text is a simple tag or a stand-in, which the text itself does not have."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        prose = "".join(token.text for token in tokens if token.role is Role.TEXT)
        taken = {number for each in re.findall(_SHOWN, prose) for number in re.findall(r"\d+", each)}
        numbers = (number for number in count() if str(number) not in taken)
        ends, closers, shown = pairs_in(tokens), dict[int, str](), []
        self._codes: dict[str, Token] = {}
        for at, token in enumerate(tokens):
            if token.role is Role.TEXT:
                shown.append(token.text)
                continue
            if at in ends:
                name, closers[ends[at]] = Role.OPENS.value.format(n := next(numbers)), Role.CLOSES.value.format(n)
            elif token.role in (Role.OPENS, Role.CLOSES):
                name = closers.get(at) or Role.ASIDE.value.format(next(numbers))
            elif token.text and token.text not in self._codes and token.text not in prose:
                name = token.text
            else:
                name = token.role.value.format(next(numbers))
            shown.append(name)
            self._codes[name] = token
        self.source = "".join(shown)

    def shown(self, translation: Iterable[Token]) -> str:
        """A translation that the file has, with the names that its codes have in the source."""
        names: dict[tuple[Role, str], list[str]] = {}
        for shown, code in reversed(self._codes.items()):
            names.setdefault((code.role, code.name), []).append(shown)

        def name_of(code: Token) -> str:
            own = names.get((code.role, code.name), [f"{{{code.name}}}"])
            return own.pop() if len(own) > 1 else own[0]

        return "".join(token.text if token.role is Role.TEXT else name_of(token) for token in translation)

    def pieces(self, translation: str) -> list[str | Token]:
        """Its texts, which are yet to be escaped, and the tokens between them."""
        return [self._codes.get(each, each) for each in self._split(translation) if each]

    def accepts(self, translation: str) -> bool:
        """Whether it has all the markup, nested as in the source. Each further form of a plural has it again."""
        if {*_CONTROL.findall(translation)} - {*self.source}:
            return False
        found, wanted = self._nesting(translation), self._nesting(self.source)
        return {*found} == {*wanted} if has_choice(self.source) else sorted(found) == sorted(wanted)

    def _split(self, text: str) -> list[str]:
        """Texts, and between them the names of the codes."""
        own = sorted((name for name, code in self._codes.items() if name == code.text), key=len, reverse=True)
        parts, done = list[str](), 0
        for found in re.finditer("|".join([_SHOWN, *map(re.escape, own)]), text) if self._codes else ():
            if found[0] in self._codes:
                parts += text[done : found.start()], found[0]
                done = found.end()
        return [*parts, text[done:]]

    def _nesting(self, text: str) -> list[tuple[str, str]]:
        """Each code, and what must stay true of its place. A word may change its pair, but links do not nest."""
        found, around, last_break = [], [""], ""
        for name in self._split(text)[1::2]:
            if name.startswith("<g"):
                found.append((name, around[-1]))
                around.append(name)
            elif name.startswith("</g"):
                found.append((name, around.pop() if around[1:] else ""))
            elif self._codes[name].role is Role.BREAK:
                found.append((name, around[-1] + last_break))
                last_break = name
            else:
                links = (each for each in around[1:] if self._codes[each].name == LINK)
                found.append((name, "".join(links) if self._codes[name].name == LINK else ""))
        return found


# A site's template tags are gone by the time that a browser or a Markdown parser sees the page. So before we parse it,
# each tag is covered with a rare punctuation mark, at the same length.
_FILLERS = {Role.WORD: "\u2e1a", Role.ASIDE: "\u2e1b", Role.BREAK: "\u2e1e"}
_ROLES = {filler: role for role, filler in _FILLERS.items()}
_COVERED = re.compile(f"({'|'.join(f'{filler}+' for filler in _ROLES)})")

# Jinja, Liquid, Handlebars, Go, ERB and PHP. A group's name is the role.
TEMPLATES = (
    r"(?P<BREAK>\{% highlight (?:[^{]|\{(?!%))*+\{% endhighlight %\}"
    r"|\{\{(?=[#/<%^>!]|-? ?(?:if|else|end|range|with)\b)[^{}`]*+\}\}|\{%[^%`]*+%\}|\{#[^{}`\n]*+\}"
    r"|<%(?!=)[^%`]*+%>|<\?php[^?`]*+\?>)"
    r"|(?P<WORD>\{\{\{?[^{}`]*+\}\}\}?|<%=[^%`]*+%>|<\?=[^?`]*+\?>|"
    rf"(?<![&#<]){INDEXED})"
)


def without_templates(text: str, pattern: str = TEMPLATES) -> str:
    return regex.sub(pattern, lambda found: _FILLERS[Role[found.lastgroup]] * len(found[0]), text, flags=regex.V1)


def text_tokens(raw: str, start: int, unescaped: Callable[[str], str], name: str) -> Iterator[Token]:
    """The tokens of a text in which template tags may be covered. White space at an edge is a token of its own."""
    for place, part in enumerate(_COVERED.split(raw)):
        if place % 2:
            yield Token(_ROLES[part[0]], start, start := start + len(part))
            continue
        before, core, after = part.partition(part.strip(" \t\n\f") or " ")
        for each in filter(None, (before, core, after)):
            yield Token(Role.TEXT, start, start := start + len(each), unescaped(each), name)
