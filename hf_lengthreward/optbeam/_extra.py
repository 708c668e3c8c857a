"""The libraries of the `optbeam` extra."""

from collections.abc import Callable
from functools import partial
from typing import Any

try:
    import numba
    from scipy import sparse
except ImportError as error:
    raise ImportError(f"Optimal Beam Search needs Numba and SciPy: pip install numba scipy ({error})") from error

__all__ = ["compiled", "in_place", "inner", "sparse"]

_njit: Callable[..., Any] = partial(numba.njit, nogil=True, error_model="numpy")

compiled = _njit(cache=True, no_cfunc_wrapper=True)
# For functions that allocate nothing. Counting references to their arrays would take most of their time.
in_place = _njit(cache=True, _nrt=False, no_cfunc_wrapper=True)
# The same, for those that only compiled code calls. Calling one from Python crashes.
inner = _njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, no_cfunc_wrapper=True)
