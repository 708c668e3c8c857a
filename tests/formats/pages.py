"""Pages as other parsers read them, and models for tests of markup."""

import re

import html5lib
from hypothesis import strategies as st

TEXT_ATTRIBUTES = ("title", "alt", "placeholder", "aria-label")
SYNTAX = [
    *"\\`*_{}[]()<>#+-=.!|~$&;:'\"%@?/, \t\n\r",
    "1. ",
    "&amp;",
    "]]>",
    "<b>",
    "</p>",
    "<!--",
    "-->",
    "\\u00",
    "\\N",
]
ANY_TEXT = st.lists(st.sampled_from([*SYNTAX, *"aé語ש😀\x85\u2028"]), min_size=1, max_size=8).map("".join)


def on_words(change):
    """A model that changes the words, and keeps the tags and placeholders."""
    pattern = r"<[^<>]*>|%?\{[^{}]*\}|%[\d$]*\w|([^\W\d]+)"
    return lambda text: re.sub(pattern, lambda found: change(found[1]) if found[1] else found[0], text)


loud = on_words(str.upper)


def outline(page):
    """A page's elements with their depths and other attributes, and its texts."""
    elements, texts = [], []

    def visit(element, depth):
        own = {name: value for name, value in element.attrib.items() if name not in TEXT_ATTRIBUTES}
        elements.append((depth, element.tag, own, sorted(element.attrib)))
        texts.extend([*(element.get(name, "") for name in TEXT_ATTRIBUTES), element.text or ""])
        for child in element:
            visit(child, depth + 1)
            texts.append(child.tail or "")

    visit(html5lib.parse(page, namespaceHTMLElements=False), 0)
    return elements, [" ".join(text.split()) for text in texts if text.strip()]
