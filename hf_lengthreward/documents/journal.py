"""What the model is asked for a document's units, and the journal that keeps its answers so that a run can be resumed.

A document is written whole, at the end. Until then the output's partial file is the journal, with one answer a line.
In version 2 each answer has the id of its query. In version 1 answers are known only by their order.
"""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.options import flag
from hf_lengthreward.errors import InputError, whole_number
from hf_lengthreward.text.language.language import Language, Languages
from hf_lengthreward.text.markup.message import BrokenMessageError, Message
from hf_lengthreward.text.markup.rewrite import Answer, Question, is_code, rewritten, with_edges, without_mnemonic
from hf_lengthreward.text.memory import TranslationMemory

from .formats.document import DocumentOptions, Format, Unit
from .formats.po import Catalogue
from .output import Output

logger = logging.getLogger(__name__)


FORMAT_VERSION = 2
SUMMARY = {"journal_version": FORMAT_VERSION}  # in the checkpoint; version 1 has none


class Query(NamedTuple):
    """One text for the model. A unit with plural branches has several, and one that is only code has none."""

    place: str
    text: str
    limit: int | None  # of characters
    context: str

    @classmethod
    def of(cls, unit: Unit, question: Question, max_chars: int | None) -> "Query":
        limit = _limit(unit, max_chars)
        return cls(unit.place, question.text, limit and max(limit - question.frame, 1), unit.context.partition("\0")[0])

    @property
    def id(self) -> str:
        """Its name in a journal. So an answer is never taken for that of another text, whatever has changed."""
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()[:24]


def _limit(unit: Unit, max_chars: int | None) -> int | None:
    most = None if max_chars is None else whole_number("max_chars", max_chars, 1)
    return min(filter(None, (unit.limit, most)), default=None)


def queries_of(document: Format, units: Iterable[Unit], max_chars: int | None) -> list[Query]:
    queries: dict[Query, None] = {}

    def note(query: Query) -> Answer:
        queries[query] = None
        document.check_count(len(queries))
        return Answer("")

    for unit in units:
        _translation(document, unit, note, max_chars)
    return list(queries)


def translation_of(document: Format, unit: Unit, answers: Mapping[str, Answer], max_chars: int | None) -> Answer:
    answer = _translation(document, unit, lambda query: answers[query.id], max_chars)
    if answer.text and not unit.can_hold(answer.text):
        return replace(answer, text="", flags=(*answer.flags, "failed"), from_memory=False)
    return answer


def remembered(unit: Unit, memories: Sequence[TranslationMemory], max_chars: int | None) -> Answer | None:
    """A memory's translation, if it would run as the source does."""
    for memory in memories:
        if (
            (text := memory.get(unit.source, unit.context))
            and (text := _as_message(text, unit))
            and unit.can_hold(text)
        ):
            answer, limit = Answer(with_edges(unit.source, text), from_memory=True), _limit(unit, max_chars)
            return replace(answer, flags=("over_budget",)) if limit and len(answer.text) > limit else answer
    return None


def _as_message(text: str, unit: Unit) -> str:
    """A memory's text with this syntax's escapes, whether or not it had them. Empty if it cannot be written so."""
    syntax = unit.syntax
    try:
        message = syntax.read(unit.source)
        if any(part.choice for part in message.parts):  # only a text in the same syntax can have its branches
            return text if _arguments(syntax.read(text)) == _arguments(message) else ""
        raws = [part.raw for part in message.parts if part.raw != "%%"]
        spellings = (re.sub("^%", r"%(?:\\d+\\$)?", re.escape(raw)) for raw in sorted(raws, key=len, reverse=True))
        split = re.split(f"({'|'.join(spellings)})", text) if raws else [text]  # %2$s may stand for a %s
        if len(split[1::2]) < len(raws):  # which ones it has, the memory has checked
            return ""
        edges = ["", *split[1::2], ""]
        for at, piece in enumerate(split[::2]):
            split[2 * at] = syntax.escaped(syntax.unescaped(piece, message), message, *edges[at : at + 2])
    except ValueError:
        return ""
    return "".join(split)


def _arguments(message: Message) -> set[str]:
    own = {part.choice.name if part.choice else re.sub(r"^\{\s*|\s*[,}].*", "", part.raw) for part in message.parts}
    branches = (branch.message for part in message.parts if part.choice for branch in part.choice.branches)
    return {name for name in own if name[:1] not in "#'"}.union(*map(_arguments, branches))


def _translation(document: Format, unit: Unit, ask: Callable[[Query], Answer], max_chars: int | None) -> Answer:
    if unit.is_value:
        return Answer(unit.source)
    try:
        return rewritten(
            unit.source,
            unit.syntax,
            lambda question: ask(Query.of(unit, question, max_chars)),
            document.options.languages,
            unit.numbers,
        )
    except BrokenMessageError as error:
        raise document.file.damaged(unit.offset, f"{unit.place} is not a valid message: {error}") from None


def identity(document: Format) -> dict[str, Any]:
    """What a resumed run must agree on. The file may have been mended, or read otherwise by a later release."""
    return {flag(name): getattr(document.options, name) for name in options_of(DocumentOptions)}


def file_identity(document: Format) -> dict[str, Any]:
    """What it must agree on too if none of its answers applies, so that another file's journal is not discarded."""
    return {"the input file": hashlib.sha256(document.file.text.encode()).hexdigest()}


def entry(query: Query, answer: Answer) -> str:
    return json.dumps({"id": query.id, **asdict(answer)})


def answers_in(output: Output, document: Format, max_chars: int | None) -> dict[str, Answer]:
    """The answers of the run that is resumed, by the ids of their queries."""
    if (output.checkpoint.summary or SUMMARY)["journal_version"] > FORMAT_VERSION:
        raise InputError(
            "cannot resume a journal from a newer version of hf_lengthreward; use --restart to start again"
        )
    entries = [json.loads(line) for line in output.lines()]
    if unnamed := [each for each in entries if "id" not in each]:
        asked = list(_asked_in_version_1(document))
        texts = (ascii((question.text, unit.limit, question.frame)).encode() for unit, question in asked)
        if hashlib.sha256(b"".join(texts)).hexdigest() == output.checkpoint.identity.get("the input"):
            for each, (unit, question) in zip(unnamed, asked, strict=False):
                each["id"] = Query.of(unit, question, max_chars).id
        else:
            message = "%s no longer gives the texts that the unfinished run was for, so its %d answers are made again"
            logger.warning(message, document.file.name, len(unnamed))
    return {each.pop("id"): Answer(**each | {"flags": tuple(each["flags"])}) for each in entries if "id" in each}


def _asked_in_version_1(document: Format) -> Iterator[tuple[Unit, Question]]:
    """The texts in the order of version 1, which knew no plural categories or escapes, and read all as English."""
    if isinstance(document, Catalogue):
        for unit in document.units:
            if not (unit.is_derived or unit.translation or is_code(unit.source)):
                text = without_mnemonic(unit.source).strip()
                yield unit, Question(text, len(unit.source) - len(text))
        return
    languages = Languages(document.options.languages.source if document.holds_sources else Language.of("en"))
    for unit in type(document)(document.file, replace(document.options, languages=languages)).units:
        yield from ((unit, question) for question in _questions(unit))


def _questions(unit: Unit) -> Sequence[Question]:
    questions: list[Question] = []
    rewritten(unit.source, unit.syntax, lambda question: questions.append(question) or Answer(""), Languages())  # type: ignore[func-returns-value]
    return questions
