"""From a message to its translation: ask for its texts, put its parts back, and give it the target's plurals."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from hf_lengthreward.core.callers import check_in

from ..language.language import Languages
from ..language.numbers import places_of
from ..language.plurals import Numbers, source_categories
from .kinds import covered, find_spans
from .message import Branch, BrokenMessageError, Message, Part
from .patterns import is_positional
from .plurals import category_sources, count_place
from .syntaxes import Syntax

MAX_PARTS = 1000  # in one text
MOST_PLURALS = 3  # within each other; further in, each would multiply the message's size again

_EXACT_CATEGORIES = {"=0": "zero", "=1": "one", "=2": "two"}  # in Flutter, each pair is one branch, and the later wins
_MARKUP = re.compile(r"\{[^{}]*\}|<[^<>]*>")
_CODE = re.compile(
    r"[a-z][a-z\d]*(?:[_.][a-z\d]+)+|[a-z]+(?:[A-Z][a-z\d]*)+"  # arrow_back, menu.open, topLeft
    r"|translator-credits"  # programs show the credits only if they differ from this
    r"|(?=.*(\w)\1)([yYMdDEHhmsaA])\2*(?:[-/.:, ]+([yYMdDEHhmsaA])\3*)+"  # YYYY-MM-DD
)


@dataclass(frozen=True, slots=True)
class Question:
    """One text for the model."""

    text: str
    frame: int = 0  # the characters that the message adds to its translation, which a limit counts too


@dataclass(frozen=True, slots=True)
class Answer:
    """A translation. The text is empty if there is none."""

    text: str
    flags: tuple[str, ...] = ()
    confidence: float | None = None  # None if no model wrote it
    from_memory: bool = False


Ask = Callable[[Question], Answer]


def rewritten(source: str, syntax: Syntax, ask: Ask, languages: Languages, numbers: Numbers = ()) -> Answer:
    """The translation of `source`. What is asked does not depend on the answers, so a dry run lists the questions.

    A plural form has the `numbers` that take it. Raises `BrokenMessageError` if the source is.
    """
    check_in()
    if syntax.is_message and is_code(source):
        return Answer(source)
    label = without_mnemonic(source) if syntax.mnemonics else source
    writer, message = _Writer(syntax, ask, languages, len(source) - len(label)), syntax.read(label)
    text = writer.written(message, numbers)
    if writer.broken and not any(part.choice for part in message.parts):
        text = ""
    elif syntax.mnemonics:
        text = _with_mnemonic(source, text)
    flags = dict.fromkeys(flag for answer in writer.used for flag in answer.flags)
    confidence = min((answer.confidence for answer in writer.used if answer.confidence is not None), default=None)
    return Answer(text, tuple(flags), confidence, bool(writer.used) and all(each.from_memory for each in writer.used))


def has_words(text: str) -> bool:
    return any(map(str.isalpha, _MARKUP.sub("", text)))


def is_code(text: str) -> bool:
    """Whether a whole message is a name or a date's pattern, which a program reads."""
    return len(text) <= 100 and bool(_CODE.fullmatch(text))


def with_edges(source: str, translation: str) -> str:
    """`translation` between the white space that `source` starts and ends with."""
    return source[: len(source) - len(source.lstrip())] + translation.strip() + source[len(source.rstrip()) :]


@dataclass
class _Writer:
    syntax: Syntax
    ask: Ask
    languages: Languages
    frame: int
    used: list[Answer] = field(default_factory=list)
    broken: bool = False  # some text has no translation that could be written, so it stays as it is

    def written(self, message: Message, numbers: Numbers = (), argument: str = "") -> str:
        if len(message.parts) > MAX_PARTS:
            raise BrokenMessageError(f"it is over the limit of {MAX_PARTS:,} placeholders in a text")
        pieces = self._translated(message, numbers, argument) or message.pieces
        choices = {part: self._choice(part, message) for part in message.parts if part.choice}
        return "".join(piece if isinstance(piece, str) else piece.raw + choices.get(piece, "") for piece in pieces)

    def _translated(self, message: Message, numbers: Numbers, argument: str) -> list[str | Part] | None:
        """A plural form is first asked with a real number for its count, so that the model picks the right grammar."""
        text = self._shown(message, message.pieces)
        if not (has_words(text) if self.syntax.is_message else text.strip()):
            return None
        hidden = sum(len(part.raw) - len(part.shown) for part in message.parts if not part.choice)
        frame = self.frame + hidden + len(text) - len(text.strip())
        answers = [self.ask(Question(text.strip(), frame))]
        place, prose = count_place(message, argument), self._shown(message, _without_parts(message))
        if place is not None and (number := next((n for n in numbers if not places_of(n, prose)), None)):
            count, pieces = message.pieces[place], [*message.pieces[:place], number, *message.pieces[place + 1 :]]
            assert isinstance(count, Part)
            question = Question(self._shown(message, pieces).strip(), frame + len(count.shown) - len(number))
            answers.insert(0, _with_count(self.ask(question), number, count, message))
        for answer in filter(lambda answer: answer.text, answers):
            with suppress(ValueError):
                done = None if answer.text.strip() == text.strip() else self._pieces(answer, text, message)
                self.used.append(answer)
                return done
        self.used.append(replace(answers[-1], flags=(*answers[-1].flags, *["failed"] * bool(answers[-1].text))))
        self.broken = True
        return None

    def _shown(self, message: Message, pieces: list[str | Part]) -> str:
        runs = groupby(pieces, key=lambda piece: isinstance(piece, str))
        texts = ((is_text, "".join(getattr(each, "shown", each) for each in run)) for is_text, run in runs)
        return "".join(self.syntax.unescaped(text, message) if is_text else text for is_text, text in texts)

    def _pieces(self, answer: Answer, source: str, message: Message) -> list[str | Part]:
        """The answer's parts, and its texts escaped. Raises ValueError if it would not run as the source does."""
        parts = {part.shown: part for part in message.parts}
        split = _split(with_edges(source, answer.text), message)
        found = [parts[shown] for shown in split[1::2]]
        in_order = [[part.raw for part in each if is_positional(part.raw)] for each in (found, message.parts)]
        if Counter(found) != Counter(message.parts) or in_order[0] != in_order[1]:
            raise ValueError(answer.text)
        raws, pieces = ["", *(part.raw for part in found), ""], list[str | Part]()
        for place, text in enumerate(split[::2]):
            pieces += [self.syntax.escaped(text, message, *raws[place : place + 2]), *found[place : place + 1]]
        return pieces

    def _choice(self, part: Part, message: Message) -> str:
        def as_it_is(branch: Branch) -> str:
            return branch.head + self.written(branch.message) + branch.tail

        choice = part.choice
        assert choice is not None
        sources, forms = {branch.key: branch for branch in choice.branches}, {}
        ordinal = choice.kind == "selectordinal"
        if choice.kind == "plural" and "offset:" not in part.raw:
            sources = {name: sources[key] for key, name in _EXACT_CATEGORIES.items() if key in sources} | sources
        if choice.kind in ("plural", "selectordinal") and "other" in sources and len(message.within) < MOST_PLURALS:
            shows_count = {key: count_place(each.message, choice.name) is not None for key, each in sources.items()}
            forms = category_sources(shows_count, self.languages, ordinal=ordinal)
        if not forms:
            return "".join(map(as_it_is, choice.branches)) + choice.tail
        by_grammar = {*forms, *source_categories(self.languages.source, ordinal=ordinal)}
        branches = [as_it_is(branch) for branch in choice.branches if branch.key not in by_grammar]
        for category, (source, numbers) in forms.items():
            head = sources["other"].head.replace("other", category)
            branches.append(head + self.written(sources[source].message, numbers, choice.name) + "}")
        text = "".join(branches)
        return choice.branches[0].head[: -len(choice.branches[0].head.lstrip())] + text.lstrip() + choice.tail


def _without_parts(message: Message) -> list[str | Part]:
    return [piece if isinstance(piece, str) else " " for piece in message.pieces]


def _with_count(answer: Answer, number: str, count: Part, message: Message) -> Answer:
    """The answer with the placeholder in place of the number; an empty one unless it has that number just once."""
    split = _split(answer.text, message)
    prose = "".join(" " * len(each) if place % 2 else each for place, each in enumerate(split))
    if len(places := places_of(number, prose)) != 1:
        return Answer("")
    return replace(answer, text=answer.text[: places[0][0]] + count.shown + answer.text[places[0][1] :])


def _split(text: str, message: Message) -> list[str]:
    """Texts, and between them the message's parts as the model was shown them."""
    shown = sorted({part.shown for part in message.parts}, key=len, reverse=True)
    return re.split(f"({'|'.join(map(re.escape, shown))})", text) if shown else [text]


# A label's keyboard mnemonic, as in Qt's "Save &As" and GTK's "_Open". A model cannot read a word that has one.

MAX_LABEL_CHARS = 80

_MARKER = re.compile(r"(?<![^\s(\"'])[&_](?=[^\W\d_])(?!\w+;)|(?<!\S)[A-Z][a-z]*[&_](?=[a-z])(?!\w+;)")


def _find_mnemonic(label: str) -> int | None:
    """The place of the marker. The signs in snake_case, R&D and &nbsp; are no markers."""
    found = _MARKER.search(label) if len(label) <= MAX_LABEL_CHARS else None
    return found.end() - 1 if found and label.count(found[0][-1]) == 1 else None


def without_mnemonic(label: str) -> str:
    return label if (at := _find_mnemonic(label)) is None else label[:at] + label[at + 1 :]


def _with_mnemonic(label: str, translation: str) -> str:
    """On the same letter as in `label`, or else on the first. A script with no case gets it in brackets, as in (&A)."""
    if (at := _find_mnemonic(label)) is None:
        return translation
    if translation == without_mnemonic(label):
        return label
    marker, key = label[at], label[at + 1]
    text = translation.replace(marker, 2 * marker)
    prose = covered(text, find_spans(text), " ")  # the marker may not go inside a placeholder
    letters = [at for at, letter in enumerate(prose) if letter.lower() != letter.upper()]
    if not letters:
        end = len(text.rstrip(".…:： \n"))
        return f"{text[:end]}({marker}{key.upper()}){text[end:]}"
    place = min(letters, key=lambda at: (prose[at].lower() != key.lower(), prose[at] != key))
    return text[:place] + marker + text[place:]
