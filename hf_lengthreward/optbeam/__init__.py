"""Optimal Beam Search: best paths under linear constraints, with a certificate (Rush, Chang and Collins 2013)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_lengthreward.optbeam.errors import CyclicProblemError, InfeasibleProblemError, MalformedProblemError

if TYPE_CHECKING:
    from hf_lengthreward.optbeam.builder import ProblemBuilder
    from hf_lengthreward.optbeam.problem import Constraints, Problem
    from hf_lengthreward.optbeam.result import Result
    from hf_lengthreward.optbeam.solver import solve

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

# Loaded on first use, so that `knapsack` works without Numba and SciPy.
_MODULES = {
    "Constraints": "problem",
    "Problem": "problem",
    "ProblemBuilder": "builder",
    "Result": "result",
    "solve": "solver",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
