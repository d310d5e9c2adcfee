"""sensor_msgs/Image and CompressedImage."""

from __future__ import annotations

import cv2
import numpy as np

from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.cdr import CdrWriter

JPEG_QUALITY = 85


def _before_pixels(header: Header, pixels: np.ndarray, encoding: str | None = None) -> CdrWriter:
    message = CdrWriter(header)
    message.words(*pixels.shape[:2])
    message.string(encoding or f"mono{8 * pixels.itemsize}")
    message.append(False)  # is_bigendian
    message.words(pixels[0].nbytes, pixels.nbytes)
    return message


def image(header: Header, pixels: np.ndarray, encoding: str | None = None) -> bytes:
    """The pixels are copied once. The encoding defaults to mono8 or mono16."""
    return b"".join((_before_pixels(header, pixels, encoding), np.ascontiguousarray(pixels).data))


def mask(header: Header, pixels: np.ndarray) -> memoryview:
    """As `image`, but the copy is made outside the GIL, since every frame has two."""
    start = np.frombuffer(_before_pixels(header, pixels), np.uint8)
    return np.concatenate([start, pixels.ravel().view(np.uint8)]).data


def jpeg(header: Header, rgb: np.ndarray) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    message = CdrWriter(header)
    message.string("rgb8; jpeg compressed bgr8")
    message.words(data.size)
    return b"".join((message, data.data))
