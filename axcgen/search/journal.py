"""What an unfinished search has learned, a line at a time, so that the same command can replay it."""

import json
from pathlib import Path
from typing import Any

from axcgen.files import writing


class Journal:
    """Maps keys to JSON values. Each key names all that its value depends on, so none can go stale."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._earlier: dict[str, Any] = {}
        if path is not None and path.exists():
            content = path.read_bytes()
            for line in content.splitlines():
                try:
                    key, value = json.loads(line)
                except ValueError:
                    continue  # cut short by a kill; it is computed again
                self._earlier[key] = value
            if not content.endswith(b"\n"):
                self._append("")

    def __len__(self) -> int:
        return len(self._earlier)

    def recall(self, key: str) -> Any:
        return self._earlier.get(key)

    def record(self, key: str, value: Any) -> None:
        if self._path is not None:
            self._append(json.dumps([key, value], separators=(",", ":")))

    def _append(self, line: str) -> None:
        assert self._path is not None
        with writing(self._path), self._path.open("a") as file:
            file.write(line + "\n")
