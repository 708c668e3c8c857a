"""Full stops that the sentence splitter misjudges."""

import regex

# Something always follows these.
_LEADING = "incl|excl|inkl|exkl|zzgl|attn|viz|cf|resp|approx|ca|env|esp"
# These may end a sentence too, so they go on only before a small letter, a number or a code.
_OTHERS = (
    "tel|tél|fax|mob|para|paras|par|sect|subsect|art|arts|ch|chap|cl|sched|app|appx|vol|vols|fig|figs|tab|eq|eqn|ref|refs"
    "|nr|num|ext|max|min|mins|avg|est|qty|amt|acct|apt|bldg|dept|govt|intl|misc|orig|ver|rev|ed|eds|temp|abbr|assoc|asst"
    "|mgr|tbsp|tsp|oz|lb|lbs|pt|pts|sq|ft|hr|hrs|sec|secs|yr|yrs|wk|wks|pg|pcs|doc|reg|prev|std|opp|dist|mfg|pkg"
)
_GOES_ON = regex.compile(
    rf"\b(?:(?i:{_LEADING})\K\.(?= )|(?i:{_OTHERS})\K\.(?= (?:[\p{{Ll}}\d\p{{Sc}}+#§]|\(\d|[IVX]{{2}}|\p{{Lu}}+-?\d)))"
)
# In small letters these are English words, though Ill., Miss. and Fed. are abbreviations.
_ENDS = regex.compile(
    r"(?<= )(?:ill|no|art|may|mar|miss|ore|pa|fig|rep|id|me|con|ok|OK|arc|fed|la|op|ken|sec|hon|gen|bros)"
    r"(?=\. +\W?\p{Lu}\p{Ll})"
)


def with_plain_full_stops(text: str, language: str | None) -> str:
    """`text` at the same length, so changed that the splitter finds its sentence ends."""
    text = _GOES_ON.sub("_", text)
    return _ENDS.sub(lambda word: "z" * len(word[0]), text) if language in (None, "en") else text
