"""Keeps BLAS to one thread while fits run: the search already gives each core a candidate."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
_LIMITS = ExitStack()
_controller = cache(ThreadpoolController)
_fits = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the whole process's, so the first fit to start sets it and the last to end lifts it."""
    global _fits
    with _LOCK:
        _fits += 1
        if _fits == 1:
            _LIMITS.enter_context(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            _fits -= 1
            if _fits == 0:
                _LIMITS.close()
