"""The run folder. `run.json` is written last and names the other files, so a run is whole or unfinished."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from axcgen.errors import InputError
from axcgen.files import write_atomically

FORMAT_VERSION = 1
_RECORD, _JOURNAL, _LOCK, _PARTS = "run.json", "journal.jsonl", ".lock", "parts"
_POINT_FIELDS = {"id", "exact", "accuracy", "loss", "heldout_accuracy", "heldout_loss", "cost", "cost_source"}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / _JOURNAL

    def read_record(self) -> dict[str, Any]:
        """`run.json`. It has "front" once the run is finished."""
        if not (self.path / _RECORD).is_file():
            reason = f"not a run folder: it has no {_RECORD}" if self.path.exists() else "no such run folder"
            raise InputError(f"{self.path}: {reason}")
        try:
            record = json.loads((self.path / _RECORD).read_bytes())
            version = record["format"]
            if version == FORMAT_VERSION:
                _check(record)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self.damaged(_RECORD) from None
        if version != FORMAT_VERSION:
            raise InputError(f"{self.path}: the run has format {version}, which needs a newer axcgen")
        return record

    def read_part(self, name: str, checksum: str) -> bytes:
        file = self._part(checksum) if checksum.isalnum() else None
        if file is None or not file.is_file() or _checksum(content := file.read_bytes()) != checksum:
            raise self.damaged(f"{_PARTS}/{checksum}.npz ({name})")
        return content

    def damaged(self, what: str) -> InputError:
        return InputError(f"{self.path}: the run is damaged: {what} is missing or has changed")

    @contextmanager
    def claimed(self, request: str, overwrite: bool) -> Iterator[dict[str, Any] | None]:
        """Locks the folder for the run `request`, and gives its record if the folder has that run already."""
        created = not self.path.exists()
        if not created and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; a run needs a folder")
        has_run = (self.path / _RECORD).exists()
        if not created and not has_run and any(not file.name.startswith(".") for file in self.path.iterdir()):
            raise InputError(f"{self.path} holds files that are not a run; choose a new or empty folder")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with self.locked():
                record = self.read_record() if (self.path / _RECORD).exists() and not overwrite else None
                if record is not None and record["request"] != request:
                    raise InputError(
                        f"{self.path} holds another run, of other inputs or options; "
                        "choose another folder, or replace it with --overwrite"
                    )
                yield record
        finally:
            if created and not (self.path / _RECORD).exists():
                with suppress(OSError):
                    (self.path / _LOCK).unlink(missing_ok=True)
                    self.path.rmdir()

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            lock = FileLock(self.path / _LOCK).acquire(timeout=2)
        except Timeout:
            raise InputError(f"{self.path} is being written by another axcgen command") from None
        with lock:
            yield

    def write(self, record: dict[str, Any], parts: dict[str, bytes]) -> dict[str, Any]:
        """Replaces whatever run was here. Parts are named by content, so the old run is whole until then."""
        record = {
            "format": FORMAT_VERSION,
            **record,
            "parts": {name: _checksum(part) for name, part in parts.items()},
        }
        if not (self.path / _RECORD).exists() and parts:
            self.write({"request": record["request"]}, {})
        for name, part in parts.items():
            write_atomically(self._part(record["parts"][name]), part)
        self.write_record(record)
        self.journal.unlink(missing_ok=True)
        kept = {self._part(checksum) for checksum in record["parts"].values()}
        for file in {
            *(self.path / _PARTS).glob("?" * 32 + ".npz"),
            *(self.path / _PARTS).glob(".*.partial"),
        } - kept:
            file.unlink()
        return record

    def write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.path / _RECORD, json.dumps(record, indent=1) + "\n")

    def _part(self, checksum: str) -> Path:
        return self.path / _PARTS / f"{checksum}.npz"


def _checksum(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def _check(record: dict[str, Any]) -> None:
    """Raises one of the built-in errors unless the record has the shape that readers rely on."""
    sound = isinstance(record["request"], str) and all(
        isinstance(part, str) for part in record["parts"].values()
    )
    if "front" in record:
        front, points = record["front"], record["front"]["points"]
        sound &= {"kind", "objective", "search"} <= front.keys() and isinstance(record["defaults"], dict)
        sound &= {"candidates", "rows", "rows_per_candidate", "seconds", "heldout_rows"} <= front[
            "search"
        ].keys()
        sound &= points[-1]["id"] == "exact" and "stimulus" in record["parts"]
        for point in points:
            sound &= point.keys() >= _POINT_FIELDS and point["id"] in record["parts"]
            sound &= all(
                isinstance(point[name], int | float) for name in _POINT_FIELDS - {"id", "cost_source"}
            )
    if not sound:
        raise ValueError
