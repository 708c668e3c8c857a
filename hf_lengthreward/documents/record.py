"""The record of sources: what each translation in an output was made from, and what it said when we last saw it.

It is a hidden file beside the output, since programs load every other file in a folder of translations. After a line
with the version and the language, it has one line of JSON for each key. They are sorted, so that git can merge them.
"""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.log import check_version

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
UNTRANSLATED = "untranslated"  # in place of a source's digest: the model failed, so the output got the source itself
MAX_EARLIER = 10

_STEP = re.compile(r"[.\[\0]")
_GIT_MARKER = re.compile(r"[<=>|]{7}")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


class RecordLine(NamedTuple):
    """All but `proposal` are digests."""

    source: str
    translation: str = ""  # none in version 1, or for a value that is the output's own
    context: str = ""
    earlier: str = ""  # "source:translation", for each version before this one
    proposal: str | None = None  # in a conflict: the new translation that is listed

    @property
    def versions(self) -> list[tuple[str, str]]:
        """The sources and translations that are known to go together, the oldest first."""
        pairs = [(each[:12], each[13:]) for each in self.earlier.split()]
        is_known = self.translation and self.proposal is None and self.source != UNTRANSLATED
        return [*pairs, (self.source, self.translation)] if is_known else pairs

    def after(self, old: "RecordLine | None") -> "RecordLine":
        """With the versions that `old` knew, by which a translation that is restored from a backup is recognised."""
        if old is None or (old[:2], old.proposal) == (self[:2], self.proposal):
            return self._replace(earlier=old.earlier) if old else self
        versions = [":".join(each) for each in dict.fromkeys(old.versions) if each != self[:2]]
        return self._replace(earlier=" ".join(versions[-MAX_EARLIER:]))


@dataclass
class SourceRecord:
    """Its keys start with their first step's dot, which the file leaves out."""

    language: str = ""
    lines: dict[str, RecordLine] = field(default_factory=dict)

    @classmethod
    def load(cls, output: Path) -> "SourceRecord":
        """An empty one if there is none. A line that is damaged is passed over."""
        record, path = cls(), record_path(output)
        try:
            text = path.read_text("utf-8-sig", errors="replace")
            with suppress(json.JSONDecodeError, RecursionError):  # version 1 is one value
                if isinstance(whole := json.loads(text), dict) and isinstance(whole.get("sources"), dict):
                    text = "\n".join(json.dumps({"key": k, "source": v}) for k, v in whole["sources"].items())
                    check_version({"format_version": 1} | whole, FORMAT_VERSION)
            damaged = [number for number, line in enumerate(text.split("\n"), 1) if not record._add(line)]
        except FileNotFoundError:
            return record
        except InputError as error:
            raise InputError(f"cannot read {path}: {error}") from None
        if damaged:
            message = "%s has %d damaged line(s), from line %d on: the translations that they were for count as current"
            logger.warning(message, path, len(damaged), damaged[0])
        return record

    def _add(self, text: str) -> bool:
        if not text.strip(" \t{}") or _GIT_MARKER.match(text):  # both sides of a conflict are read
            return True
        try:
            stored = dict(json.loads(text if text.lstrip().startswith("{") else _of_version_1(text)))
        except (ValueError, TypeError, RecursionError):
            return False
        if isinstance(stored.get("format_version"), int):
            check_version(stored, FORMAT_VERSION)
            self.language = str(stored.get("language") or "")
            return True
        key = stored.pop("key", None)
        if "source" not in stored or not all(isinstance(each, str) for each in (key, *stored.values())):
            return not stored and key is None
        key = key if not key or key.startswith("[") else f".{key}"
        line = RecordLine(**{name: stored[name] for name in RecordLine._fields if name in stored})
        if other := self.lines.get(key):  # git has kept two lines for it
            line = line._replace(earlier=" ".join([line.earlier, *map(":".join, other.versions)]).strip())
        self.lines[key] = line
        return True

    def save(self, output: Path) -> None:
        rows: list[Mapping[str, Any]] = [
            {"key": key.removeprefix(".")}
            | {name: value for name, value in line._asdict().items() if value != RecordLine._field_defaults.get(name)}
            for key, line in self.lines.items()
        ]
        head = {"format_version": FORMAT_VERSION, "language": self.language}
        data = "".join(sorted(json.dumps(each, ensure_ascii=False) + "\n" for each in [head, *rows])).encode(
            errors="replace"
        )
        path = record_path(output)
        if not path.is_file() or path.read_bytes().replace(b"\r\n", b"\n") != data:
            write_atomically(path, data, backup=False)

    @cached_property
    def versions(self) -> set[tuple[str, str]]:
        return {each for line in self.lines.values() for each in line.versions}

    def below(self, key: str) -> list[str]:
        """The keys in the collection that has `key`."""
        return self._below.get(key, [])

    def within(self, key: str) -> list[str]:
        """The keys of an entry, whether it is a collection or not."""
        return [key] if key in self.lines else self.below(key)

    @cached_property
    def _below(self) -> dict[str, list[str]]:
        below: dict[str, list[str]] = {}
        for key in self.lines:
            for step in _STEP.finditer(key):
                below.setdefault(key[: step.start()], []).append(key)
        return below


def record_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.sources")


def _of_version_1(text: str) -> str:
    """One line of a record that can no longer be read whole. Only those of its keys are indented twice."""
    if re.match(r' "(?:format_version|input|sources)":', text):
        return "{}"
    ((key, source),) = json.loads("{" + text.strip().removesuffix(",") + "}").items()
    return json.dumps({"key": key, "source": source})
