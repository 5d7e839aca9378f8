"""The bytes on the serial link, as the host and the bridge both see them.

A request is `sequence, row count, rows, CRC-32`, COBS-encoded between zero bytes, so the board finds
the next one after any damage. A request of no rows is a greeting. The reply is an answer for each
row, then a trailer whose CRC-32 covers the whole reply. Numbers are little-endian.
"""

import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from axcgen.options import CircuitOptions, check_range

DEFAULT_BAUD = 2_000_000
BITS_PER_BYTE = 10  # with the start and the stop bit
MAGIC = b"AXC\x01"  # ends in the protocol's version
CRC_BYTES = 4

_HEADER = struct.Struct("<HB")  # sequence, row count
_IDENTITY = struct.Struct("<6sBIB")  # fingerprint, pipeline, macs, flags
_STATUS = struct.Struct("<HBI")  # sequence, whether the request was intact, cycles
TRAILER_BYTES = len(MAGIC) + _IDENTITY.size + _STATUS.size + CRC_BYTES

# Large enough that framing costs little, small enough that sending one again does too.
_FRAME_BYTES = 256
# An FTDI adapter holds a short reply back for this long, and the host must keep sending meanwhile.
USB_LATENCY_SECONDS = 0.016
_UNSET_PIPELINE = 255


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Which circuit a board holds, and the options that make the same one again."""

    fingerprint: str
    pipeline: int | None = None
    macs: int | None = None
    dsp: bool = False
    scores: bool = False

    @classmethod
    def of(cls, fingerprint: str, options: CircuitOptions) -> "Identity":
        return cls(
            fingerprint=fingerprint,
            pipeline=options.pipeline,
            macs=options.macs,
            dsp=options.dsp,
            scores=options.scores,
        )

    @classmethod
    def unpack(cls, content: bytes) -> "Identity":
        fingerprint, pipeline, macs, flags = _IDENTITY.unpack(content)
        return cls(
            fingerprint=fingerprint.hex(),
            pipeline=None if pipeline == _UNSET_PIPELINE else pipeline,
            macs=macs or None,
            dsp=bool(flags & 1),
            scores=bool(flags & 2),
        )

    def pack(self) -> bytes:
        pipeline = _UNSET_PIPELINE if self.pipeline is None else self.pipeline
        flags = self.dsp | self.scores << 1
        return _IDENTITY.pack(bytes.fromhex(self.fingerprint), pipeline, self.macs or 0, flags)

    def complete(self, options: CircuitOptions) -> CircuitOptions:
        """`options`, with whatever they leave open taken from the board."""
        return replace(
            options,
            pipeline=self.pipeline if options.pipeline is None else options.pipeline,
            macs=options.macs or self.macs,
            dsp=options.dsp or self.dsp,
            scores=options.scores or self.scores,
        )


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How one circuit's samples and answers travel."""

    input_bytes: int
    # The bytes of each beat that the circuit reads. No others are sent.
    read_bytes: tuple[int, ...]
    beats: int
    answer_bytes: int

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "Layout":
        input_bytes = manifest["input_bits"] // 8
        return cls(
            input_bytes=input_bytes,
            # A circuit that reads nothing is still sent a byte a row.
            read_bytes=tuple(manifest.get("read_bytes", range(input_bytes))) or (0,),
            beats=manifest["beats_per_sample"],
            answer_bytes=manifest["output_bits"] // 8,
        )

    @property
    def row_bytes(self) -> int:
        return self.beats * len(self.read_bytes)

    @property
    def rows_per_frame(self) -> int:
        return min(max(_FRAME_BYTES // max(self.row_bytes, self.answer_bytes), 1), 255)

    @property
    def frame_bytes(self) -> int:
        """The most that one request takes on the wire."""
        plain = _HEADER.size + self.rows_per_frame * self.row_bytes + CRC_BYTES
        return plain + plain // 254 + 3

    def window(self, baud: int) -> int:
        """The size of the board's receive buffer, and so the most unanswered bytes that the host sends."""
        needed = 2 * self.frame_bytes + int(USB_LATENCY_SECONDS * baud / BITS_PER_BYTE)
        return 1 << (needed - 1).bit_length()

    def rows(self, beats: np.ndarray) -> np.ndarray:
        """From a design's `beats`, the bytes to send: samples x `row_bytes`."""
        return beats[:, self.read_bytes].reshape(-1, self.row_bytes)


@dataclass(frozen=True, kw_only=True)
class Reply:
    identity: Identity
    sequence: int
    # Whether the request arrived undamaged. If not, the other fields but `identity` mean nothing.
    intact: bool
    cycles: int
    answers: bytes


def check_baud(baud: int) -> None:
    check_range("baud", baud, 9600, 12_000_000)


def encode_request(sequence: int, rows: int, content: bytes) -> bytes:
    plain = _HEADER.pack(sequence, rows) + content
    encoded = bytearray(1)
    for run in (plain + _crc(plain)).split(b"\0"):
        while len(run) >= 254:
            encoded += b"\xff" + run[:254]
            run = run[254:]
        encoded += bytes([len(run) + 1]) + run
    return bytes(encoded + b"\0")


def decode_reply(content: bytes) -> Reply | None:
    """`content` ends with a trailer. None if it was damaged on its way."""
    if _crc(content[:-CRC_BYTES]) != content[-CRC_BYTES:]:
        return None
    fields = content[len(MAGIC) - TRAILER_BYTES : -CRC_BYTES]
    sequence, intact, cycles = _STATUS.unpack(fields[_IDENTITY.size :])
    return Reply(
        identity=Identity.unpack(fields[: _IDENTITY.size]),
        sequence=sequence,
        intact=bool(intact),
        cycles=cycles,
        answers=content[:-TRAILER_BYTES],
    )


def _crc(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CRC_BYTES, "little")
