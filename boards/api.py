"""What `Point.bitstream` and `Point.board` do."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from axcgen.boards.bitstream import build, require_programmer
from axcgen.boards.description import load_board
from axcgen.boards.protocol import DEFAULT_BAUD
from axcgen.boards.refusal import TooLarge, check_luts

from axcgen.errors import InputError, require_extra
from axcgen.files import write_atomically
from axcgen.options import CircuitOptions

if TYPE_CHECKING:
    from axcgen.point import Point


def write_bitstream(
    point: "Point",
    board: str | Path,
    folder: str | Path,
    *,
    clock_mhz: float | None = None,
    baud: int = DEFAULT_BAUD,
    program: bool = False,
    front: Sequence[Mapping[str, Any]] = (),
    **options: Any,
) -> dict[str, Any]:
    """`front` lists points whose cost is their LUT count, from which a refusal picks one that fits."""
    described, given, folder = load_board(board), CircuitOptions(**options), Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the bitstream needs a folder")
    if program:
        require_programmer(described)
    try:
        if front:
            check_luts(described, point.figures["cost"])
        built = build(point.design, described, given, mhz=clock_mhz, baud=baud)
    except TooLarge as error:
        raise error.with_cheaper_point(point.figures, front) from None
    built.figures["point"] = point.id
    paths = built.write(folder)
    if program:
        built.program(folder)
    return built.figures | {"files": list(map(str, paths)), "programmed": program}


def run_on_board(
    point: "Point",
    X: Any,
    port: str,
    *,
    y: Any = None,
    rows: int | None = None,
    output: str | Path | None = None,
    baud: int = DEFAULT_BAUD,
    board: str | None = None,
    simulator: str | None = None,
    netlist: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """`output` gets the board's label for each row, with an empty line for a row that has no answer."""
    require_extra("boards", "serial")
    from axcgen.boards.session import Connection, measure

    design, given = point.design, CircuitOptions(**options)
    connection = Connection(port=str(port), baud=baud, board=board, simulator=simulator, netlist=netlist)
    if output is not None and (Path(output).is_dir() or not design.classes):
        raise InputError(f"-o takes a file for a classifier's labels, so it can't be {output} here")
    samples = point.samples(X, rows, y)
    labels = samples.labels_among(design.classes) if design.classes and samples.labels is not None else None
    measurement = measure(design, design.encode(samples), labels, given, connection)
    if output is not None:
        spellings = dict(enumerate(design.classes))
        write_atomically(
            Path(output), "".join(f"{spellings.get(at, '')}\n" for at in measurement.predictions.tolist())
        )
    return {"point": point.id} | measurement.figures
