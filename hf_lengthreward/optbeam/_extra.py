"""The libraries of the `optbeam` extra."""

try:
    import numba
    from scipy import sparse
except ImportError as error:
    raise ImportError(
        f'Optimal Beam Search needs Numba and SciPy: pip install "hf-lengthreward[optbeam]" ({error})'
    ) from error

__all__ = ["compiled", "in_place", "inner", "sparse"]

_OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

compiled = numba.njit(cache=True, **_OPTIONS)
# For functions that allocate nothing. Counting references to their arrays would take most of their time.
in_place = numba.njit(cache=True, _nrt=False, **_OPTIONS)
# The same, for those that only compiled code calls. Calling one from Python crashes.
inner = numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
