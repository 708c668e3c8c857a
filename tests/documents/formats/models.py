"""Models for tests of markup."""

from hypothesis import strategies as st

from tests.documents.formats.outlines import on_words

SYNTAX = [
    *"\\`*_{}[]()<>#+-=.!|~$&;:'\"%@?/, \t\n\r",
    "1. ",
    "&amp;",
    "]]>",
    "<b>",
    "</p>",
    "<!--",
    "\\u00",
    "\\N",
    ": ",
]
ANY_TEXT = st.lists(st.sampled_from([*SYNTAX, *"aé語ש😀\x85\u2028"]), min_size=1, max_size=8).map("".join)

loud = on_words(str.upper)
