"""A multiplier in Amaranth."""

from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from axcgen.multipliers.baugh_wooley import BaughWooley
from axcgen.multipliers.design import Multiplier
from axcgen.multipliers.netlist import Netlist


class MultiplierCircuit(wiring.Component):
    """Combinational, with the ports of a netlist file. An imported multiplier keeps its own gates."""

    def __init__(self, multiplier: Multiplier):
        self._source = multiplier.source
        super().__init__({"A": In(8), "B": In(8), "O": Out(16)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        source = self._source
        m.d.comb += self.O.eq(self._gates(m, source) if isinstance(source, Netlist) else self._array(source))
        return m

    def _array(self, array: BaughWooley) -> Value:
        """Whole rows, which simulate faster than gates and leave the choice of adders to synthesis."""
        total = Const(array.constant, 16)
        for i, (row, inverted) in enumerate(zip(array.rows, array.inversions, strict=True)):
            if row:
                products = (self.A[i].replicate(8) & self.B ^ inverted) & row
                total = total + products.shift_left(i)
        return total

    def _gates(self, m: Module, netlist: Netlist) -> Value:
        def wire(value: Value) -> Signal:
            net = Signal(name="net")
            m.d.comb += net.eq(value)
            return net

        nets = netlist.nets([Const(0, 1), Const(1, 1), *self.A, *self.B], wire)
        return Cat(nets[net] for net in netlist.outputs)
