"""Views the pixels inside a serialised sensor_msgs/Image, so that they are never copied."""

from __future__ import annotations

import struct
from typing import Callable, NamedTuple, Tuple

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import ENCODINGS, Frame, Header
from yolo_trt_ros.io.cdr import CdrReader
from yolo_trt_ros.io.codecs.compressed import decode_message
from yolo_trt_ros.io.codecs.jpeg import MayLeaveOver
from yolo_trt_ros.io.cv_bridge import convert_with_cv_bridge

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
IMAGE_TYPES = frozenset((IMAGE, COMPRESSED_IMAGE, COMPRESSED_VIDEO))
ReadFrame = Callable[[], Tuple[Header, Frame]]


class RawImage(NamedTuple):
    height: int
    width: int
    encoding: str
    is_bigendian: bool
    step: int
    data: memoryview


def read_header(message: bytes | memoryview) -> Header:
    return CdrReader(message).header()


def read_image(message: bytes | memoryview) -> tuple[Header, RawImage]:
    reader = CdrReader(message)
    header, (height, width) = reader.header(), reader.words("II")
    encoding, is_bigendian = reader.string().decode(errors="replace"), bool(reader.take(1)[0])
    (step,) = reader.words("I")
    return header, RawImage(height, width, encoding, is_bigendian, step, reader.sequence())


def read_compressed(message: bytes | memoryview) -> tuple[Header, str, memoryview]:
    """A CompressedImage's header, format and data."""
    reader = CdrReader(message)
    return reader.header(), reader.string().decode(errors="replace"), reader.sequence()


def as_compressed_image(video: bytes | memoryview) -> bytes:
    """A CompressedVideo has the same fields in another order. A malformed one becomes empty, to
    be counted as a bad frame."""
    try:
        reader = CdrReader(video)
        header, data, format_text = reader.header(), reader.sequence(), reader.string()
    except FrameError:
        return b""
    start = struct.pack("<4siI", b"\0\1", header.sec, header.nanosec)
    for text in (header.frame_id, format_text):
        start += struct.pack("<I", len(text) + 1) + text + bytes(4 - len(text) % 4)
    return b"".join((start, struct.pack("<I", len(data)), data))


def read_frame(
    message: bytes | memoryview,
    compressed: bool = False,
    keep_jpeg: bool = False,
    rule: MayLeaveOver | None = None,
) -> tuple[Header, Frame]:
    if compressed:
        header, format_text, data = read_compressed(message)
        return header, decode_message(format_text, bytes(data), keep_jpeg, rule)
    header, image = read_image(message)
    if image.encoding not in ENCODINGS:
        return header, convert_with_cv_bridge(*image)
    frame = Frame(image.data, image.encoding, image.width, image.height, image.step)
    if image.is_bigendian and image.encoding == "mono16":
        frame = Frame(frame.rows.copy().view(">u2").astype(np.uint16), "mono16")
    return header, frame
