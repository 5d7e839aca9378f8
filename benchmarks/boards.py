"""Builds a run's point for the open-tool boards, and measures the serial link on a simulated one."""

import argparse
import tempfile
import time

import numpy as np
from axcgen.boards.description import load_board
from axcgen.boards.link import open_link
from axcgen.boards.protocol import BITS_PER_BYTE, DEFAULT_BAUD, USB_LATENCY_SECONDS
from axcgen.boards.session import run_rows
from axcgen.boards.system import System
from axcgen.sim.board import simulated_board

import axcgen
from axcgen.errors import InputError, ToolError
from axcgen.point import Point


def print_builds(point: Point, boards: list[str]) -> None:
    print("| Board | Picked | LUTs | Flip-flops | Block RAMs | Clock (MHz) | Fmax (MHz) | Seconds |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for board in boards:
        started = time.perf_counter()
        try:
            with tempfile.TemporaryDirectory() as folder:
                built = point.bitstream(board, folder)
        except (InputError, ToolError) as error:
            print(f"| {board} | {error} |")
            continue
        picked = " ".join(f"`--{key} {built[key]}`" for key in ("pipeline", "macs") if key in built)
        sizes = " | ".join(f"{built[key]:,}" for key in ("luts", "flip_flops", "brams"))
        print(
            f"| {board} | {picked} | {sizes} | {built['clock_mhz']:g} | {built['fmax_mhz']:.1f} "
            f"| {time.perf_counter() - started:.0f} |"
        )


def print_link(point: Point, codes: np.ndarray) -> None:
    """In the board's time, behind an adapter that holds every reply back for its full latency."""
    system = System(rtl=point.rtl(), board=load_board("icebreaker"), mhz=12, baud=DEFAULT_BAUD)
    layout = system.layout
    print(f"\nA row is {layout.row_bytes} of the input's {layout.beats * layout.input_bytes} bytes.\n")
    print("| Requests in flight | Rows | Rows a second | Rows' share of the baud rate |\n|---|--:|--:|--:|")
    many = 16 * layout.window(DEFAULT_BAUD) // layout.row_bytes
    for label, rows, batch in (
        ("one", 4 * layout.rows_per_frame, layout.rows_per_frame),
        ("several", many, many),
    ):
        with (
            simulated_board(system, many, adapter_latency=USB_LATENCY_SECONDS) as board,
            open_link(board.port, DEFAULT_BAUD, 600) as link,
        ):
            link.greet()
            for first in range(0, rows, batch):
                taken = codes.take(range(first, first + batch), axis=0, mode="wrap")
                figures = run_rows(link, system.rtl, point.design, taken, None).figures
                assert "problem" not in figures, figures["problem"]
        rate = rows / board.traffic["seconds"]
        share = rate * layout.row_bytes * BITS_PER_BYTE / DEFAULT_BAUD
        print(f"| {label} | {rows:,} | {rate:,.0f} | {share:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a folder that `axcgen explore` wrote")
    parser.add_argument("data")
    parser.add_argument("--point", default="loss:1")
    parser.add_argument("--boards", nargs="*", default=["icebreaker", "ulx3s-85f"])
    parser.add_argument("--no-link", action="store_true", help="leave out the link's figures")
    arguments = parser.parse_args()
    point = axcgen.open_run(arguments.run).point(arguments.point)
    print_builds(point, arguments.boards)

    started = time.perf_counter()
    result = point.board(arguments.data, "sim", rows=100)
    print(
        f"\n{result['rows']} rows through `--port sim` took {time.perf_counter() - started:.0f} s "
        f"in {result['simulator']}, with {result['mismatches']} mismatches."
    )
    if not arguments.no_link:
        print_link(point, point.codes(arguments.data))


if __name__ == "__main__":
    main()
