"""A convolution or dense layer: weight memory, multipliers, adder trees and the requantiser."""

import re
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Const, Instance, Shape, Signal, Value, signed, unsigned

from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.networks.circuit.dead_bits import DeadBits, coarsened
from axcgen.networks.circuit.folding import Folding
from axcgen.networks.circuit.line_buffer import Step
from axcgen.networks.circuit.pipeline import Loops, Pipeline, balanced_sum, shape_of, tree_latency
from axcgen.networks.circuit.requantisers import SerialScale, StepSearch
from axcgen.networks.circuit.windowed import WindowStage
from axcgen.networks.layers import Convolution
from axcgen.networks.requantisation import Staircases
from axcgen.options import CircuitOptions

# A multiplier with at most this share of the exact one's gates leaves time for an adder stage in its cycle.
_SHALLOW_SHARE = 0.45


def block_name(prefix: str, multiplier: Multiplier) -> str:
    """Two files may give their multipliers one name, so the digest tells them apart."""
    return f"{prefix}_{re.sub('[^A-Za-z0-9]', '_', multiplier.name)[:40]}_{multiplier.digest[:6]}"


class MacStage(WindowStage[Convolution]):
    """The accumulators hold bare sums of products; each channel's constant is added once, afterwards."""

    def __init__(self, layer: Convolution, folding: Folding, unread: int, options: CircuitOptions):
        dead = DeadBits.of(layer.multiplier)
        code_drop, self.weight_drop = dead.of_code_and_weight(layer.swapped)
        super().__init__(layer, folding, unread, layer.input_zero_point, code_drop)
        self._product_drop = dead.product
        # A DSP block can stand in only for an exact product, be it of shortened operands.
        exact_product = layer.masks == ((-1 << code_drop, -1 << self.weight_drop),)
        self.in_dsps = options.dsp and exact_product
        self.block = None if self.in_dsps else block_name(options.name, layer.multiplier)
        self._offset_operands = layer.multiplier.unsigned and not self.in_dsps
        if self.in_dsps:
            self._product_drop = code_drop + self.weight_drop
        self._terms = folding.depth * folding.ports + self._offset_operands
        shallow = layer.multiplier.netlist.transistors <= _SHALLOW_SHARE * EXACT.netlist.transistors
        self._registers_products = self.in_dsps or self._offset_operands or self._terms == 1 or not shallow

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each channel: the least and the greatest that its lane can hold, and the constant to add.

        The first two count in units of the products' lowest live bit.
        """
        layer, folding = self.layer, self.folding
        weights = layer.weights.reshape(len(layer.weights), -1).astype(np.int16)
        spare_places = folding.steps * folding.depth * folding.ports - weights.shape[1]
        # What the lane sums beyond the layer's own products.
        surplus = np.full(len(weights), spare_places * int(layer.products[layer.input_zero_point + 128, 128]))
        if self._offset_operands:
            surplus += 128 * weights.sum(1, np.int64)
        least, greatest = (
            (ends[weights + 128].sum(1, np.int64) + surplus) >> self._product_drop
            for ends in (layer.products.min(0), layer.products.max(0))
        )
        return least, greatest, layer.constant - surplus

    @cached_property
    def _requantiser(self) -> tuple[SerialScale | StepSearch, int, np.ndarray]:
        """The circuit, and its input as `(accumulator << shift) + addend[channel]`."""
        least, greatest, constant = self._sums
        rule, drop = self.layer.requantisation, self._product_drop
        cycles = self.folding.steps // self.folding.lanes
        one_ratio = len(np.unique(rule.ratio)) == 1
        # A single staircase is cheaper to search than to multiply for, unless there is time to spare.
        if not one_ratio or cycles >= 8:
            # Counting from where the sign changes keeps a large bias out of the datapath.
            zero = (-(constant >> drop)).clip(least, greatest + 1)
            stairs = Staircases(
                codes_of=lambda sums: rule.apply((sums + zero << drop) + constant),
                lowest=least - zero,
                highest=greatest - zero,
            )
            ratios = np.ldexp(rule.ratio, drop - self.unread)
            if scale := SerialScale.fit(coarsened(stairs, self.unread), ratios, cycles):
                return scale, 0, -zero
        lowest, highest = (least << drop) + constant, (greatest << drop) + constant
        if one_ratio:
            lowest, highest = lowest.min(keepdims=True), highest.max(keepdims=True)
        stairs = Staircases(
            codes_of=lambda sums: rule.apply(sums)[..., : len(lowest)], lowest=lowest, highest=highest
        )
        return StepSearch.of(coarsened(stairs, self.unread)), drop, constant

    @property
    def accumulator(self) -> Shape:
        return shape_of(*self._sums[:2], -1)

    @property
    def terms_latency(self) -> int:
        return self._registers_products + tree_latency(self._terms)

    @property
    def finish_latency(self) -> int:
        return 2 + self._requantiser[0].latency

    @property
    def finish_interval(self) -> int:
        return self._requantiser[0].interval

    @property
    def weight_words(self) -> int:
        return self.folding.runs * self.folding.run_tiles * self.folding.steps

    @property
    def constant_bits(self) -> int:
        requantiser, _, addends = self._requantiser
        weight_bits = self.weight_words * self.folding.multipliers * (8 - self.weight_drop)
        return weight_bits + requantiser.table_bits + len(addends) * shape_of(addends).width

    def terms(self, pipe: Pipeline, step: Step) -> list[Value]:
        folding, bits = self.folding, 8 - self.weight_drop
        address = step.loops.linear(
            "weight_address",
            shape_of(self.weight_words - 1),
            run=folding.run_tiles * folding.steps,
            tile=folding.steps,
            tap_row=folding.window.size[1] * folding.tap_steps,
            tap_column=folding.tap_steps,
            word=1,
        )
        word = pipe.read("weights", self._weight_words(), unsigned(folding.multipliers * bits), address)
        word = pipe.register("weight_word", word)
        weights = (word.word_select(at, bits).as_signed() for at in range(folding.multipliers))
        terms, correction = [], []
        for lane in range(folding.lanes):
            codes = [
                code for port in step.codes for code in (port[lane:][:1] if folding.channelwise else port)
            ]
            if self._offset_operands and (folding.channelwise or not lane):
                offset_sum = balanced_sum([operand(code, offset=True) for code in codes])
                correction = [pipe.register("correction", -offset_sum).shift_left(7)]
            products = [self._multiply(pipe, code, next(weights)) for code in codes]
            if self._registers_products:
                products = [pipe.register("product", product) for product in products]
            terms.append(pipe.total(products + correction, self.accumulator.width))
        return terms

    def finish(self, pipe: Pipeline, valid: Value, total: Value) -> Value:
        requantiser, shift, addends = self._requantiser
        channel = Loops(pipe, valid, channel=self.layer.shape[2]).index["channel"]
        addend = pipe.read_column("addends", addends, channel)
        total = pipe.register(
            "centred", pipe.register("total", total).shift_left(shift) + addend, requantiser.shape
        )
        channel = pipe.register("channel", pipe.register("channel", channel))
        code = requantiser.build(pipe, pipe.delay("centred_valid", valid, 2), total, channel)
        return code.shift_left(self.unread)

    def _multiply(self, pipe: Pipeline, code: Value, weight: Value) -> Value:
        if self.block is None:
            return code * weight
        a, b = (weight, code) if self.layer.swapped else (code, weight)
        offset = self._offset_operands
        product = Signal(unsigned(16) if offset else signed(16))
        pipe.m.submodules += Instance(self.block, i_A=operand(a, offset), i_B=operand(b, offset), o_O=product)
        return Cat(product, Const(0, 1)).as_signed() if offset else product.shift_right(self._product_drop)

    def _weight_words(self) -> list[int]:
        """A word for each step, in the scan's order, holding each lane's weights port by port."""
        folding = self.folding
        rows, columns = folding.window.size
        outputs, depth = folding.shape[2] // folding.runs, self.layer.weights.shape[3]
        weights = self.layer.weights.reshape(folding.runs, outputs, rows, columns, depth)
        spare = [(0, 0), (0, -outputs % folding.lanes), (0, 0), (0, 0), (0, -depth % folding.depth)]
        split = np.pad(weights, spare).reshape(
            folding.runs * folding.run_tiles, folding.lanes, folding.ports, -1, folding.depth
        )
        words = split.transpose(0, 3, 1, 2, 4).reshape(self.weight_words, -1, 1).view(np.uint8)
        bits = np.unpackbits(words, 2, bitorder="little")[:, :, self.weight_drop :]
        packed = np.packbits(bits.reshape(self.weight_words, -1), 1, "little")
        return [int.from_bytes(word.tobytes(), "little") for word in packed]


def operand(code: Value, offset: bool) -> Value:
    """All 8 bits of a shortened code; with `offset`, of the code plus 128."""
    return Cat(Const(0, 8 - len(code)), code[:-1], code[-1] ^ offset)
