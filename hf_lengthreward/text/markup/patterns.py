"""Regular expressions for the kinds of protected text.

To stay linear, a repetition is bounded, or cannot pass a place where its pattern could begin again.
"""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from ..language.language import Language
from ..language.scripts import UNSPACED

_NEW_WORD = rf"(?<![\w--[_{UNSPACED}]])"
_LINE_START = r"(?<=(?:\A|\n)[ \t]{0,40})"
_IN_URL = rf"""[^\s<>"`()\[\]“”«»。，、；：！？（）「」{UNSPACED}]"""
_URL_REST = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}\)|\[\w{{0,50}}\])*(?<![.,;:!?'’*~…])"
_NAME = rf"[[\w@+~%$-]--[{UNSPACED}]]++"
_FILE = rf"\.?{_NAME}(?:\.{_NAME})*+"
_FOLDER = r"(?<!_)[A-Za-z_][A-Za-z0-9_-]*+(?:\.[A-Za-z0-9]++)*+"
_IDENTIFIER = r"(?<!_)[A-Za-z_][A-Za-z0-9_]{0,80}+"
_SNAKE = r"(?<!_)[A-Za-z][A-Za-z0-9]{0,40}+(?:_[A-Za-z0-9]++)++(?!_)"
_PART = rf"[\w--[{UNSPACED}]]++"  # of a handle or a hashtag
_NOT_A_NUMBER = rf"(?=\d{{0,20}}+[[\p{{L}}_]--[{UNSPACED}]])"
_COUNTRY = r"(?<=[A-Za-z0-9]{2}\.)[a-z]{2}"  # any two letters, but not those of "i.e." or "a.m."
_ENDINGS = (
    f"{_COUNTRY}|com|org|net|edu|gov|mil|int|info|dev|app|biz|pro|xyz|shop|store|site|online|tech|blog|cloud|news|wiki"
    "|name|museum|travel|email|txt|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|ya?ml|toml|ini|cfg|conf|log|html?|css|exe|dll"
    "|zip|png|jpe?g|gif|svg|mp[34]|io|eu|de|fr|uk|md|js|ts|py|sh|gz"
)
_ATTRIBUTE = r"""\s++[\w:@.-]++(?:\s*+=\s*+(?:"[^"]{0,4000}+"|'[^']{0,4000}+'|[^\s"'<>]++))?"""
_LATEX_ARGUMENT = r"(?:\[[^\[\]\n]{0,200}+\]|\{(?:[^{}\n]|\{[^{}\n]*+\})*+\})"
# The LaTeX commands whose argument is prose: a text of its own, or a part of the sentence.
LATEX_BLOCK = r"\\(?:footnote(?:text)?|marginpar|thanks|caption|title|chapter|part|(?:sub){0,2}section|paragraph)\*?\{"
_LATEX_INLINE = (
    r"\\(?:text(?:bf|it|sl|sc|sf|rm|up|color\{[\w!]{1,40}\})?"
    r"|emph|underline|mbox|enquote|href\{[^{}\s]*+\})\{"
)

HTML_TAG = rf"</?(?:[A-Za-z][\w:.-]*+(?:{_ATTRIBUTE}){{0,50}}+|\d{{1,3}})\s*+/?>"
# An index stays on its word, which would be another without the tags: 10<sup>6</sup>, H<sub>2</sub>O.
INDEXED = rf"{_NEW_WORD}(?:[A-Za-z0-9]{{1,3}}+<su[bp]>[\w+−-]{{1,4}}+</su[bp]>){{1,9}}+[A-Z]{{0,3}}+"
SIGN = (
    r"(?:[#*0-9]\ufe0f?\u20e3"
    r"|[[\p{So}\p{Extended_Pictographic}]--[°\ufffd]][\ufe0e\ufe0f\u200d\p{Emoji_Modifier}\U000e0020-\U000e007f]*)+"
)
_COUNTS = r"(?:\{\d{1,9}\}|[\[\]][\d*]{1,9}, ?(?:[\d*]{1,9}|Inf)[\[\]])"  # a plural form's range in Laravel
# What stands between two texts. At the start of a line, in reStructuredText and then in Markdown; and a bar, which
# parts a title's items, and a plural's forms in Vue I18n, Laravel and Symfony.
SYNTAX = (
    rf"(?=[.:\[]){_LINE_START}(?:"
    r"\.\. (?:_[^\n]*+|(?:\|[^|\n]{1,80}\| )?(?:code(?:-block)?|sourcecode|image|figure|(?:literal)?include|toctree"
    r"|math|raw|highlight|index|(?:py:|c:|auto)\w++|(?:current)?module|function|class|method|attribute)::[^\n]*+"
    r"|[\w:-]{1,40}::|\[[\w#*]{1,40}\])"
    r"|:(?:r?type|vartype)\b[^:\n]{0,80}+:[^\n]*+|:[A-Za-z][^:\n`]{0,80}+(?<! ):(?=\s|\Z)"
    r"|\[\^[^\[\]\s]{1,80}+\]:|\[[^\[\]\n]{1,200}+\]:[ \t]*+[^\s]*[/#.@][^\s.]\S*+(?=[ \t]*+(?:[\"'(]|\r?\n|\Z)))",
    rf"\A{_COUNTS}(?= [^|]*+\| ?{_COUNTS} )|(?:(?<= )\|(?= )|(?<=[\w.!?}}])\|(?=[\w:%{{\[\]]))(?: ?{_COUNTS}(?= ))?",
)
CODE = (
    r"(?::[a-z][\w:-]{0,40}(?<=:))?(?<!`)(?P<ticks>`{1,3}+)[^`\n]++(?P=ticks)(?:__?(?!\w))?",
    r"<(?P<element>code|kbd|samp|var|script|style)\b[^<>]*+>[^<]*+</(?P=element)>",
    r"\[(?P<bbcode>code|img|url|email)\][^\[]*+\[/(?P=bbcode)\]|\[\^\w{1,40}\]",
    r"(?:\x1b\[[0-9;?]{0,40}[A-Za-z]|[\x03-\x08\x0e-\x1b\x7f])++",  # control characters, and terminals' colours
    r"<!--[^<>]*+>|<\?[^<>]*+>|<%[^<>]*+>",
    rf"{INDEXED}|(?<=\p{{L}})<su[bp]>\d{{1,4}}+</su[bp]>",
    # LaTeX: a command, unless it may be \n before a word or a part of a path; then a formula.
    rf"(?!{LATEX_BLOCK}|{_LATEX_INLINE})~?(?:\\[A-Za-z]{{2,40}}+\*?{_LATEX_ARGUMENT}{{1,9}}+"
    r"|(?<![\w\\:%])\\(?![nrtN])[A-Za-z]{2,40}+(?![\w\\]|\.\w))|\\[&$#](?!\w*+;)|\\%(?![\w(])",
    r"(?<![\w$])\$(?=[^$\n]{0,200}[\\^_=]|[A-Za-z]\$)(?![\s{(]|\w++[ ,.:] ?\w\w)[^$\n]{1,200}+(?<!\s)\$(?![\w{])",
    r"\\\((?:[^\\\n]|\\[^()\n]){1,400}+\\\)",
)
TAG = (HTML_TAG, r"\[/[A-Za-z*]\w{0,30}\]", LATEX_BLOCK, _LATEX_INLINE)
ADDRESS = (
    rf"{_NEW_WORD}(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|(?i:www)\.|mailto:)(?=[\w/{{%$]){_URL_REST}",
    rf"(?<![A-Za-z0-9.+-]){_NEW_WORD}[[\w.+-]--[{UNSPACED}]]{{1,64}}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++",
    rf"{_NEW_WORD}(?:[A-Za-z]:|\\|%\w{{1,50}}%)\\(?:{_FILE}(?: [\w()]++){{0,3}}\\)*+(?:{_FILE})?",
    rf"(?<![/<.:)\]}}%_]){_NEW_WORD}(?:~|\.\.?)?(?=/[A-Za-z._])(?:/{_FILE})++/?",
    rf"(?<![A-Za-z0-9./\\@-]){_NEW_WORD}(?:[A-Za-z0-9_-]{{1,63}}+[./\\]){{1,8}}(?<=\.)(?:{_ENDINGS})"
    rf"(?![A-Za-z0-9]|\.\w|['’]\w|\(\))(?:/{_URL_REST})?",
    rf"(?<![./\\-]){_NEW_WORD}(?:{_FOLDER}(?:\\(?![nrtN]){_FOLDER})(?:\\{_FOLDER})*+(?![{{\[])"
    rf"|(?:{_FOLDER}/){{2,}}+(?![\w/])"
    rf"|(?:src|docs?|lib|bin|tests?|config|assets|build|dist|data|static|scripts)(?:/{_FOLDER}){{2,}}+)",
    # A handle may name a team or a server, and a hashtag is more than a number. In a script without spaces, either
    # would run on into the sentence, so there it must end at a space.
    rf"{_NEW_WORD}(?:[@＠]{_NOT_A_NUMBER}{_PART}(?:[-./@]{_PART}){{0,20}}+|[ur]/\w{{3,30}}+(?![/.]\w)(?:-{_PART}){{0,9}}+"
    rf"|(?<!&)[#＃]{_NOT_A_NUMBER}{_PART}(?:-{_PART}){{0,20}}+)|(?<!\S)[@＠#＃][{UNSPACED}]\w{{0,20}}+(?!\S)",
)
IDENTIFIER = (
    rf"(?<![\\/.-]){_NEW_WORD}(?:{_IDENTIFIER}(?:\.{_IDENTIFIER}){{0,8}}+\(\)|{_SNAKE}(?:\.{_IDENTIFIER}){{0,8}}+"
    r"|(?:(?<=[a-z] )[A-Z]|[a-z])[A-Za-z]{1,40}+(?:\.[A-Za-z]{2,40}+){2,8}+"
    r"|--[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+)",
)
ENTITY = (r"&(?:#\d{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});",)
ESCAPE = (r"""\\['"]""",)

# A quick first test: a text that has none of this, as most prose, matches no pattern in this file.
HINT = (
    r"[\x03-\x08\x0e-\x1b\x7f`|<@＠\\/{%$&#＃_\[\u20e3\p{So}\p{Extended_Pictographic}]"
    r"|\w\.\w|--|\(\)|(?<!\S)(?::\w|\.\. )"
)


def is_tag(found: Any, language: Language) -> bool:
    """False for a comparison, as in "if a<b and c>d", which looks like a tag with attributes."""
    after_a_word = found.string[found.start() - 1 : found.start()].isalnum()
    return not (after_a_word and found[0][0] == "<" and " " in found[0].rstrip(" />") and "=" not in found[0])


# Placeholders: the ways in which programs mark where a value goes.


def _printf(flags: str, conversions: str) -> str:
    """A directive as in C, Python, Java, Ruby and Objective-C, with these flags and conversion letters."""
    argument, number = r"(?:\([^()%\n]{0,99}\)|<\w{1,99}>|\d{1,2}\$)?", r"(?:\d{1,3}|\*(?:\d{1,2}\$)?)"
    return rf"%{argument}[{flags}]{{0,3}}{number}?(?:\.{number}?)?(?:<PRI\w{{2,9}}>|(?:hh|ll|[hlLjzq])?{conversions})"


# In a text that is known to be a format. PHP pads with the character after an apostrophe.
ANY_PRINTF = _printf("-+#0',( ", r"(?:[tT][A-Za-z](?![a-z])|[A-Za-z@])") + r"|%(?:\d\$)?-?'[^\w\s]\d{1,3}[sd]"
BRACES = r"\{(?:[^{}\n]|\{\w*+\})*+\}"
# Prose has "50% sure" and "100%off", so these are stricter.
PLACEHOLDERS = (
    rf"\$?\{{\{{\{{?[^{{}}\n]*+\}}?\}}\}}|[%$#]?{BRACES}",
    r"(?<!\d)%(?:[A-Z_]{2,50}%|[a-z_]{3,50}%(?![\w%(]))|%%|\[\[\w{1,50}\]\]",
    r"(?:(?<!\d)|(?=%(?:[(<]|\d\d?\$)))" + _printf("-+#0',", r"(?:[sdifuxXeEgcr@]|[oFGaAbpSC](?![a-z]))"),
    r"(?<!\d)%(?:L?[1-9]\d?|Ln|[A-Za-z]|<\w{1,99}>)(?![A-Za-z0-9])",  # Qt's, and strftime's
    r"(?<![A-Za-z0-9])\$(?:[A-Za-z_][A-Za-z0-9_]*+\$?|\(\w++\)|[1-9](?!\w|[.,]\d| ?(?:[mb]|tr)illion| ?[mb]n\b))",
    r"\\[nrtN]|(?<![^\s(]):[a-z]{3,40}+(?:_[a-z]++)*+(?![\w:])",
)
STAND_IN = re.compile(r"\{\d+\}")

_NUMBERED = re.compile(r"\$([1-9])")
_BY_POSITION = re.compile(r"%(?![(<%{]|\d+\$|L?\d+$|L?n$|\w+%)|\{(?:[:!][^}]*)?\}")
_COUNT = re.compile(
    r"#|%L?n|%(?:\(\w+\)|<\w+>|\d+\$)?[',]?(?:[hljz]*[diu]|<PRI\w+>)"
    r"|\W+(?i:n|num|\w*count|num_\w+|total|number|\w+, *number[^}]*|\w*:,?d)\W+s?"
)


def is_placeholder(found: re.Match[str], language: Language) -> bool:
    """Turkish writes ten per cent as %10. And $5 is a price, unless the text also has $1 to $4."""
    text = found[0]
    if text[0] == "%" and text[1:].isdecimal():
        return not language.cldr.percent_formats[None].pattern.startswith("%")
    if number := _NUMBERED.fullmatch(text):
        near = found.string[max(found.start() - 1000, 0) : found.end() + 1000]
        return all(f"${lower}" in near for lower in range(1, int(number[1])))
    return True


def is_positional(placeholder: str) -> bool:
    """Whether it takes its value by its place among the others, as %s and {} do. %1$s and {name} do not."""
    return _BY_POSITION.match(placeholder) is not None


def is_count(placeholder: str) -> bool:
    return _COUNT.fullmatch(placeholder) is not None


def stand_ins(text: str) -> Iterator[str]:
    """{0}, {1} and so on, less those that `text` has. A format hides its own syntax behind these placeholders."""
    taken = set(STAND_IN.findall(text))
    return (name for number in count() if (name := f"{{{number}}}") not in taken)
