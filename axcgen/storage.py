"""Stores frozen dataclasses as an .npz of their arrays and one JSON outline. No pickle is involved.

Tags and field names are part of the run folder's format: a new field needs a default, and any other
change needs a migration.
"""

import dataclasses
import io
import json
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
import xxhash

T = TypeVar("T")

# The part of a tag before its dot says which module to import before loading it.
_HOMES = {
    "data": "axcgen.data.word",
    "forest": "axcgen.forests.design",
    "kernel": "axcgen.kernels.design",
    "multiplier": "axcgen.multipliers.design",
    "network": "axcgen.networks.design",
}
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def stored(tag: str) -> Callable[[type[T]], type[T]]:
    """Lets a dataclass be stored. Its fields hold JSON scalars, arrays, tuples, dicts or stored classes."""

    def register(cls: type[T]) -> type[T]:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def dumps(value: object) -> bytes:
    arrays: list[np.ndarray] = []
    outline = json.dumps(_outline(value, arrays)).encode()
    file = io.BytesIO()
    np.savez_compressed(file, *arrays, outline=np.frombuffer(outline, np.uint8), allow_pickle=False)
    return file.getvalue()


def loads(content: bytes) -> Any:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return _rebuild(json.loads(arrays["outline"].tobytes()), arrays)


def digest(value: object) -> str:
    """Equal for values that store alike."""
    arrays: list[np.ndarray] = []
    state = xxhash.xxh3_128(json.dumps(_outline(value, arrays)).encode())
    for array in arrays:
        state.update(f"{array.dtype}{array.shape}".encode())
        state.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return state.hexdigest()


def _outline(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return [_outline(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"entries": {name: _outline(item, arrays) for name, item in value.items()}}
    if dataclasses.is_dataclass(value):
        fields = {f.name: _outline(getattr(value, f.name), arrays) for f in dataclasses.fields(value)}
        return {"tag": _TAGS[type(value)], "fields": fields}
    return value


def _rebuild(outline: Any, arrays: Any) -> Any:
    if isinstance(outline, list):
        return tuple(_rebuild(item, arrays) for item in outline)
    if not isinstance(outline, dict):
        return outline
    if "array" in outline:
        return arrays[f"arr_{outline['array']}"]
    if "entries" in outline:
        return {name: _rebuild(item, arrays) for name, item in outline["entries"].items()}
    import_module(_HOMES[outline["tag"].split(".")[0]])
    fields = {name: _rebuild(field, arrays) for name, field in outline["fields"].items()}
    return _CLASSES[outline["tag"]](**fields)
