"""Runs an outside tool so that neither it nor its children outlive the call."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from axcgen.errors import ToolError, ToolTimeout
from axcgen.files import cache_folder

# The tool's process group ends when our pipe to it closes, which happens even if we are killed.
_TIED_TO_US = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) & exec "$@"'
_OUT_OF_MEMORY = re.compile(r"bad_alloc|MemoryError|[Oo]ut of memory|return code (137|-?9)\b|Killed")
_KEPT_LOGS = 50


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Tools run here and are given relative names, so that no path of the user's reaches a script."""
    with tempfile.TemporaryDirectory(prefix="axcgen-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def run_tool(
    tool: str,
    command: Sequence[str | Path],
    folder: Path,
    *,
    timeout: float | None = None,
    environment: Mapping[str, str] | None = None,
) -> Path:
    """Returns the log, which is in `folder`. On failure a copy is kept, and the error gives its path."""
    log = folder / f"{tool.lower()}.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            ["/bin/sh", "-c", _TIED_TO_US, tool, *command],
            cwd=folder,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as child,
    ):
        try:
            status = child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise ToolTimeout(f"{tool} ran out of time after {timeout:.3g} s; see {keep_log(log)}") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
    if status != 0:
        raise failure(tool, log, status)
    return log


def failure(tool: str, log: Path, status: int = 1) -> ToolError:
    lines = log.read_text(errors="replace").splitlines()[-200:]
    if status == -signal.SIGKILL or any(map(_OUT_OF_MEMORY.search, lines)):
        return ToolError(f"{tool} was killed, most likely for lack of memory; see {keep_log(log)}")
    cause = next((line for line in lines if re.search(r"\berror\b", line, re.I)), f"exit status {status}")
    return ToolError(f"{tool} failed: {cause.strip()[:300].rstrip('.')}; see {keep_log(log)}")


def keep_log(log: Path) -> Path:
    folder = cache_folder() / "logs"
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # another process is tidying too
        for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT_LOGS]:
            old.unlink()
    return shutil.copyfile(log, folder / f"{log.parent.name}-{log.name}")
