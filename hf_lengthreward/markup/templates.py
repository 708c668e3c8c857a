"""The tags of a site's templates, and the like, which are replaced before a browser or a Markdown parser sees a page.

So each is covered before the page is parsed, by as many copies of a rare punctuation mark as it has characters.
"""

import re
from collections.abc import Callable, Iterator

import regex

from .passage import Role, Token
from .patterns import INDEXED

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
    """Of a text that may have covered tags. The white space at its edges, and at theirs, comes apart."""
    for place, part in enumerate(_COVERED.split(raw)):
        if place % 2:
            yield Token(_ROLES[part[0]], start, start := start + len(part))
            continue
        before, core, after = part.partition(part.strip(" \t\n\f") or " ")
        for each in filter(None, (before, core, after)):
            yield Token(Role.TEXT, start, start := start + len(each), unescaped(each), name)
