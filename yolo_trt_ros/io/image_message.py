"""A serialised sensor_msgs/Image or CompressedImage. Its pixels are read without a copy."""

from __future__ import annotations

import struct
from typing import Callable, NamedTuple, Tuple

import cv2
import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import ENCODINGS, Frame, Header
from yolo_trt_ros.io.cdr import CdrReader, CdrWriter
from yolo_trt_ros.io.codecs.compressed import decode_message
from yolo_trt_ros.io.codecs.jpeg import MayLeaveOver
from yolo_trt_ros.io.cv_bridge import convert_with_cv_bridge

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
IMAGE_TYPES = frozenset((IMAGE, COMPRESSED_IMAGE, COMPRESSED_VIDEO))
JPEG_QUALITY = 85
LABEL_INFO = "vision_msgs/msg/LabelInfo"  # the names of a mask's values
VISION_INFO = "vision_msgs/msg/VisionInfo"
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


def _before_pixels(
    header: Header, pixels: np.ndarray, encoding: str | None = None, shape: tuple[int, ...] = ()
) -> CdrWriter:
    """`shape` is the picture's height and width, if the array's are others."""
    message = CdrWriter(header)
    message.words(*(shape or pixels.shape[:2]))
    message.string(encoding or f"mono{8 * pixels.itemsize}")
    message.append(False)  # is_bigendian
    message.words(pixels[0].nbytes, pixels.nbytes)
    return message


def write_image(header: Header, pixels: np.ndarray, encoding: str | None = None) -> bytes:
    """The pixels are copied once. The encoding defaults to mono8 or mono16."""
    return b"".join((_before_pixels(header, pixels, encoding), np.ascontiguousarray(pixels).data))


def _joined(start: CdrWriter, pixels: np.ndarray) -> memoryview:
    """For what every frame has: the copy is made outside the GIL."""
    return np.concatenate([np.frombuffer(start, np.uint8), pixels.ravel().view(np.uint8)]).data


def write_frame(header: Header, frame: Frame) -> memoryview:
    # Humble knows these two only by their older names.
    encoding = {"yuyv": "yuv422_yuy2", "uyvy": "yuv422"}.get(frame.encoding, frame.encoding)
    rows = np.ascontiguousarray(frame.rows)
    return _joined(_before_pixels(header, rows, encoding, (frame.height, frame.width)), rows)


def write_mask(header: Header, pixels: np.ndarray) -> memoryview:
    return _joined(_before_pixels(header, pixels), pixels)


def write_jpeg(header: Header, bgr: np.ndarray) -> bytes:
    data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return jpeg_message(header, data.tobytes())


def jpeg_message(header: Header, data: bytes) -> bytes:
    message = CdrWriter(header)
    message.string("rgb8; jpeg compressed bgr8")
    message.words(len(data))
    return b"".join((message, data))
