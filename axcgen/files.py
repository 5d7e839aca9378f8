"""Writing files safely, and the cache folder."""

import os
import uuid
from pathlib import Path

import platformdirs


def write_atomically(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, never a part, whenever the writer is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Holds only what can be computed again."""
    return Path(os.environ.get("AXCGEN_CACHE") or platformdirs.user_cache_dir("axcgen"))
