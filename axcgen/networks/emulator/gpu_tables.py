# mypy: allow-untyped-defs
"""A Triton kernel that sums a table's products, for multipliers that are no sum of masked products."""

import torch
import triton
import triton.language as tl

_TILE_SUMS = 2048


@triton.jit
def _sum_tile(
    rows,
    weights,
    table,
    sums,
    count,
    groups,
    outputs,
    size: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
):
    """A tile of rows x columns; a column is an output of any group. Neighbouring threads share a
    row's code, so their look-ups fall in one row of the table.
    """
    row = tl.program_id(0).to(tl.int64) * height + tl.arange(0, height)[:, None]
    column = tl.program_id(1) * width + tl.arange(0, width)[None, :]
    columns = groups * outputs
    # Past the edge the last row or column is repeated, so that only the store needs a mask.
    inside = tl.minimum(column, columns - 1)
    codes = rows + (tl.minimum(row, count - 1) * groups + inside // outputs) * size
    total = tl.zeros((height, width), tl.int64)
    for at in range(size):
        code = tl.load(codes + at).to(tl.int32)
        weight = tl.load(weights + at * columns + inside).to(tl.int32)
        total += tl.load(table + (code + 128) * 256 + weight + 128)
    tl.store(sums + row * columns + column, total, mask=(row < count) & (column < columns))


def table_sums(rows: torch.Tensor, weights: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Rows x groups x values with groups x outputs x values gives rows x groups x outputs."""
    groups, outputs, size = weights.shape
    sums = rows.new_empty((len(rows), groups, outputs), dtype=torch.int64)
    width = min(64, triton.next_power_of_2(groups * outputs))
    height = _TILE_SUMS // width
    grid = (triton.cdiv(len(rows), height), triton.cdiv(groups * outputs, width))
    by_value = weights.permute(2, 0, 1).contiguous()
    _sum_tile[grid](rows.contiguous(), by_value, table, sums, len(rows), groups, outputs, size, height, width)
    return sums
