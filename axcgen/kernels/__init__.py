"""Arithmetic kernels: tracing, the error of precision scaling, and the datapath."""

from axcgen.kernels.analysis import analyze
from axcgen.kernels.declaration import kernel, signed, unsigned
from axcgen.kernels.traced import isqrt, lookup

__all__ = ["analyze", "isqrt", "kernel", "lookup", "signed", "unsigned"]
