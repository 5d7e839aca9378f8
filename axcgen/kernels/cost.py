"""The parts of a datapath that its LUT count grows with."""

import numpy as np

from axcgen.kernels.design import KernelDesign
from axcgen.kernels.graph import Op

# LUTs for one of each term, roughly. The search corrects them with Yosys's counts.
LUTS_PER_TERM = {
    "partial product bits": 0.3,
    "added bits": 1.2,
    "result bits": 1.0,
    "divider cells": 1.2,
    "compared bits": 1.5,
    "table bits": 1 / 50,
    "handshake": 4.0,
}


def cost_terms(design: KernelDesign) -> np.ndarray:
    op, left, right, _, low, high, zeros = design.graph.rows.T
    widths = np.frexp(np.maximum(high, ~low).clip(0).astype(np.float64))[1] + (low < 0)
    live = np.where(op == Op.CONSTANT, 0, (widths - zeros).clip(0))
    is_product, is_sum = op == Op.MUL, np.isin(op, (Op.ADD, Op.SUB))
    array = (live[left] * live[right])[is_product].sum()
    # Sums and shifts pass bits on; anything else needs them added up.
    read_whole = np.isin(op, (Op.ADD, Op.SUB, Op.SHL, Op.INPUT, Op.CONSTANT), invert=True)
    results = np.unique(np.concatenate([left[read_whole], right[read_whole], design.graph.outputs]))
    results = results[(results >= 0) & np.isin(op[results], (Op.ADD, Op.SUB, Op.MUL))]
    return np.array(
        [
            live[op == Op.ROW].sum() + array,
            np.minimum(live[left], live[right])[is_sum].sum() + array - live[is_product].sum() / 2,
            (live[results].sum() + live[design.graph.outputs].sum()) / 2,
            (np.minimum(live, live[left]) * widths[right])[op == Op.DIV].sum(),
            live[np.isin(op, (Op.ABS, Op.MIN, Op.MAX))].sum(),
            (live * np.minimum(2.0 ** live[left], high[left] - low[left] + 1).clip(50))[op == Op.TABLE].sum(),
            1,
        ],
        np.float64,
    ).clip(0)
