"""Which translations of an earlier output are kept, and which units need a new one."""

from collections import Counter
from dataclasses import dataclass, field

from ..formats import Format, Stored, Unit
from .record import UNTRANSLATED, SourceRecord, digest

STATES = ("kept", "new", "changed", "removed")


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
