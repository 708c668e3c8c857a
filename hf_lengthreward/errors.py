"""The errors that the package raises, and the checks of plain numbers that lead to them."""

import math
import sys
import textwrap
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

LARGEST = 1e30  # of a number in a formula: times any length, it still fits a float32


class InputError(ValueError):
    """An option, a text, a file or a model that cannot be used. The message names the cause."""


class DecodingError(RuntimeError):
    """The search cannot go on for some sentences; `sentences` has their places in the batch."""

    def __init__(self, message: str, sentences: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.sentences = tuple(sentences)


def one_line(error: BaseException) -> str:
    """An error's message, which may quote a whole file or a server's page, as one line of a readable length."""
    return textwrap.shorten(str(error), 400, placeholder=" ...")


def finite_number(name: str, value: Any, minimum: float = -math.inf, largest: float = math.inf) -> float:
    """Return `value` as a float, or raise an error that names the option."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not abs(value) < math.inf:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if abs(value) > min(largest, sys.float_info.max):
        raise InputError(f"{name} must be within ±{min(largest, sys.float_info.max):g}, not {value!r}")
    if float(value) < minimum:
        raise InputError(f"{name} must be at least {minimum:g}, not {value!r}")
    return float(value)


def whole_number(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    """Return `value` as an int, or raise an error that names the option."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if int(value) < minimum:
        raise InputError(f"{name} must be at least {minimum}, not {value}")
    if int(value) > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {value}")
    return int(value)
