"""Serialised ROS messages, field by field. That is some twenty times as fast as building them,
and copies no array."""

from __future__ import annotations

import struct

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Header

_ENCAPSULATION = b"\0\1\0\0"
_ZEROS = bytes(8)


class CdrReader:
    """Plain CDR, in either byte order."""

    def __init__(self, data: bytes | memoryview) -> None:
        if data[:2] not in (b"\0\0", b"\0\1"):
            raise FrameError("the message is not CDR; check the topic's type", "malformed message")
        self._order = "<" if data[1] else ">"
        self._data, self._at = memoryview(data), len(_ENCAPSULATION)

    def take(self, count: int) -> memoryview:
        if self._at + count > len(self._data):
            raise FrameError("the message is truncated; check its publisher", "malformed message")
        self._at += count
        return self._data[self._at - count : self._at]

    def words(self, codes: str) -> tuple[int, ...]:
        self._at += -self._at % 4
        return struct.unpack(self._order + codes, self.take(4 * len(codes)))

    def doubles(self, count: int) -> tuple[float, ...]:
        if count:
            self._at += (len(_ENCAPSULATION) - self._at) % 8
        data = self.take(8 * count)
        return struct.unpack(f"{self._order}{count}d", data)

    def sequence(self) -> memoryview:
        return self.take(self.words("I")[0])

    def string(self) -> bytes:
        return bytes(self.sequence()).partition(b"\0")[0]

    def header(self) -> Header:
        sec, nanosec = self.words("iI")
        return Header(sec, nanosec, self.string())


def string(text: bytes) -> bytes:
    return struct.pack("<I", len(text) + 1) + text + b"\0"


def header_bytes(header: Header) -> bytes:
    """Padded to 4 bytes, since a word follows the header in every message that we write."""
    fields = struct.pack("<iI", header.sec, header.nanosec) + string(header.frame_id)
    return fields + _ZEROS[: -len(fields) % 4]


class CdrWriter(bytearray):
    """Little-endian."""

    def __init__(self, header: Header | None) -> None:
        super().__init__(_ENCAPSULATION + (header_bytes(header) if header else b""))

    def header(self, header: Header) -> None:
        self.put(4, header_bytes(header))

    def doubles(self, *values: float) -> None:
        self.put(8, struct.pack(f"<{len(values)}d", *values))

    def put(self, alignment: int, fields: bytes) -> None:
        self.extend(_ZEROS[: (len(_ENCAPSULATION) - len(self)) % alignment] + fields)

    def words(self, *values: int) -> None:
        self.put(4, struct.pack(f"<{len(values)}I", *values))

    def string(self, text: str) -> None:
        self.put(4, string(text.encode()))
