"""Multipliers as a user would write them, each with its function in NumPy."""

import numpy as np

from axcgen.multipliers.catalog import find_multiplier

A, B = np.meshgrid(np.arange(-128, 128), np.arange(-128, 128), indexing="ij")


def module(name, body, ports="input [7:0] A, input [7:0] B, output [15:0] O"):
    return f"module {name}({ports});\n{body}\nendmodule\n"


# Each text, and the product that a network sees.
NETLISTS = {
    "plain": (module("plain", "assign O = $signed(A) * $signed(B);"), A * B),
    "offset": (
        module("offset", "assign O = A * B & 16'hfff8;"),
        ((A + 128) * (B + 128) & ~7) - 128 * (A + B + 128),
    ),
    "lopsided": (
        "module odd(input [7:0] x, output [7:0] y); assign y = x[7] ? x | 8'd3 : x ~^ 8'hfe; endmodule\n"
        + module("lopsided", "wire [7:0] y; odd o(A, y); assign O = $signed(y) * $signed(B) + 16'sd5;"),
        np.where(A < 0, A | 3, A ^ 1) * B + 5,
    ),
    "nothing": (module("nothing", "assign O = 0;"), 0 * A),
}


def write(name, folder):
    path = folder / f"{name}.v"
    path.write_text(NETLISTS[name][0])
    return path


def imported_multiplier(name, folder):
    return find_multiplier(write(name, folder))
