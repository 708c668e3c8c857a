"""HTML: a whole page, or a fragment of one. No tree is built, so nothing is added, closed or moved."""

import html
import re
from collections.abc import Iterator, Sequence

from hf_lengthreward.text.language.language import Language
from hf_lengthreward.text.markup.passage import Role, Token, text_tokens, without_templates

from .document import Result
from .file_text import Edit
from .html_tags import Tag, html_tokens, value_spans
from .page import Page

_CHARSET = re.compile(r"""(?i)<(?:meta\s[^<>]{0,200}?charset|\?xml\s[^<>]{0,200}?encoding)\s*=[\s"']*([\w-]+)""")
_AS_BROWSERS_READ = {"iso-8859-1": "cp1252", "us-ascii": "cp1252", "gb2312": "gbk", "utf-16": "utf-8"}


class WebPage(Page):
    suffixes = ("html", "htm", "xhtml")

    @staticmethod
    def declared_encoding(head: bytes) -> str | None:
        found = _CHARSET.search(head.decode("latin-1"))
        return found and _AS_BROWSERS_READ.get(found[1].lower(), found[1])

    def find_tokens(self, text: str) -> Iterator[Token]:
        self._text = without_templates(text)
        return html_tokens(self._text)

    def own_edits(self, results: Sequence[Result]) -> list[Edit]:
        tags = [token for token in self.tokens if isinstance(token, Tag) and token.role is not Role.CLOSES]
        needs_utf8 = not all(result.text.isascii() for result in results) and self.file.text.isascii()
        return [*self._encoding(tags, needs_utf8), *(edit for tag in tags for edit in self._language(tag))]

    def _encoding(self, tags: Sequence[Tag], is_needed: bool) -> list[Edit]:
        places = [*self.tokens[:1], *(tag for tag in tags if tag.name == "meta")]
        if declared := [found for each in places if (found := _CHARSET.match(self._text, each.start, each.end))]:
            return [(*found.span(1), "utf-8") for found in declared if found[1].lower() != "utf-8"]
        heads = [tag for tag in tags if tag.name == "head" and is_needed]
        return [(head.end, head.end, '<meta charset="utf-8"/>') for head in heads[:1]]

    def _language(self, tag: Tag) -> Iterator[Edit]:
        """Set `lang` and `dir` on the page, and on any element that says that it is in the source's language."""
        (source, target), has = self.options.languages, tag.attributes
        in_source = source and "lang" in has and Language.of(has["lang"]).code == source.code and not tag.content
        if not target or not (in_source or tag.name in ("html", "body")):
            return
        wanted = {"lang": target.tag, "xml:lang": target.tag, "dir": target.direction}
        spans = value_spans(self._text[tag.start : tag.end], tag.start)
        yield from ((*spans[name][:2], wanted[name]) for name in wanted if name in spans and has[name] != "auto")
        needed = ["lang"] * (tag.name == "html") + ["dir"] * (target.direction == "rtl" and tag.name != "body")
        if added := "".join(f' {name}="{wanted[name]}"' for name in needed if name not in spans):
            yield tag.start + 1 + len(tag.name), tag.start + 1 + len(tag.name), added


class Fragment(WebPage):
    """HTML that a program sends. With no block element it is a message or a comment, whose line breaks are meant."""

    front_matter = None

    def find_tokens(self, text: str) -> Iterator[Token]:
        tokens = list(super().find_tokens(text))
        has_blocks = any(isinstance(token, Tag) and token.is_block for token in tokens)
        for token in tokens:
            if token.role is Role.TEXT and not has_blocks:
                lines = without_templates(text[token.start : token.end], r"(?P<BREAK>\n)")
                yield from text_tokens(lines, token.start, html.unescape, token.name)
            else:
                yield token
