"""A circuit behind its serial bridge, as one Verilog file for one board."""

from dataclasses import dataclass
from functools import cached_property

from axcgen.boards.description import Board
from axcgen.boards.protocol import Identity, Layout
from axcgen.boards.top import BoardTop
from axcgen.hdl_templates import render

from axcgen.eda.rtl import Rtl
from axcgen.eda.verilog import to_verilog
from axcgen.errors import InputError
from axcgen.options import CircuitOptions


def check_streams(options: CircuitOptions) -> None:
    if options.bare:
        raise InputError("the serial bridge needs the circuit's stream ports, so it takes no --bare")


@dataclass(frozen=True, kw_only=True)
class System:
    """The top module has the ports `osc`, `uart_rx` and `uart_tx`."""

    rtl: Rtl
    board: Board
    mhz: float
    baud: int

    @property
    def top(self) -> str:
        return f"{self.rtl.name}_board"

    @property
    def layout(self) -> Layout:
        return Layout.of(self.rtl.manifest)

    @cached_property
    def text(self) -> str:
        top = BoardTop(
            core=self.rtl.name,
            layout=self.layout,
            identity=Identity.of(self.rtl.fingerprint, self.rtl.options),
            board=self.board,
            mhz=self.mhz,
            baud=self.baud,
        )
        return f"{to_verilog(top, self.top)}\n{self.rtl.text}"

    def constraints(self, suffix: str) -> str:
        return render(f"board.{suffix}.j2", board=self.board)
