"""Updates: which translations of an earlier output are kept, and the backup of an output that has a person's work.

Where an output does not hold its sources, a `SourceRecord` tells which of its translations are current. That is a
hidden file beside the output, since programs load every other file in a folder of translations.
"""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.log import check_version

from .formats.document import Format, Stored, Unit
from .formats.file_text import FileText
from .formats.suffixes import read_output
from .output import is_same_file

FORMAT_VERSION = 1
STATES = ("kept", "new", "changed", "removed")
UNTRANSLATED = "untranslated"  # in place of a digest: the output got the source itself
UNCERTAIN = "uncertain"  # the output was being replaced, so it may answer the old source or the new one


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def record_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.sources")


@dataclass(frozen=True)
class SourceRecord:
    input: str = ""  # the digest of the whole file
    sources: dict[str, str] = field(default_factory=dict)  # by key, the digest of the source that was translated

    @classmethod
    def load(cls, output: Path) -> "SourceRecord":
        """An empty one if there is none."""
        try:
            stored = json.loads(record_path(output).read_bytes())
            check_version(stored, FORMAT_VERSION)
            return cls(stored["input"], dict(stored["sources"]))
        except FileNotFoundError:
            return cls()
        except (ValueError, LookupError, TypeError) as error:
            reason = error if isinstance(error, InputError) else "it is damaged, perhaps by a merge"
            advice = "restore it, or delete it to take every translation as current"
            raise InputError(f"cannot read {record_path(output)}: {reason}; {advice}") from None

    def save(self, output: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        text = json.dumps(stored, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
        write_atomically(record_path(output), text, backup=False)

    def between(self, new: "SourceRecord") -> "SourceRecord":
        """What is true both before and after the output is replaced."""
        sources = {key: old if new.sources.get(key, old) == old else UNCERTAIN for key, old in self.sources.items()}
        return SourceRecord(UNCERTAIN, sources)


@dataclass
class UpdatePlan:
    kept: list[Stored | None]  # for each unit
    counts: Counter[str] = field(default_factory=Counter)  # by state; the forms of a plural count as one
    is_current: bool = False  # the output needs no change

    def summary(self) -> str:
        return ", ".join(f"{self.counts[state]:,} {state}" for state in STATES)


def plan_update(document: Format, earlier: Format | None, record: SourceRecord) -> UpdatePlan:
    if earlier:
        document.follow(earlier)
    old, units = earlier.translations() if earlier else {}, document.units
    if document.holds_sources:
        kept = [_current(unit, old.get(unit.key)) for unit in units]
    else:
        kept = [_recorded(unit, old.get(unit.key), record.sources.get(unit.key)) for unit in units]
    kept = _with_moved(units, kept, old, record)
    states: dict[str, list[str]] = {}
    for unit, stored in zip(units, kept, strict=True):
        had_one = (unit.key in old or unit.translation) and record.sources.get(unit.key) != UNTRANSLATED
        if stored or unit.source.strip():
            states.setdefault(_message_of(unit), []).append("kept" if stored else "changed" if had_one else "new")
    counts = Counter(max(each, key=STATES.index) for each in states.values())
    keys, old_units = {unit.key for unit in units}, earlier.units if earlier else []
    counts["removed"] = len({_message_of(unit) for unit in old_units if unit.key not in keys} - states.keys())
    is_current = (
        earlier is not None
        and keys == {unit.key for unit in old_units}
        and not counts["new"] + counts["changed"]
        and all(stored is old.get(unit.key) for unit, stored in zip(units, kept, strict=True))
        and record.input in ("", digest(document.file.text))
        and document.is_like(earlier)
    )
    return UpdatePlan(kept, counts, is_current)


def _message_of(unit: Unit) -> str:
    """The forms of a plural share the start of their keys."""
    return unit.key.partition("\0")[0]


def _current(unit: Unit, old: Stored | None) -> Stored | None:
    """The output's wins over the input's own, unless only the input's has been approved."""
    current = [each for each in (old, unit.translation) if each and not each.is_stale]
    return max((e for e in current if e.source in (None, unit.whole)), key=lambda each: each.is_final, default=None)


def _recorded(unit: Unit, old: Stored | None, source: str | None) -> Stored | None:
    if source == UNTRANSLATED:
        return old if old and old.text != unit.source else None
    return old if source in (None, digest(unit.whole)) else None


def _with_moved(
    units: list[Unit], kept: list[Stored | None], old: dict[str, Stored], record: SourceRecord
) -> list[Stored | None]:
    """A text keeps its translation when its key is renamed, or an item goes before it in a numbered list."""
    stayed, free = {unit.key for unit, stored in zip(units, kept, strict=True) if stored}, dict[str, list[Stored]]()
    for key in reversed(old):
        source = record.sources.get(key) if (held := old[key].source) is None else digest(held)
        if source and key not in stayed and not old[key].is_stale:
            free.setdefault(source, []).append(old[key])

    def moved(unit: Unit) -> Stored | None:
        return own.pop() if not unit.numbers and (own := free.get(digest(unit.whole))) else None

    return [stored or moved(unit) for unit, stored in zip(units, kept, strict=True)]


def back_up(target: Path, document: Format, text: str, inputs: Sequence[str]) -> Path | None:
    """Keep the old output as NAME.bak if it has work that the new `text` lacks.

    If NAME.bak has work of its own, or is an input, it stays, and NAME.bak.2 is tried next.
    """
    if not target.is_file() or not (content := target.read_bytes()).strip() or content == text.encode():
        return None
    old, new = _work_in(target, document), set[Hashable]()
    with suppress(InputError):
        new = set(document.as_output(FileText.of(text, target.name)).work())
    if old <= new:
        return None
    for number in count(1):
        backup = target.with_name(f"{target.name}.bak" + f".{number}" * (number > 1))
        if backup.is_symlink() or backup.is_dir() or any(is_same_file(path, backup) for path in inputs):
            continue
        if not backup.exists() or _work_in(backup, document) <= old | new:
            break
    write_atomically(backup, content, backup=False)
    shutil.copymode(target, backup)
    return backup


def _work_in(path: Path, document: Format) -> set[Hashable]:
    """Any of a file that cannot be read as a document may be someone's work."""
    try:
        return set(read_output(str(path), document).work())
    except InputError:
        return {path.read_bytes()}
