"""What the model is asked for a document's units, and the units' translations from its answers."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import whole_number
from ..formats import Format, Unit
from ..markup.message import BrokenMessageError
from ..markup.rewrite import Answer, Segment, rewritten, with_edges
from ..memory import TranslationMemory


class Query(NamedTuple):
    place: str
    text: str
    limit: int | None  # of characters
    context: str

    @classmethod
    def of(cls, unit: Unit, segment: Segment, max_chars: int | None) -> "Query":
        limit = limit_of(unit, max_chars)
        return cls(unit.place, segment.text, limit and max(limit - segment.frame, 1), unit.context.partition("\0")[0])

    @property
    def id(self) -> str:
        """Its name in a journal. So an answer is never taken for that of another text, whatever has changed."""
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()[:24]


def limit_of(unit: Unit, max_chars: int | None) -> int | None:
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
    """A person wrote it in the message's own syntax, so it is not escaped again."""
    for memory in memories:
        if (text := memory.get(unit.source, unit.context)) and unit.can_hold(text):
            answer, limit = Answer(with_edges(unit.source, text), from_memory=True), limit_of(unit, max_chars)
            return replace(answer, flags=("over_budget",)) if limit and len(answer.text) > limit else answer
    return None


def _translation(document: Format, unit: Unit, ask: Callable[[Query], Answer], max_chars: int | None) -> Answer:
    try:
        return rewritten(
            unit.source,
            unit.syntax,
            lambda segment: ask(Query.of(unit, segment, max_chars)),
            document.options.languages,
            unit.numbers,
        )
    except BrokenMessageError as error:
        raise document.file.damaged(unit.offset, f"{unit.place} is not a valid message: {error}") from None
