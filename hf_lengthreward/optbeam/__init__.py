"""Optimal Beam Search: best paths under linear constraints, with a certificate (Rush, Chang and Collins 2013).

The public names are those of `__all__`. The modules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import CyclicProblemError, InfeasibleProblemError, MalformedProblemError

__all__ = [
    "Constraints",
    "CyclicProblemError",
    "InfeasibleProblemError",
    "MalformedProblemError",
    "Problem",
    "ProblemBuilder",
    "Result",
    "solve",
]

if TYPE_CHECKING:
    from .problem import Constraints, Problem, ProblemBuilder
    from .solver import Result, solve
else:
    # These load on first use, so that `knapsack` works without Numba and SciPy.
    _HOMES = {
        "Constraints": "problem",
        "Problem": "problem",
        "ProblemBuilder": "problem",
        "Result": "solver",
        "solve": "solver",
    }

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
