"""The part of UBJSON that XGBoost writes.

The libraries for it build a Python object for each number, and believe any count that a file states.
"""

import struct
from typing import Any

import numpy as np

from axcgen.errors import InputError

_NUMBERS = {ord(marker): struct.Struct(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}


def loads(content: bytes) -> Any:
    """Arrays of one type come back as NumPy arrays."""
    try:
        return _Reader(content).value()
    except (IndexError, struct.error):
        raise InputError("the file is cut short") from None


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def value(self) -> Any:
        marker = self._content[self._at]
        if marker in _NUMBERS:
            return self._number()
        self._at += 1
        if marker == ord("{"):
            members = {}
            while not self._takes("}"):
                key = self._text()
                members[key] = self.value()
            return members
        if marker == ord("["):
            return self._array()
        if marker == ord("S"):
            return self._text()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        raise InputError(f"the file is damaged at byte {self._at - 1}")

    def _array(self) -> Any:
        if self._takes("$"):
            number = _NUMBERS[self._content[self._at]]
            self._at += 2
            count = self._count(number.size)
            self._at += count * number.size
            return np.frombuffer(self._content, number.format, count, self._at - count * number.size)
        if self._takes("#"):
            return [self.value() for _ in range(self._count(1))]
        items = []
        while not self._takes("]"):
            items.append(self.value())
        return items

    def _text(self) -> str:
        length = self._count(1)
        self._at += length
        return self._content[self._at - length : self._at].decode()

    def _count(self, item_bytes: int) -> int:
        count = self._number() if self._content[self._at] in b"iUIlL" else -1
        if not 0 <= count * item_bytes <= len(self._content) - self._at:
            raise InputError(f"the file is damaged or cut short: it doesn't hold the size at byte {self._at}")
        return count

    def _number(self) -> Any:
        number = _NUMBERS[self._content[self._at]]
        self._at += 1 + number.size
        return number.unpack_from(self._content, self._at - number.size)[0]

    def _takes(self, marker: str) -> bool:
        found = self._content[self._at] == ord(marker)
        self._at += found
        return found
