"""Views the pixels inside a serialised sensor_msgs/Image, so that they are never copied."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from yolo_trt_ros.core.frame import ENCODINGS, Frame
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.io.cdr_reader import CdrReader
from yolo_trt_ros.io.compressed import decode_message
from yolo_trt_ros.io.cv_bridge import convert_with_cv_bridge

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
IMAGE_TYPES = frozenset((IMAGE, COMPRESSED_IMAGE))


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


def read_frame(message: bytes | memoryview, compressed: bool = False) -> tuple[Header, Frame]:
    if compressed:
        reader = CdrReader(message)
        header, format_text = reader.header(), reader.string().decode(errors="replace")
        return header, decode_message(format_text, bytes(reader.sequence()))
    header, image = read_image(message)
    if image.encoding not in ENCODINGS:
        return header, convert_with_cv_bridge(*image)
    frame = Frame(image.data, image.encoding, image.width, image.height, image.step)
    if image.is_bigendian and image.encoding == "mono16":
        frame = Frame(frame.rows.copy().view(">u2").astype(np.uint16), "mono16")
    return header, frame
