"""The two ways in which a command fails. Each message is one line that names the cause."""

from importlib.util import find_spec


class InputError(ValueError):
    """The user's input can't be taken. Exit status 2."""


class ToolError(RuntimeError):
    """An outside tool failed, or circuit and emulator disagree. Exit status 1."""


class ToolTimeout(ToolError):
    """An outside tool ran out of time."""


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"this needs {module}; in the axcgen checkout, run: pip install '.[{extra}]'")
