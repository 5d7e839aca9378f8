"""Opens users' files within limits, and words what goes wrong in a library that reads one."""

import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from axcgen.errors import InputError, ToolError

MAX_UNPACKED_BYTES = 1 << 30


def content_of(source: Path | bytes, size: int | None = None) -> bytes:
    if isinstance(source, bytes):
        return source[:size]
    with source.open("rb") as file:
        return file.read(size)


def unpacked(path: Path) -> Path | bytes:
    """A plain file stays on disk, where Polars reads it fastest. A gzip file or a pipe comes into memory."""
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return path if path.is_file() else file.read()
        pieces = []
        with gzip.open(file) as stream:
            while piece := stream.read(MAX_UNPACKED_BYTES // 64):
                pieces.append(piece)
                if len(pieces) > 64:
                    raise InputError("it unpacks to more than the limit of 1 GiB; unpack it first")
        return b"".join(pieces)


def check_archive(path: Path, limit: int) -> None:
    """zipfile never unpacks more than a member's stated size, so those sizes bound the whole."""
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    if size > limit:
        raise InputError(f"it unpacks to {size >> 20:,} MiB; the limit is {limit >> 20:,} MiB")


@contextmanager
def blaming(path: Path, kind: str) -> Iterator[None]:
    """Names the file in each refusal. Libraries raise whatever a damaged file leads them to."""
    try:
        yield
    except InputError as error:
        raise (
            error if str(error).startswith((f"{path}", f"{path.name}:")) else InputError(f"{path}: {error}")
        ) from None
    except ToolError:
        raise
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it") from None
    except RecursionError:
        raise InputError(f"{path}: it is nested too deeply") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text; save it in that encoding") from None
    except Exception as error:
        cause = f"{error} is absent" if isinstance(error, KeyError) else str(error).strip().split("\n")[0]
        raise InputError(f"{path}: can't be read as {kind}: {cause[:200] or type(error).__name__}") from error
