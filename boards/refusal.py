"""Refusing a design that is too large for a board, and saying what would do instead."""

from collections.abc import Mapping, Sequence
from typing import Any

from axcgen.boards.description import RESOURCES, Board, catalog

from axcgen.errors import InputError

_BLOCK_RAM_BITS = {"ice40": 4096, "ecp5": 18432, "xc7": 18432}
# What the serial bridge takes of any device, about.
BRIDGE_LUTS = 800
# About how many of a device's sites one 6-input LUT becomes, with the registers of its pipeline.
SITES_PER_LUT6 = {"ice40": 1.6, "ecp5": 1.8, "xc7": 1.0}


def check_memory(board: Board, bits: int) -> None:
    """Refuses weights and buffers that would not fit even if the small ones went into LUTs."""
    blocks = -(-bits // _BLOCK_RAM_BITS[board.target])
    if blocks > 1.25 * board.capacity["brams"]:
        raise TooLarge(board, dict.fromkeys(RESOURCES, 0) | {"brams": blocks}, roughly=True)


def check_luts(board: Board, luts: float) -> None:
    """Spares the synthesis of a design whose count in a front is far beyond the device."""
    if luts > 1.5 * board.capacity["luts"]:
        sites = round(luts * SITES_PER_LUT6[board.target]) + BRIDGE_LUTS
        raise TooLarge(board, dict.fromkeys(RESOURCES, 0) | {"luts": sites}, roughly=True)


class TooLarge(InputError):
    def __init__(self, board: Board, used: dict[str, int], *, roughly: bool = False) -> None:
        self.board, self.used = board, used
        message = f"the design needs {'about ' * roughly}{board.shortage(used)}"
        roomy = next((other for other in catalog() if self._would_fit(other)), None)
        super().__init__(
            message + (f"; --board {roomy.name} should hold it" if roomy else "; no known board holds it")
        )

    def _would_fit(self, other: Board) -> bool:
        bits = self.used["brams"] * _BLOCK_RAM_BITS[self.board.target]
        used = self.used | {"brams": -(-bits // _BLOCK_RAM_BITS[other.target])}
        # Routing fails on a device that is nearly full.
        return other.name != self.board.name and not other.shortage(used | {"luts": int(1.2 * used["luts"])})

    def with_cheaper_point(self, point: Mapping[str, Any], points: Sequence[Mapping[str, Any]]) -> InputError:
        """Names the dearest of a front's `points` that should fit, taking size to follow cost."""
        share = (0.9 * self.board.capacity["luts"] - BRIDGE_LUTS) / max(self.used["luts"] - BRIDGE_LUTS, 1)
        fitting = [other for other in points if share < 1 and other["cost"] <= share * point["cost"]]
        if not fitting:
            return self
        best = max(fitting, key=lambda other: other["cost"])
        return InputError(
            f"{self}, and --point {best['id']} (held-out loss {best['heldout_loss']:.2f}) "
            f"or any cheaper one should fit {self.board.name}"
        )
