"""Runs under cocotb: greets the board through cocotbext-uart, and notes each fingerprint that it hears."""

from pathlib import Path

import cocotb
from axcgen.boards.protocol import DEFAULT_BAUD, decode_reply, encode_request
from cocotb.triggers import Timer
from cocotbext.uart import UartSink, UartSource


@cocotb.test()
async def greet(bench):
    await Timer(50, "us")
    sink, heard = UartSink(bench.tx, DEFAULT_BAUD), []
    for rate in (0.98, 1, 1.02):
        await UartSource(bench.rx, DEFAULT_BAUD * rate).write(encode_request(0x55AA, 0, b""))
        await Timer(300, "us")
        reply = decode_reply(bytes(sink.read_nowait()))
        assert reply.intact and reply.sequence == 0x55AA
        heard.append(reply.identity.fingerprint)
    Path("heard.txt").write_text(" ".join(heard))
