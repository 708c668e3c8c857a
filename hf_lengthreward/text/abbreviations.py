"""Full stops that the sentence splitter misjudges."""

import regex

# Something always follows these.
_LEADING = "incl|excl|encl|inkl|exkl|zzgl|attn|viz|cf|resp|approx|appr|ca|env|esp|avg"
# These may end a sentence too, so they go on only before a small letter, a number or a code.
_OTHERS = (
    "tel|tél|fax|mob|para|paras|subpara|par|sect|subsect|art|arts|chap|sched|app|appx|vol|vols|fig|figs|illus|tab|eq|eqn"
    "|ref|refs|num|ext|max|min|mins|est|qty|amt|acc|acct|apt|dept|govt|intl|misc|orig|ver|rev|ed|eds|temp|abbr|abbrev"
    "|assoc|asst|oz|sec|secs|yr|yrs|doc|reg|prev|opp|dist|pos|inv|ex|exh|suppl|cap|abs|alt|lat|pop|ser|ste|mod|qt|gal"
)
_NO_VOWEL = r"[B-DF-HJ-NP-TV-XZb-df-hj-np-tv-xz][b-df-hj-np-tv-xz]{1,4}"
_CODE = r"[\p{Ll}\d\p{Sc}+#§]|\((?:\d|\w\))|[IVX]{2}|\p{Lu}+-?\d|[B-HJ-Z]\b(?!\.)|VAT\b"
_GOES_ON = regex.compile(
    rf"\b(?:(?i:{_LEADING})\K\.(?= )|(?:(?i:{_OTHERS})|{_NO_VOWEL})\K\.(?= (?:{_CODE}))"
    r"|(?<=\p{L} |\.[-–])\p{Lu}\p{Ll}{1,2}\K\.(?= \d)|\p{L}+\K\.(?=[-–/]\p{L}))"
)
# No list has them all. But a writer who begins with a capital does not go on to begin a sentence with a small letter.
_BEFORE_A_SMALL_WORD = regex.compile(r"(?<![\w'’])\p{L}{2,5}\K\.(?= \p{Ll}++(?!\p{Lu}))")
_BEGINS_WITH_A_CAPITAL = regex.compile(r"\P{L}*+\p{Lu}")
# These are English words, though Ill., Miss. and Fed. are abbreviations.
_WORDS = "ill|no|art|may|mar|miss|ore|pa|fig|rep|id|me|con|ok|arc|fed|la|op|ken|sec|hon|gen|bros"
_LONE_LETTER = r"(?<=\p{Ll} )I|(?<=\b(?i:plan|vitamin|option|an?) )[A-F]"  # no initial
_ENDS = regex.compile(
    rf"(?<![\w.'’])(?:{_WORDS}|OK|Ok|No|Me|May|{_LONE_LETTER})(?=\. +\W?(?:\p{{Lu}}\p{{Ll}}|I['’ ]|A \p{{Ll}}))"
    r"|(?<![\w.'’])(?:ILL|NO|ME|OK|MAY)(?=\. +\p{Lu}+[ '’.!?])"
)
_ELLIPSIS = regex.compile(r"…(?= +\p{Lu}\p{Ll})")


def with_plain_full_stops(text: str, language: str | None) -> str:
    """`text` at the same length, so changed that the splitter finds its sentence ends."""
    if _BEGINS_WITH_A_CAPITAL.match(text):
        text = _BEFORE_A_SMALL_WORD.sub("_", text)
    text = _ELLIPSIS.sub(".", _GOES_ON.sub("_", text))
    return _ENDS.sub(lambda word: word[0][:-1] + "_", text) if language in (None, "en") else text
