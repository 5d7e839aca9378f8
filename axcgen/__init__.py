"""Finds the cheapest circuit for a model within an allowed accuracy loss."""

from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

# A wheel carries sim/, boards/ and hdl_templates/ inside the package; a checkout has them beside it.
if not (Path(__file__).parent / "sim").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "InputError": "errors",
    "ToolError": "errors",
    "compare": "report.comparison",
    "explore": "exploration",
    "open_run": "run",
    "predict": "prediction",
    "Run": "run",
    "Point": "point",
    "analyze": "kernels",
    "isqrt": "kernels",
    "kernel": "kernels",
    "lookup": "kernels",
    "signed": "kernels",
    "unsigned": "kernels",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'axcgen' has no attribute {name!r}")
    return getattr(import_module(f"axcgen.{_HOMES[name]}"), name)
