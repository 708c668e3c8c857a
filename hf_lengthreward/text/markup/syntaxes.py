"""How each message format reads into text and parts, and escapes the model's text on the way back."""

import re
from dataclasses import dataclass

import regex

from .kinds import PLACEHOLDER, find_spans
from .message import Message, Part, has_choice, parse
from .patterns import ANY_PRINTF, BRACES, stand_ins

_REFERENCE = r"\$t\([^()]*\)|@(?:\.\w+)?:\w+(?:\.\w+)*"  # to another key, in i18next and Vue I18n
_ICU_SYNTAX = re.compile(r"[{}][{}']*|'(?=[{}']|\Z)")
_ICU_PLURAL_SYNTAX = re.compile(r"[{}#][{}#']*|'(?=[{}#']|\Z)")


@dataclass(frozen=True)
class Syntax:
    """Plain text, which is given to the model as it is. A subclass is the syntax of a program's messages."""

    is_message = False  # then one that has no words, or is a name such as arrow_back, is left alone
    mnemonics: bool = False  # a label may mark its key, as "&Open" does

    def read(self, source: str) -> Message:
        """May raise `BrokenMessageError`."""
        return Message([source])

    def unescaped(self, text: str, message: Message) -> str:
        """A text between two parts, as the model should read it."""
        return text

    def escaped(self, text: str, message: Message, before: str, after: str) -> str:
        """A text that the model wrote between two parts. Raises ValueError if the syntax has no way to write it."""
        return text


@dataclass(frozen=True)
class FormatString(Syntax):
    """printf's kind and `str.format`'s, in which a special character is text if it is written twice."""

    is_message = True
    parts: tuple[str, ...] = ()  # regular expressions
    doubled: str = ""

    def __or__(self, other: "FormatString") -> "FormatString":
        return FormatString(self.mnemonics or other.mnemonics, self.parts + other.parts, self.doubled + other.doubled)

    def read(self, source: str) -> Message:
        """A part that `find_spans` would miss is shown to the model as {0} or the like, which it does find."""
        known, names = {(span.start, span.end) for span in find_spans(source)}, stand_ins(source)
        message, done = Message(), 0
        for found in regex.finditer("|".join(self.parts), source) if self.parts else ():
            if found[0] != "%%" or source[found.end() : found.end() + 1] not in " .,;:!?)\n":
                shown = found[0] if found.span() in known else next(names)
                message.pieces += source[done : found.start()], Part(found[0], shown)
                done = found.end()
        message.pieces.append(source[done:])
        return message

    def unescaped(self, text: str, message: Message) -> str:
        return text.replace("%%", "%") if "%" in self.doubled else text

    def escaped(self, text: str, message: Message, before: str, after: str) -> str:
        return text.translate({ord(character): 2 * character for character in self.doubled})


@dataclass(frozen=True)
class MessageFormat(Syntax):
    """In Java's, every apostrophe is written twice. In ICU's, only one that could open a quotation must be."""

    is_message = True
    java: bool = False

    def read(self, source: str) -> Message:
        return parse(source)

    def unescaped(self, text: str, message: Message) -> str:
        return text.replace("''", "'")

    def escaped(self, text: str, message: Message, before: str, after: str) -> str:
        if "choice" in message.within:  # Java reads such a branch twice, so no escape is safe there
            if {*"{}|#<≤"} & {*text}:
                raise ValueError(text)
            return text.replace("'", "’")
        if before.endswith("'") and text.startswith("'"):  # it would join the quotation before it
            text = "’" + text[1:]
        doubles_all = self.java or any("''" in piece for piece in message.pieces if isinstance(piece, str))
        special = _ICU_PLURAL_SYNTAX if message.in_plural else _ICU_SYNTAX
        pattern = f"{special.pattern}|'" if doubles_all else special
        return re.sub(pattern, lambda run: "''" if run[0] == "'" else "'" + run[0].replace("'", "''") + "'", text)


@dataclass(frozen=True)
class AnyMessage(MessageFormat):
    """For a file that does not say which library reads it. A message is ICU's if it has a plural or a select."""

    def read(self, source: str) -> Message:
        if has_choice(source):
            return parse(source)
        return FormatString(parts=(_REFERENCE, rf"\$?\{{\{{[^{{}}]*\}}\}}|[%$#]?{BRACES}")).read(source)

    def unescaped(self, text: str, message: Message) -> str:
        return super().unescaped(text, message) if _is_icu(message) else text

    def escaped(self, text: str, message: Message, before: str, after: str) -> str:
        if _is_icu(message):
            return super().escaped(text, message, before, after)
        own = [piece for piece in message.pieces if isinstance(piece, str)]
        if any(brace in text and brace not in "".join(own) for brace in "{}"):
            raise ValueError(text)
        # ICU would take the apostrophe of "l'{name}" for the start of a quotation, and the others know no escape.
        elides = after.startswith("{") and re.search(r"\w'\Z", text[-2:])
        return text[:-1] + "’" if elides and not any(re.search(r"\w'\Z", piece[-2:]) for piece in own) else text


def guessed_syntax(source: str) -> Syntax:
    """printf's syntax if the message has a directive: programs give it to printf only if it takes values."""
    directives = (source[span.start : span.end] for span in find_spans(source) if span.kind is PLACEHOLDER)
    return PRINTF if any(re.fullmatch(ANY_PRINTF, each) for each in directives) else ANY_MESSAGE


def _is_icu(message: Message) -> bool:
    return bool(message.within) or any(part.choice for part in message.parts)


PLAIN = Syntax()
LABEL = FormatString()  # a message with no format of its own
PRINTF = FormatString(parts=("%%", ANY_PRINTF), doubled="%")
BRACE_FORMAT = FormatString(parts=(r"\{\{|\}\}", BRACES), doubled="{}")
ICU = MessageFormat()
JAVA = MessageFormat(java=True)
ANY_MESSAGE = AnyMessage()
