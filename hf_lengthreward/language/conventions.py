"""What CLDR does not say about a language. One that has no entry here gets the defaults, which assume nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Conventions:
    # Full stops. Each is a regular expression for the word before one, and corrects the sentence splitter.
    leading_abbreviations: str = ""  # something always follows these
    other_abbreviations: str = ""  # these may end a sentence, so it goes on only before a small letter or a number
    plain_words: str = ""  # these look like abbreviations, and are none
    # Letter case.
    capital_nouns: bool = False
    capital_words: tuple[str, ...] = ()  # these have a capital anywhere in a sentence
    capitals: tuple[str, str] = ("", "")  # small letters, and their capitals where those are not Unicode's default
    # Spelling.
    letters: str = ""  # its small letters beyond a to z; by default, those that CLDR's dates have
    misspelled: tuple[str, str] = ("", "")  # letters that old training data has, and the right ones
    letter_places: tuple[tuple[str, str], ...] = ()  # rare letters, and where each stands: a pattern with _ for it
    spaced_marks: str = ""  # punctuation that has a space before it
    # Numbers. The strings are regular expressions too.
    below_zero: str = ""  # beside CLDR's word for minus
    number_words: Mapping[int, str] = field(default_factory=dict)  # beside those that CLDR spells out
    plural_noun: str = ""  # what follows a count that is not 1


_FRENCH = Conventions(
    leading_abbreviations="env|cf|mme|mlle",
    other_abbreviations="tél|fax|art|chap|vol|fig|réf|max|min",
    plain_words="art|vol",
    letters="àâæçéèêëîïôœùûüÿ",
    letter_places=(("ë", "[ao]_(?:l|lle|n)s?$|(?:o|gu)_s?$"), ("ï", "[aou]_"), ("œ", "(?:^|[^aeiouy])_(?:u|il)")),
    spaced_marks="!?;:»",
    below_zero="sous zéro",
)
CONVENTIONS = {
    "az": Conventions(capitals=("iı", "İI")),
    "de": Conventions(
        leading_abbreviations="inkl|exkl|zzgl|ca",
        other_abbreviations="tel|fax|art|abs|max|min|ref|tab|abb|kap",
        plain_words="Art",
        capital_nouns=True,
        letters="äöüß",
        below_zero="unter null",
    ),
    "el": Conventions(capitals=("άέήίόύώΐΰ", "ΑΕΗΙΟΥΩΪΫ")),
    "en": Conventions(
        leading_abbreviations="incl|excl|encl|attn|viz|cf|resp|approx|appr|ca|esp|avg",
        other_abbreviations=(
            "tel|fax|mob|para|paras|subpara|par|sect|subsect|art|arts|chap|sched|app|appx|vol|vols|fig|figs|illus|tab"
            "|eq|eqn|ref|refs|num|ext|max|min|mins|est|qty|amt|acc|acct|apt|dept|govt|intl|misc|orig|ver|rev|ed|eds"
            "|temp|abbr|abbrev|assoc|asst|oz|sec|secs|yr|yrs|doc|reg|prev|opp|dist|pos|inv|ex|exh|suppl|cap|abs|alt"
            "|lat|pop|ser|ste|mod|qt|gal|env"
        ),
        plain_words=(
            "ill|no|art|may|mar|miss|ore|pa|fig|rep|id|me|con|ok|arc|fed|la|op|ken|sec|hon|gen|bros|Ok|No|Me|May"
            r"|(?<=\p{Ll} )I|(?<=\b(?i:plan|vitamin|option|an?) )[A-F]"
        ),
        capital_words=("I",),
        below_zero="below|negative",
        number_words={1: "hundred thousand million billion", 10: "decade", 12: "dozen noon midday", 14: "fortnight"},
        plural_noun=r"(?:\w+ ){0,2}(?:\w\w+[^\Wsu]s|people|children)\b",
    ),
    "es": Conventions(
        leading_abbreviations="aprox|sra|srta|dra|EE",
        other_abbreviations="tel|art|pág|núm|máx|mín|cap|vol|fig",
        plain_words="no|mar",
        letters="áéíñóúü",
        below_zero="bajo cero",
    ),
    "fr": _FRENCH,
    "fr-CA": replace(_FRENCH, spaced_marks=":»"),
    "ja": Conventions(below_zero="零下|氷点下"),
    "ko": Conventions(below_zero="영하"),
    "lb": Conventions(capital_nouns=True),
    "ro": Conventions(letters="ăâîșț", misspelled=("şţŞŢ", "șțȘȚ"), below_zero="sub zero"),
    "ru": Conventions(below_zero="ниже нуля|мороза"),
    "tr": Conventions(capitals=("iı", "İI"), letters="âçğıöşü", below_zero="sıfırın altında"),
    "zh": Conventions(below_zero="零下|負"),
}

# CLDR has these, but neither Babel nor ICU's bindings pass them on.
QUOTATION_MARKS = {
    ("«", "»"): "be ca el fa fr hy it kk nb nn no pt-PT ru sq uk",
    ("„", "“"): "bg cs de et hr is ka lb lt mk sk sl",
    ("„", "”"): "hu pl ro",
    ("”", "”"): "fi he sv",
    ("“", "”"): "zh",
    ("「", "」"): "ja zh-Hant zh-TW zh-HK",
}
