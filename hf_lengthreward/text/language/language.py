"""`Language`: one language's facts, from CLDR through langcodes, Babel and ICU."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from .scripts import OTHER_UNSPACED_SCRIPTS, main_script


@dataclass(frozen=True)
class Conventions:
    """What CLDR does not say about a language. One that has no entry gets these defaults, which assume nothing."""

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
        leading_abbreviations="incl|excl|encl|attn|viz|cf|resp|approx|appr|ca|esp|avg"
        "|(?-i:Ms|Mx|Messrs|Fr|Rt|Hon|Amb|Det|Insp|Atty|Cllr)",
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

# Each pair of marks, and the languages that use it. CLDR has them,
# but neither Babel nor ICU's bindings pass them on.
QUOTATION_MARKS = {
    ("«", "»"): "be ca el fa fr hy it kk nb nn no pt-PT ru sq uk",
    ("„", "“"): "bg cs de et hr is ka lb lt mk sk sl",
    ("„", "”"): "hu pl ro",
    ("”", "”"): "fi he sv",
    ("“", "”"): "zh",
    ("「", "」"): "ja zh-Hant zh-TW zh-HK",
}


# Of opus-mt and M2M100. In ISO 639, these are other languages or none.
_MODEL_CODES = {"pob": "pt-BR", "zhs": "zh-Hans", "zht": "zh-Hant", "ns": "nso"}
_NO_LANGUAGE = (None, "mul", "mis", "zxx")
# As models and locales write it: >>fra<<, <2fr>, __fr__, fr_FR.UTF-8, sr@latin, Portuguese (Brazil).
_SPELLING = re.compile(r"(?:>>|<2|__)?(?P<main>[^<>(@.]*?)(?:<<|>|__|\.[\w-]+)?(?: ?[(@](?P<variety>[^()]*)\)?)?")
_T5_TASK = re.compile(r"\s*translate (?:from )?(?:(\w[\w ]*?) )??(?:to|into) (\w[\w ]*?)\s*:", re.IGNORECASE)


@dataclass(frozen=True)
class Language:
    """`Language()` is the neutral one, for text in a language that nobody has named. It is false."""

    code: str = ""  # the shortest: "pt"
    script: str = ""  # "Latn"; the usual one if none was given
    region: str = ""  # "BR"

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(spelling: str | None) -> "Language":
        """From a code in any standard's or model's form, or a name in any language. Else the neutral one."""
        import langcodes

        parts = _SPELLING.fullmatch((spelling or "").strip()[:100])
        if not parts or not (main := parts["main"].strip()):
            return NEUTRAL
        tag = _MODEL_CODES.get(main.lower(), main)
        if not langcodes.tag_is_valid(tag):
            first = re.split("[_-]", tag)[0]  # models add parts that are no standard's, as in zho_yue
            tag = _named("language", main) or (first if langcodes.tag_is_valid(first) else "und")
        found = langcodes.Language.get(tag)
        if found.language != "tw":  # CLDR takes Twi for Akan, but NLLB has both
            found = found.prefer_macrolanguage()
        if found.language in _NO_LANGUAGE:
            return NEUTRAL
        variety = parts["variety"] or ""
        script = found.script or _named("script", variety)
        region = ("" if found.territory == "XX" else found.territory) or _named("territory", variety)
        usual = langcodes.Language.make(found.language, territory=region or None).maximize().script
        return Language(found.language or "", script or usual or "", region)

    def __bool__(self) -> bool:
        return bool(self.code)

    def is_like(self, other: "Language") -> bool:
        """Whether they are one language, in whatever script or region. Written "Norwegian" is Bokmål."""
        return self.code == other.code or {self.code, other.code} == {"no", "nb"}

    def or_by_script(self, text: str) -> "Language":
        """The neutral language becomes Chinese, Japanese, Korean or Thai, say, if `text` is in that script."""
        if self or not (script := main_script(text)):
            return self
        import langcodes

        return Language(langcodes.Language.make(script=script).maximize().language or "", script)

    @property
    def tag(self) -> str:
        """As in HTML and XLIFF: "de", "pt-BR", "sr-Latn"."""
        has_usual_script = self.script == Language.of("-".join(filter(None, [self.code, self.region]))).script
        return "-".join(filter(None, [self.code, "" if has_usual_script else self.script, self.region]))

    @property
    def locale(self) -> str:
        """As in gettext and Java: "pt_BR"."""
        return self.tag.replace("-", "_")

    @property
    def name(self) -> str:
        """In English. Empty for a language that CLDR has no name for."""
        return Language.of("en").cldr.languages.get(self.code, "")

    @property
    def cldr(self) -> Any:
        """Babel's `Locale`: the language's own, or else CLDR's root."""
        return _cldr(self)

    @property
    def conventions(self) -> Conventions:
        return CONVENTIONS.get(f"{self.code}-{self.region}") or CONVENTIONS.get(self.code) or Conventions()

    @property
    def is_ideographic(self) -> bool:
        return self.script in ("Hans", "Hant", "Hani", "Jpan", "Hira", "Kana")

    @property
    def has_spaces(self) -> bool:
        """Between its words."""
        return not self.is_ideographic and self.script not in OTHER_UNSPACED_SCRIPTS

    @property
    def direction(self) -> str:
        """As in HTML: "ltr" or "rtl"."""
        return self.cldr.text_direction

    def upper(self, text: str) -> str:
        return text.translate(str.maketrans(*self.conventions.capitals)).upper()

    def lower(self, text: str) -> str:
        return text.replace("İ", "i").replace("I", "ı" if "ı" in self.conventions.capitals[0] else "i").lower()

    def capitalized(self, text: str) -> str:
        """With a capital at its start, which keeps its accent, and the rest as it is."""
        return (self.upper(text[:1]) if text[:1] in "iı" else text[:1].title()) + text[1:]

    def has_letter(self, letter: str) -> bool:
        """Whether its own words have this letter. The neutral language has them all."""
        small = self.lower(letter).translate(str.maketrans(*self.conventions.misspelled))
        return not self or small.isascii() or small in (self.conventions.letters or _letters(self))

    def spelled_out(self, number: int, style: str = "spellout") -> str:
        """In words, or with `style="ordinal"` as in "3rd"."""
        return _number_format(self, style).format({"n": number})


NEUTRAL = Language()


class Languages(NamedTuple):
    source: Language = NEUTRAL
    target: Language = NEUTRAL

    @classmethod
    def of(cls, source: str | None = None, target: str | None = None, prefix: str = "") -> "Languages":
        """A side that is not given may be named by the prefix: "translate English to German: ", or ">>deu<< "."""
        task = _T5_TASK.match(prefix[:200])
        named = task.groups() if task else (None, prefix if prefix.startswith((">>", "<2")) else None)
        return cls(Language.of(source) or Language.of(named[0]), Language.of(target) or Language.of(named[1]))

    @classmethod
    def of_model(cls, source: str | None, target: str | None) -> "Languages":
        """An opus-mt model may be made for a family, such as "roa", which is no language."""
        return cls(*(language if language.name else NEUTRAL for language in map(Language.of, (source, target))))

    def named_in(self, prefix: str) -> str:
        """A prefix such as T5's, with these languages in place of those that it names."""
        task = _T5_TASK.match(prefix[:200])
        for group, language in ((2, self.target), (1, self.source)):
            if task and task[group] and language and language != Language.of(task[group]):
                prefix = prefix[: task.start(group)] + language.name + prefix[task.end(group) :]
        return prefix

    def or_else(self, others: "Languages") -> "Languages":
        return Languages(self.source or others.source, self.target or others.target)


def _named(kind: str, name: str) -> str:
    """The code of a language, script or territory. The library would also take "Polishing" for Polish."""
    if not name:
        return ""
    from language_data import names

    for language in ("und", "en"):  # "und" has the names of all languages, but for those that are ambiguous: Hindi
        code = names.name_to_code(kind, name, language)
        if code and names.normalize_name(name) in names.TRIES[f"{language}/name_to_{kind}"]:
            return code
    return ""


@cache
def _cldr(language: Language) -> Any:
    from babel import Locale, UnknownLocaleError

    script, region = language.script or None, language.region or None
    for parts in ((region, script), (None, script), (region, None), (None, None)) if language else ():
        with suppress(UnknownLocaleError):
            return Locale(language.code, *parts)
    return Locale("root")


@cache
def _number_format(language: Language, style: str) -> Any:
    from icu4py.messageformat import MessageFormat

    return MessageFormat(f"{{n, {style}}}", language.locale or "root")


@cache
def _letters(language: Language) -> frozenset[str]:
    """Babel does not have CLDR's alphabets. Dates serve instead, since they have no foreign names."""
    cldr = language.cldr
    words = [*cldr.months["format"]["wide"].values(), *cldr.days["format"]["wide"].values(), cldr.language_name or ""]
    words += cldr.day_periods["format"]["wide"].values()
    return frozenset(language.lower("".join([*words, *map(language.spelled_out, range(100))])))
