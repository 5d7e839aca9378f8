"""Keeps the results of slow tools under a digest of everything that they depend on."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

import axcgen
from axcgen.files import cache_folder, write_atomically
from axcgen.hdl_templates import FOLDER


def key_of(*parts: object) -> str:
    """`parts` are bytes, or values that their `repr` describes in full."""
    state = xxhash.xxh3_128()
    for part in parts:
        state.update(xxhash.xxh3_128_digest(part if isinstance(part, bytes) else repr(part).encode()))
    return state.hexdigest()


def cached(key: str, compute: Callable[[], Any]) -> Any:
    """A cache that is damaged or can't be written only costs time."""
    path = cache_folder() / "synthesis" / f"{key}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    result = compute()
    with suppress(OSError):
        write_atomically(path, json.dumps(result))
    return result


@cache
def source_digest() -> str:
    """Changes whenever axcgen might build or measure a circuit differently."""
    sources = [*Path(axcgen.__file__).parent.rglob("*.py"), *FOLDER.glob("*.*")]
    return key_of(*(path.read_bytes() for path in sorted(sources)))
