"""Numba's settings for a function that only compiled code calls."""

from numba import njit

# Without the wrappers that Python would call it through, it compiles sooner. Its callers' cache
# holds its code.
inner = njit(nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
inner_fastmath = njit(nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath=True)
