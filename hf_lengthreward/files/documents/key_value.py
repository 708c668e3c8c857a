"""Key-value JSON, nested. Only string values change, so order, layout and the spelling of numbers all stay."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial

from .document import Answer, Document, DocumentOptions, Flagged, is_code
from .icu import Message, parse_message

MAX_DEPTH = 100

_TOKEN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")(?P<key>\s*:)?|[][{},]')
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_MESSAGES = re.compile(r"@@?[\w.-]+|\$schema")  # ARB's metadata starts with @


class KeyValueJson(Document):
    unit = "key"

    def __init__(self, path: str, options: DocumentOptions) -> None:
        super().__init__(path, options)
        self.read()
        self._check()
        self._messages: list[tuple[re.Match[str], str, Message]] = []
        for token, keys in self._strings():
            place, value = f"key {_spelled(keys)}", json.loads(token[0])
            self.check_size(place, value)
            if _SURROGATE.search(value):
                raise self.damaged(token.start(), f"{place} holds half of a character (a lone surrogate)")
            if is_code(value):
                continue
            try:
                message = parse_message(value)
            except ValueError as error:
                raise self.damaged(token.start(), f"{place} is not a valid ICU message: {error}") from None
            asked = len(self.segments)
            message.ask(partial(self.ask, place))
            if len(self.segments) > asked:
                self._messages.append((token, place, message))

    def filled(self, answers: Sequence[Answer]) -> tuple[str, Flagged]:
        flagged, edits = self.flagged(answers), []
        for token, place, message in self._messages:
            if (value := message.written(answers, flagged[place])) != json.loads(token[0]):
                edits.append((*token.span(), json.dumps(value, ensure_ascii=False)))
        return self.edited(edits), flagged

    def _check(self) -> None:
        try:
            json.loads(self.text, object_pairs_hook=len, parse_int=len)  # no value is kept
        except json.JSONDecodeError as error:
            raise self.damaged(error.pos, f"not valid JSON ({error.msg})") from None
        except RecursionError:
            pass  # `_strings` names the line

    def _strings(self) -> Iterator[tuple[re.Match[str], list[str | int]]]:
        """Each string value, and the keys and indices that lead to it."""
        keys: list[str | int] = []
        for token in _TOKEN.finditer(self.text):
            if token["key"]:
                keys[-1] = json.loads(token["string"])
            elif token["string"]:
                if not any(_NOT_MESSAGES.fullmatch(str(key)) for key in keys):
                    yield token, keys
            elif token[0] in "[{":
                keys.append(0 if token[0] == "[" else "")
                if len(keys) > MAX_DEPTH:
                    raise self.damaged(token.start(), f"over the limit of {MAX_DEPTH} levels of nesting")
            elif token[0] in "]}":
                keys.pop()
            elif isinstance(keys[-1], int):
                keys[-1] += 1


def _spelled(keys: Sequence[str | int]) -> str:
    """As in menu.items[2]. A key may be a whole sentence, and is then cut."""
    parts = (f"[{key}]" if isinstance(key, int) else f".{key[:80]}" for key in keys)
    return " ".join("".join(parts).removeprefix(".")[-200:].split())
