"""The host's side, through pyserial and a pseudo-terminal, against a board written in Python."""

import os
import select
import struct
import threading
import tty
import zlib
from contextlib import contextmanager

import numpy as np
import pytest
from axcgen.boards.link import LinkError, open_link
from axcgen.boards.protocol import DEFAULT_BAUD, MAGIC, Identity, Layout, encode_request
from hypothesis import given
from hypothesis import strategies as st

from axcgen.errors import InputError
from axcgen.options import CircuitOptions

IDENTITY = Identity(fingerprint="0011223344ff")
LAYOUT = Layout(input_bytes=40, read_bytes=tuple(range(0, 40, 2)), beats=1, answer_bytes=1)
ROWS = np.random.default_rng(0).integers(0, 256, (1500, 20), np.uint8)
ANSWERS = ROWS.sum(1).astype(np.uint8)


def uncobs(frame):
    plain, at = b"", 0
    while at < len(frame):
        code = frame[at]
        plain += frame[at + 1 : at + code]
        at += code
        plain += b"\0" * (code < 255 and at < len(frame))
    return plain


def reply_to(frame):
    plain = uncobs(frame)
    intact = len(plain) >= 7 and zlib.crc32(plain[:-4]) == int.from_bytes(plain[-4:], "little")
    body = plain[3:-4]
    reply = bytes(sum(body[at : at + 20]) % 256 for at in range(0, len(body), 20))
    reply += MAGIC + IDENTITY.pack() + plain[:2].ljust(2, b"\0") + struct.pack("<BI", intact, len(reply))
    return reply + zlib.crc32(reply).to_bytes(4, "little")


@contextmanager
def python_board(cable=lambda content: content, answer=reply_to, pull_after=None, backlog=None):
    """Yields a port's name. `cable` may damage the bytes each way."""
    master, slave = os.openpty()
    tty.setraw(slave)
    stop = threading.Event()

    def serve():
        pending, served = b"", 0
        while not stop.is_set() and served != pull_after:
            while select.select([master], [], [], 0.002)[0]:
                pending += cable(os.read(master, 4096))
            if backlog is not None:
                backlog.append(len(pending))
            if b"\0" in pending.lstrip(b"\0"):
                frame, pending = pending.lstrip(b"\0").split(b"\0", 1)
                os.write(master, cable(answer(frame)))
                served += 1
        os.close(master)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(slave)
    finally:
        stop.set()
        thread.join()
        os.close(slave)


def run(port, answers, patience=1.0):
    with open_link(port, DEFAULT_BAUD, patience) as link:
        assert link.greet() == IDENTITY
        for first, block in link.exchange(LAYOUT, ROWS):
            answers.update(enumerate(block[:, 0], first))
        return link


def are_right(answers):
    return all(ANSWERS[row] == answer for row, answer in answers.items())


def noisy(rate, seed):
    rng = np.random.default_rng(seed)

    def cable(content):
        content = bytearray(content)
        for at in np.flatnonzero(rng.random(len(content)) < rate)[::-1]:
            content[at : at + 1] = [b"", b"\0", rng.bytes(1), rng.bytes(2)][rng.integers(4)]
        return bytes(content)

    return cable


def test_requests_overlap_but_never_overrun_the_boards_buffer():
    answers, backlog = {}, []
    with python_board(backlog=backlog) as port:
        link = run(port, answers, patience=10)
    assert len(answers) == len(ROWS) and are_right(answers)
    assert (link.retries, link.cycles) == (0, len(ROWS))
    assert 4 * LAYOUT.frame_bytes < max(backlog) <= LAYOUT.window(DEFAULT_BAUD)


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_cable_costs_retries_and_no_wrong_answer(seed):
    answers = {}
    with python_board(noisy(0.001, seed)) as port:
        link = run(port, answers)
    assert len(answers) == len(ROWS) and are_right(answers)
    assert link.retries > 5


def test_a_hopeless_cable_is_named():
    def spoil_rows(frame):
        return reply_to(frame[:-1] if len(frame) > 20 else frame)

    with python_board(answer=spoil_rows) as port, pytest.raises(LinkError, match="was damaged 12 times"):
        run(port, {}, patience=10)


def test_a_pulled_cable_leaves_the_answers_so_far():
    answers = {}
    with python_board(pull_after=40) as port, pytest.raises(LinkError, match="cable pulled"):
        run(port, answers, patience=10)
    assert 0 < len(answers) < len(ROWS) and are_right(answers)


def test_a_board_that_falls_silent_is_named():
    count = iter(range(10_000))
    with (
        python_board(answer=lambda frame: reply_to(frame) * (next(count) < 10)) as port,
        pytest.raises(LinkError, match="stopped answering"),
    ):
        run(port, {}, patience=0.3)


@pytest.mark.parametrize(("answer", "heard"), [(b"", "is silent"), (b"login: ", "sends something else")])
def test_a_port_without_our_bridge_is_named(answer, heard):
    with python_board(answer=lambda frame: answer) as port, pytest.raises(InputError, match=heard):
        run(port, {}, patience=0.2)


def test_ports_that_cannot_be_opened(tmp_path):
    with pytest.raises(InputError, match="no such port"):
        run(str(tmp_path / "ttyUSB9"), {})
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="no serial port"):
        run(str(tmp_path / "file"), {})
    assert (tmp_path / "file").read_text() == "kept"
    with (
        python_board() as port,
        open_link(port, DEFAULT_BAUD),
        pytest.raises(InputError, match="another program"),
    ):
        run(port, {})


@given(st.lists(st.sampled_from([b"\0", b"\x07", b"\xff" * 251, b"a" * 254]), max_size=6).map(b"".join))
def test_a_request_has_zeros_only_at_its_ends(content):
    request = encode_request(0x0102, 3, content)
    assert request[0] == request[-1] == 0 and 0 not in request[1:-1]
    assert uncobs(request[1:-1])[:-4] == b"\x02\x01\x03" + content


@given(st.integers(1, 4000), st.integers(1, 8))
def test_a_request_stays_within_its_bound_and_is_mostly_rows(row_bytes, answer_bytes):
    layout = Layout(
        input_bytes=1, read_bytes=(0,), beats=row_bytes, answer_bytes=min(answer_bytes, row_bytes)
    )
    content = b"\x01" * (layout.rows_per_frame * row_bytes)
    assert len(encode_request(0x0101, layout.rows_per_frame, content)) <= layout.frame_bytes
    assert len(content) / layout.frame_bytes > 0.9


def test_the_board_fills_in_only_the_options_left_open():
    built = CircuitOptions(pipeline=0, macs=70_000, scores=True)
    identity = Identity.unpack(Identity.of("ab" * 6, built).pack())
    assert identity.complete(CircuitOptions()) == built
    assert identity.complete(CircuitOptions(pipeline=2)).pipeline == 2
