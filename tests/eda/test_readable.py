import operator
import random
import re

import pytest
from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import memory

from axcgen.eda import verilog
from axcgen.eda.yosys import run_yosys

BINARY = [operator.and_, operator.or_, operator.xor] * 4 + [
    operator.add,
    operator.sub,
    operator.lt,
    operator.eq,
]
UNARY = (
    [operator.invert] * 3 + [operator.neg] + [*map(operator.methodcaller, ["any", "all", "xor", "as_signed"])]
)


def random_expression(chance, leaves, depth):
    if depth == 0:
        return chance.choice(leaves)
    a, b, c = (random_expression(chance, leaves, chance.randrange(depth)) for _ in range(3))
    makers = [
        lambda: chance.choice(BINARY)(a, b),
        lambda: chance.choice(UNARY)(a),
        lambda: Mux(a, b, c),
        lambda: chance.choice(UNARY)(Cat(a, b, c)),
        lambda: a[chance.randrange(len(a))],
    ]
    return chance.choices(makers, [5, 3, 1, 1, 1])[0]()


def test_a_long_memory_is_filled_in_short_blocks_and_keeps_its_words():
    m, words = Module(), [at * at % 251 for at in range(300)]
    m.submodules.table = table = memory.Memory(shape=8, depth=len(words), init=words)
    port = table.read_port(domain="comb")
    text = verilog.to_verilog(m, "rom", ports=[port.addr, port.data])
    blocks = re.findall(r"initial begin\n(.*?)  end\n", text, re.S)
    assert [block.count("\n") for block in blocks] == [64, 64, 64, 64, 44]
    assert [int(word, 16) for word in re.findall(r"8'h(\w+)", "".join(blocks))] == words


@pytest.mark.parametrize("seed", range(3))
def test_tidied_verilog_is_provably_the_same_circuit(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    inputs = [
        Signal(shape, name=f"in_{at}") for at, shape in enumerate([1, 1, 1, 1, signed(1), 3, signed(3)])
    ]
    outputs = [Signal(chance.choice([1, 1, 5]), name=f"out_{at}") for at in range(120)]
    expressions = [random_expression(chance, [*inputs, inputs[5][1]], 5) for _ in outputs]

    def convert(name):
        m = Module()
        m.d.comb += [output.eq(value) for output, value in zip(outputs, expressions, strict=True)]
        text = verilog.to_verilog(m, name, ports=inputs + outputs)
        (tmp_path / f"{name}.v").write_text(text)
        return text

    tidied = convert("tidied")
    monkeypatch.setattr(verilog, "tidy", str)
    assert tidied.count("assign") < 0.9 * convert("raw").count("assign")
    proof = ["miter -equiv -flatten -make_assert raw tidied both", "sat -verify -prove-asserts both"]
    run_yosys(["read_verilog raw.v tidied.v", *proof], tmp_path)
