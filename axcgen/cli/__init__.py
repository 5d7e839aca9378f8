"""The command line: options and printing. Each command imports what it needs when it runs."""

import gc
import logging
import os
import sys
from importlib import import_module

import typer

from axcgen.errors import InputError, ToolError

# Each command is the function of that name in its module.
_COMMANDS = {
    "demo": "demo",
    "explore": "explore",
    "front": "front",
    "report": "report",
    "compare": "report",
    "predict": "predict",
    "multipliers": "multipliers",
    "analyze": "analyze",
    "verilog": "circuits",
    "synth": "circuits",
    "simulate": "circuits",
    "bitstream": "boards",
    "board": "boards",
    "doctor": "doctor",
}


def main() -> None:
    # Imports make many objects and no garbage; collecting less often shortens the start.
    gc.set_threshold(50_000)
    app = typer.Typer(
        help="Find the cheapest FPGA or ASIC circuit for a model within an allowed accuracy loss.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for command, module in _COMMANDS.items():
        app.command(command)(getattr(import_module(f"axcgen.cli.{module}"), command))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    messages = logging.getLogger("axcgen")
    messages.addHandler(logging.StreamHandler(sys.stderr))
    messages.setLevel(logging.INFO)
    try:
        app(prog_name="axcgen")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except InputError as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except ToolError as error:
        _fail(str(error), 1)
    finally:
        gc.freeze()  # spares the interpreter a last collection


def _fail(message: str, status: int) -> None:
    print("axcgen:", " ".join(message.split()), file=sys.stderr)
    sys.exit(status)
