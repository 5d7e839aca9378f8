"""A multiplier as plain data. The emulator reads its table or masks, the circuit its source."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from axcgen.multipliers.baugh_wooley import BaughWooley
from axcgen.multipliers.netlist import Netlist
from axcgen.storage import digest, stored

CODES = np.arange(-128, 128, dtype=np.int32)
_BIT_WEIGHTS = np.array([1, 2, 4, 8, 16, 32, 64, -128])


@stored("multiplier.multiplier")
@dataclass(frozen=True, kw_only=True, eq=False)
class Multiplier:
    """A product of two int8 codes. Multipliers with the same name and source are equal."""

    name: str
    source: BaughWooley | Netlist
    # An unsigned netlist gets the codes plus 128, and the offsets are taken out of its product exactly.
    unsigned: bool = False

    @cached_property
    def digest(self) -> str:
        return digest(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Multiplier) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def netlist(self) -> Netlist:
        return self.source if isinstance(self.source, Netlist) else self.source.netlist()

    @cached_property
    def table(self) -> np.ndarray:
        """The signed product, int32, indexed [a + 128, b + 128]. Read-only."""
        if isinstance(self.source, BaughWooley):
            table = _table_of(_masks_of(self.source.rows))
        elif self.unsigned:
            table = self.source.truth_table() - 128 * (CODES[:, None] + CODES + 128)
        else:
            table = np.roll(self.source.truth_table().view(np.int16), 128, (0, 1)).astype(np.int32)
        table.flags.writeable = False
        return table

    @cached_property
    def masked_products(self) -> tuple[tuple[int, int], ...] | None:
        """Pairs of int8 masks such that the product is the sum of `(a & mask_a) * (b & mask_b)`.

        None if the function is no such sum; empty if it is always 0.
        """
        if isinstance(self.source, BaughWooley):
            return _masks_of(self.source.rows)
        kept = self.table[np.ix_(_BIT_WEIGHTS + 128, _BIT_WEIGHTS + 128)] != 0
        masks = _masks_of(tuple(np.packbits(kept, 1, "little")[:, 0].tolist()))
        return masks if np.array_equal(_table_of(masks), self.table) else None

    @property
    def is_exact(self) -> bool:
        return self.masked_products == ((-1, -1),)


def _masks_of(rows: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    """Bits of A that meet the same bits of B share one product."""
    return tuple(
        (int(_BIT_WEIGHTS[np.equal(rows, row)].sum()), (row ^ 128) - 128) for row in sorted(set(rows) - {0})
    )


def _table_of(masks: tuple[tuple[int, int], ...]) -> np.ndarray:
    table = np.zeros((256, 256), np.int32)
    for mask_a, mask_b in masks:
        table += np.outer(CODES & mask_a, CODES & mask_b)
    return table


EXACT = Multiplier(name="mul8s_1KV6", source=BaughWooley(0, 0, 0))
