"""Links to a page's own headings. A heading's id is made from its text, so a translated one gets an anchor.

The anchor has the old id. That works however a site makes its ids, and the links can stay as they are.
"""

import html
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple
from urllib.parse import unquote

import regex

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.text.markup.passage import Role, Token

from .file_text import Edit, FileText
from .html_tags import Tag

HEADING, ENDS_HEADING = "Heading", "/Heading"  # the names of the tokens around one of Markdown's

_HEADING_TAG = re.compile(rf"h[1-6]|{HEADING}|{ENDS_HEADING}")
_NOT_IN_SLUG = regex.compile(r"[^\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc} -]")
_FIXED_ID = re.compile(r"\{:? ?#([\w:.-]+)[^{}\n]{0,200}\}")  # as in "## Install {#install}"


class _Heading(NamedTuple):
    slug: str  # its id on GitHub
    start: int  # of its text
    element: str  # for its anchor. A heading of HTML may lie inside a link, and links do not nest.


def inner_links(tokens: Sequence[Token], file: FileText) -> Iterator[re.Match[str]]:
    """The first group of each is the id that it leads to."""
    target = rf"""(?:(?:\./)?{re.escape(os.path.basename(file.name))})?#([^\s"'<>()]+)"""
    inline = re.compile(rf"""(?:\]\([\s>]*<?|\s(?i:href)\s*=\s*["']?){target}""")
    for token in tokens:
        if isinstance(token, Tag) or token.role is Role.CLOSES:
            yield from inline.finditer(file.text, token.start, token.end)
    yield from re.finditer(rf"\]:[\s>]{{0,80}}<?{target}", file.text)


def anchor_edits(old: Sequence[Token], source: FileText, new: Sequence[Token], output: FileText) -> list[Edit]:
    """What `output` needs so that each link leads to the heading that it led to in `source`."""
    headings = list(zip(_headings(old, source.text), _headings(new, output.text), strict=False))
    by_slug = {_loosely(was.slug): (was, now) for was, now in reversed(headings)}
    by_slug |= {was.slug: (was, now) for was, now in headings}
    slugs = {now.slug for _, now in headings}
    fixed = {each.attributes.get("id") for each in new if isinstance(each, Tag)} | {*_FIXED_ID.findall(output.text)}
    fixed |= {each.attributes.get("name") for each in new if isinstance(each, Tag) and each.name == "a"}
    edits, ids = list[Edit](), dict[str, str]()
    for link in inner_links(new, output):
        wanted = unquote(html.unescape(link[1]))
        if wanted in fixed or not (found := by_slug.get(wanted) or by_slug.get(_loosely(wanted))):
            continue
        was, now = found
        if was.slug == now.slug:
            continue
        if wanted not in ids:
            free = (name for n in count(1) if (name := f"{wanted}-{n}") not in slugs and name not in by_slug)
            ids[wanted] = next(free) if wanted in slugs else wanted
            slugs.add(ids[wanted])
            edits.append((now.start, now.start, f'<{now.element} id="{html.escape(ids[wanted])}"></{now.element}>'))
        if ids[wanted] != wanted:  # another heading's translation has taken the id
            edits.append((link.end(), link.end(), ids[wanted].removeprefix(wanted)))
    return edits


def _headings(tokens: Sequence[Token], text: str) -> Iterator[_Heading]:
    edges = [at for at, token in enumerate(tokens) if isinstance(token, Tag) and _HEADING_TAG.fullmatch(token.name)]
    repeats = Counter[str]()
    for first, last in pairwise(edges):
        check_in()
        opener, inner = tokens[first], tokens[first + 1 : last]
        if opener.name != HEADING and opener.role is not Role.OPENS:
            continue
        shown = "".join(_shown(token, text) for token in inner).strip()
        slug = stem = _NOT_IN_SLUG.sub("", shown.lower()).replace(" ", "-")
        while slug in repeats:
            repeats[stem] += 1
            slug = f"{stem}-{repeats[stem]}"
        repeats[slug] = 0
        starts = (token.start for token in inner if token.start < token.end and not token.is_blank)
        yield _Heading(slug, next(starts, opener.end), "a" if opener.name == HEADING else "span")


def _shown(token: Token, text: str) -> str:
    raw = text[token.start : token.end]
    return raw if token.role is Role.WORD or (token.role is Role.ASIDE and raw.startswith(":")) else token.text


def _loosely(slug: str) -> str:
    """Sites differ in what they do with capitals, accents and signs."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", slug.lower()))) or slug
