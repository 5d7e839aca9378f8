"""The host's side of the serial link: several requests in flight, and damaged ones sent again."""

import errno
import os
import secrets
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import serial
from axcgen.boards.protocol import (
    BITS_PER_BYTE,
    MAGIC,
    TRAILER_BYTES,
    Identity,
    Layout,
    Reply,
    decode_reply,
    encode_request,
)
from serial.tools.list_ports import comports

from axcgen.errors import InputError, ToolError

_MOST_ATTEMPTS = 12
_MOST_SILENCES = 3
_POLL_SECONDS = 0.05
_GREETING = -1


class LinkError(ToolError):
    """The link failed after the board had answered."""


@dataclass(frozen=True)
class _Request:
    sequence: int
    first_row: int  # or _GREETING
    size: int


@contextmanager
def open_link(device: str, baud: int, patience: float = 1.0) -> Iterator["Link"]:
    try:
        port = serial.Serial(device, baud, timeout=_POLL_SECONDS, exclusive=True)
    except (serial.SerialException, ValueError) as error:
        raise InputError(f"can't open the port {device}: {_why_not(error)}") from None
    with port:
        yield Link(port, patience)


def _why_not(error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.ENOENT:
        found = ", ".join(sorted(port.device for port in comports()))
        return f"no such port (this computer has {found or 'none'}; --port sim simulates a board)"
    if code in (errno.EAGAIN, errno.EBUSY):
        return "another program is using it"
    if code == errno.EACCES:
        return "permission denied (on Linux, join the group that owns it, usually dialout)"
    return os.strerror(code) if code else f"it is no serial port, or not one of this speed ({error})"


class Link:
    """`patience` is how many seconds an idle board may take to reply."""

    def __init__(self, port: serial.Serial, patience: float) -> None:
        self._port = port
        self._patience = patience
        self._received = bytearray()
        # A reply ends a fixed way after this. Once the fingerprint is part of it, no answers can mimic it.
        self._marker = MAGIC
        # Replies meant for an earlier host may still be on their way.
        self._sequence = secrets.randbits(16)
        self.identity: Identity | None = None
        self.cycles = 0
        self.retries = 0

    def greet(self) -> Identity:
        for _ in range(_MOST_SILENCES):
            sequences = {self._send(_GREETING).sequence for _ in range(2)}  # noise may spoil the first
            deadline = time.monotonic() + self._patience
            while self._await_reply(deadline):
                reply = self._take_reply()
                if reply and reply.intact and reply.sequence in sequences:
                    self.identity = reply.identity
                    self._marker = MAGIC + reply.identity.pack()
                    return reply.identity
        heard = "sends something else" if self._received else "is silent"
        raise InputError(
            f"no answer from {self._port.name}, which {heard} at {self._port.baudrate} baud; "
            "is it the board's port, and was the board programmed (axcgen bitstream --program)?"
        )

    def exchange(
        self, layout: Layout, rows: np.ndarray, row_seconds: float = 0
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yields a first row's number with the answers, rows x bytes, from there on; not always in order.

        `row_seconds` is the longest that the circuit can take over one row.
        """
        step, baud = layout.rows_per_frame, self._port.baudrate
        window = layout.window(baud)
        on_wire = (window + step * layout.answer_bytes) * BITS_PER_BYTE / baud
        patience = self._patience + on_wire + step * row_seconds
        waiting = deque(range(0, len(rows), step))
        flying: deque[_Request] = deque()
        failures: Counter[int] = Counter()
        rows_left, silences = len(rows), 0

        def give_up(count: int) -> None:
            for first in reversed([flying.popleft().first_row for _ in range(count)]):
                if first != _GREETING:
                    waiting.appendleft(first)
                    failures[first] += 1
                    self.retries += 1
                    if failures[first] == _MOST_ATTEMPTS:
                        raise LinkError(
                            f"row {first + 1} was damaged {_MOST_ATTEMPTS} times on {self._port.name}; "
                            "try another cable, or a lower --baud for both bitstream and board"
                        )

        while rows_left:
            room = window - sum(request.size for request in flying)
            while waiting and room >= layout.frame_bytes:
                first = waiting.popleft()
                flying.append(self._send(first, rows[first : first + step]))
                room -= flying[-1].size
            if not waiting and flying[-1].first_row != _GREETING and room >= layout.frame_bytes:
                # Its reply shows at once if the last request was lost.
                flying.append(self._send(_GREETING))

            if not self._await_reply(time.monotonic() + patience):
                silences += 1
                if silences == _MOST_SILENCES:
                    raise LinkError(f"the board on {self._port.name} stopped answering, or was reprogrammed")
                give_up(len(flying))
                continue
            silences = 0
            reply = self._take_reply()
            if reply is None or not reply.intact:
                give_up(1)
                continue
            sequences = [request.sequence for request in flying]
            if reply.sequence in sequences:
                # The board keeps order, so the requests before this one will get no reply.
                give_up(sequences.index(reply.sequence))
                first = flying[0].first_row
                count = 0 if first == _GREETING else min(step, len(rows) - first)
                if len(reply.answers) != count * layout.answer_bytes:
                    give_up(1)
                    continue
                flying.popleft()
                if count:
                    rows_left -= count
                    self.cycles += reply.cycles
                    yield first, np.frombuffer(reply.answers, np.uint8).reshape(count, -1)

    def _send(self, first_row: int, rows: np.ndarray | None = None) -> _Request:
        self._sequence = (self._sequence + 1) & 0xFFFF
        count, content = (0, b"") if rows is None else (len(rows), rows.tobytes())
        request = encode_request(self._sequence, count, content)
        with self._guard():
            if self._port.write_timeout is None:
                self._port.write_timeout = 10 * self._patience
            self._port.write(request)
        return _Request(self._sequence, first_row, len(request))

    def _await_reply(self, deadline: float) -> bool:
        while self._reply_size() is None:
            if time.monotonic() > deadline:
                return False
            with self._guard():
                self._received += self._port.read(self._port.in_waiting or 1)
        return True

    def _reply_size(self) -> int | None:
        start = self._received.find(self._marker)
        return start + TRAILER_BYTES if 0 <= start <= len(self._received) - TRAILER_BYTES else None

    def _take_reply(self) -> Reply | None:
        size = self._reply_size()
        content = bytes(self._received[:size])
        del self._received[:size]
        return decode_reply(content)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError:  # pyserial's errors are among them
            raise LinkError(f"lost the connection to {self._port.name}; was the cable pulled?") from None
