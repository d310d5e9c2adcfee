"""Little-endian CDR. Writing it directly is some twenty times as fast as building messages."""

from __future__ import annotations

import struct

from yolo_trt_ros.core.header import Header

_ENCAPSULATION = b"\0\1\0\0"
_ZEROS = bytes(8)


def string(text: bytes) -> bytes:
    return struct.pack("<I", len(text) + 1) + text + b"\0"


def header_bytes(header: Header) -> bytes:
    """Padded to 4 bytes, since a word follows the header in every message that we write."""
    fields = struct.pack("<iI", header.sec, header.nanosec) + string(header.frame_id)
    return fields + _ZEROS[: -len(fields) % 4]


class Message(bytearray):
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
