"""Reads a serialised ROS message field by field, without copying its arrays."""

from __future__ import annotations

import struct

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.header import Header

_ENCAPSULATION_BYTES = 4


class CdrReader:
    """Plain CDR, in either byte order."""

    def __init__(self, data: bytes | memoryview) -> None:
        if data[:2] not in (b"\0\0", b"\0\1"):
            raise FrameError("the message is not CDR; check the topic's type", "malformed message")
        self._order = "<" if data[1] else ">"
        self._data, self._at = memoryview(data), _ENCAPSULATION_BYTES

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
            self._at += (_ENCAPSULATION_BYTES - self._at) % 8
        data = self.take(8 * count)
        return struct.unpack(f"{self._order}{count}d", data)

    def sequence(self) -> memoryview:
        return self.take(self.words("I")[0])

    def string(self) -> bytes:
        return bytes(self.sequence()).partition(b"\0")[0]

    def header(self) -> Header:
        sec, nanosec = self.words("iI")
        return Header(sec, nanosec, self.string())
