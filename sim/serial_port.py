"""The cocotb side of the simulated board: it joins the UART's pins to a pseudo-terminal."""

import json
import os
import select
import tty
from collections import deque
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

from axcgen.files import write_atomically

_IDLE_SECONDS = 0.1


@cocotb.test()
async def serve(bench: Any) -> None:
    """Names the terminal in port.txt, runs until a file `stop` appears, and leaves traffic.json."""
    settings = json.loads(Path("settings.json").read_bytes())
    block_bytes, ring_bytes = len(bench.outgoing) // 8, len(bench.incoming) // 8
    step_ps = settings["byte_ps"] * block_bytes
    master, slave = os.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)
    await Timer(settings["startup_ps"], "ps")
    write_atomically(Path("port.txt"), os.ttyname(slave))

    to_board, to_host = bytearray(), bytearray()
    # The adapter holds each step's reply bytes for its latency.
    held = deque([b""] * -(-settings["adapter_latency_ps"] // step_ps))
    sent = received = starts = steps = quiet_steps = 0
    first_full_step = last_reply_step = None
    while not Path("stop").exists():
        # With nothing under way, wait for the host rather than spend its processor time.
        idle = not to_board and quiet_steps > settings["longest_silence_ps"] / step_ps + len(held)
        if select.select([master], [], [], _IDLE_SECONDS * idle)[0]:
            to_board += os.read(master, 1 << 16)
        block = to_board[:block_bytes]
        del to_board[:block_bytes]
        if block:
            starts += 1
            bench.outgoing.value = int.from_bytes(block, "little")
            bench.outgoing_count.value = len(block)
            bench.start.value = starts & 1
        if first_full_step is None and len(block) == block_bytes:
            first_full_step = steps
        await Timer(step_ps, "ps")
        steps += 1

        count = int(bench.incoming_count.value)
        ring = int(bench.incoming.value).to_bytes(ring_bytes, "little")
        held.append(bytes(ring[at % ring_bytes] for at in range(received, count)))
        quiet_steps = 0 if block or count > received else quiet_steps + 1
        last_reply_step = steps if count > received else last_reply_step
        sent, received = sent + len(block), count
        to_host += held.popleft()
        if to_host and select.select([], [master], [], 0)[1]:
            del to_host[: os.write(master, to_host)]

    busy_steps = (last_reply_step or 0) - (first_full_step or 0)
    traffic = {"bytes_sent": sent, "bytes_received": received, "seconds": busy_steps * step_ps * 1e-12}
    Path("traffic.json").write_text(json.dumps(traffic))
