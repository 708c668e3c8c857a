"""How an option is declared: a dataclass field that carries all that any entrance needs to know of it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, Protocol

from hf_lengthreward.errors import LARGEST, InputError, finite_number, whole_number


class ValueType(Protocol):
    def check(self, name: str, value: Any) -> Any:
        """Return `value` in its plain type, or raise an error that names the option."""


@dataclass(frozen=True)
class Whole:
    minimum: int = 1
    maximum: float = math.inf

    def check(self, name: str, value: Any) -> int:
        return whole_number(name, value, self.minimum, self.maximum)


@dataclass(frozen=True)
class Real:
    minimum: float = -math.inf
    above: float = -math.inf
    maximum: float = math.inf

    def check(self, name: str, value: Any) -> float:
        if (number := finite_number(name, value, self.minimum, LARGEST)) <= self.above:
            raise InputError(f"{name} must be above {self.above:g}, not {number:g}")
        if number > self.maximum:
            raise InputError(f"{name} must be at most {self.maximum:g}, not {number:g}")
        return number


@dataclass(frozen=True)
class OneOf:
    choices: tuple[str, ...]

    def check(self, name: str, value: Any) -> str:
        if value not in self.choices:
            raise InputError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")
        return value


@dataclass(frozen=True)
class Instance:
    type: Any
    wanted: str

    def check(self, name: str, value: Any) -> Any:
        if not isinstance(value, self.type):
            raise InputError(f"{name} must be {self.wanted}, not {value!r}")
        return value


@dataclass(frozen=True)
class OneOrMore(Instance):
    """Such a value, or a list of them. Its flag may be repeated."""

    def check(self, name: str, value: Any) -> Any:
        for each in value if isinstance(value, list | tuple) else [value]:
            super().check(name, each)
        return value


@dataclass(frozen=True)
class Several:
    """A list that is not empty, kept as a tuple."""

    kind: ValueType

    def check(self, name: str, value: Any) -> tuple[Any, ...]:
        if isinstance(value, str | bytes) or not isinstance(value, Iterable) or not (items := tuple(value)):
            raise InputError(f"{name} must be a list that is not empty, not {value!r}")
        return tuple(self.kind.check(f"each item of {name}", item) for item in items)


@dataclass(frozen=True)
class Patterns:
    """One regular expression, or several."""

    def check(self, name: str, value: Any) -> tuple[re.Pattern[str], ...]:
        patterns = []
        for each in value if isinstance(value, list | tuple) else [value]:
            if not isinstance(getattr(each, "pattern", each), str):
                raise InputError(f"{name} must be regular expressions, not {each!r}")
            try:
                patterns.append(re.compile(each))
            except (re.error, TypeError) as error:
                raise InputError(f"{name}: {each!r} is no regular expression: {error}") from None
        return tuple(patterns)


@dataclass(frozen=True)
class Switch:
    """Also 0 and 1, and NumPy's booleans. Not any true value: "false" is one."""

    def check(self, name: str, value: Any) -> bool:
        if getattr(value, "ndim", 0) or value not in (False, True):
            raise InputError(f"{name} must be True or False, not {value!r}")
        return bool(value)


SWITCH, TEXT = Switch(), Instance(str, "str")
LINES = Instance(str, "str")  # as a flag, it takes \n for a line break


@dataclass(frozen=True)
class Option:
    default: Any
    kind: ValueType
    help: str
    metavar: str | None = None
    stored: bool = False  # a config keeps it
    per_beam: bool = False  # each tuned beam has its own, as it has of every stored option of the search
    per_call: bool = False  # one call of a Translator may have its own
    exact: bool = True  # if not, it may lose the best output, so certify refuses it
    stop_rule: bool = False  # certify has a stop rule of its own
    decides: bool = True  # it can change what is found, so a resumed run must agree on it
    setting: bool = False  # Transformers has a generation setting of this name, which does the work
    not_in: tuple[str, ...] = ()  # the entrances that do not take it: "generate", "tune", "flags"


def option(default: Any, kind: ValueType, help: str, metavar: str | None = None, **facts: Any) -> Any:
    return field(default=default, metadata={"option": Option(default, kind, help, metavar, **facts)})


def options_of(table: Any) -> dict[str, Option]:
    """The options among the fields of a dataclass, or of an instance of one."""
    return {each.name: each.metadata["option"] for each in fields(table) if "option" in each.metadata}


def check_options(values: Any) -> None:
    """For the `__post_init__` of a frozen dataclass."""
    for name, declared in options_of(values).items():
        if (value := getattr(values, name)) is not None or declared.default is not None:
            object.__setattr__(values, name, declared.kind.check(name, value))


def stored_part(table: Any, *left_out: str) -> Any:
    """A base class that has the stored options of `table` as its fields."""
    kept = {name: declared for name, declared in options_of(table).items() if declared.stored and name not in left_out}
    own = [(name, table.__annotations__[name], option(**vars(declared))) for name, declared in kept.items()]
    return make_dataclass(f"Stored{table.__name__}", own, frozen=True, kw_only=True)
