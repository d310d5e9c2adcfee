"""A frame: pixels with their encoding and step, and their message's header."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

import cv2
import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.mono16 import FULL_RANGE, range_in_use, to_8_bits

MAX_SIDE = 16384
MAX_PIXELS = 1 << 26
PAGE_BYTES = 4096
NewMemory = Callable[[int], np.ndarray]  # gives that many bytes to receive a frame into


@dataclass(frozen=True)
class Encoding:
    """How pixels lie in memory. The letterbox kernel reads `family` and `order`."""

    family: str
    pixel_bytes: int
    # packed: the bytes of R, G, B. yuv422: of Y, U, V in a pair. nv: of U, V. bayer: red's x, y.
    order: tuple[int, ...] = ()
    to_bgr: int | None = None


_UYVY = Encoding("yuv422", 2, (1, 0, 2), cv2.COLOR_YUV2BGR_UYVY)
_YUYV = Encoding("yuv422", 2, (0, 1, 3), cv2.COLOR_YUV2BGR_YUY2)
_MONO8 = Encoding("packed", 1, (0, 0, 0), cv2.COLOR_GRAY2BGR)
ENCODINGS = {
    "bgr8": Encoding("packed", 3, (2, 1, 0)),
    "rgb8": Encoding("packed", 3, (0, 1, 2), cv2.COLOR_RGB2BGR),
    "bgra8": Encoding("packed", 4, (2, 1, 0), cv2.COLOR_BGRA2BGR),
    "rgba8": Encoding("packed", 4, (0, 1, 2), cv2.COLOR_RGBA2BGR),
    "mono8": _MONO8,
    "8UC1": _MONO8,
    "mono16": Encoding("mono16", 2, (), cv2.COLOR_GRAY2BGR),
    "uyvy": _UYVY,
    "yuv422": _UYVY,
    "yuyv": _YUYV,
    "yuv422_yuy2": _YUYV,
    "nv12": Encoding("nv", 1, (0, 1), cv2.COLOR_YUV2BGR_NV12),
    "nv21": Encoding("nv", 1, (1, 0), cv2.COLOR_YUV2BGR_NV21),
    # OpenCV names a Bayer pattern by its second row, ROS by its first.
    "bayer_rggb8": Encoding("bayer", 1, (0, 0), cv2.COLOR_BayerBG2BGR),
    "bayer_bggr8": Encoding("bayer", 1, (1, 1), cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg8": Encoding("bayer", 1, (0, 1), cv2.COLOR_BayerGR2BGR),
    "bayer_grbg8": Encoding("bayer", 1, (1, 0), cv2.COLOR_BayerGB2BGR),
}


def plain_memory(size: int) -> np.ndarray:
    """Bytes to receive a frame into, where no runner offers better ones."""
    return np.empty(size, np.uint8)


def check_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise FrameError(f"the image is empty ({width}x{height}); check the camera", "empty image")
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise FrameError(
            f"the image is {width}x{height}, past the limit of {MAX_SIDE} pixels a side and "
            f"{MAX_PIXELS} in all; scale it down first",
            "image too large",
        )


def strided_rows(data: Any, rows: int, row_bytes: int, step: int) -> np.ndarray:
    """View `data` as rows of bytes, after checking that its size agrees with the step."""
    flat = np.frombuffer(data, np.uint8)
    if step < row_bytes:
        raise FrameError(
            f"the image's step is {step} but a row of its width and encoding takes {row_bytes} "
            "bytes; mend the publisher",
            "wrong step",
        )
    if flat.size < step * (rows - 1) + row_bytes:
        raise FrameError(
            f"the image's data is truncated: {flat.size} bytes where {rows} rows of step {step} "
            f"take {step * rows}; mend the publisher",
            "truncated data",
        )
    if flat.size >= step * (rows + 1) and flat.size % rows == 0:
        raise FrameError(
            f"the image's step is {step} but its {flat.size} bytes make {rows} rows of "
            f"{flat.size // rows}; mend the publisher's step or encoding",
            "wrong step",
        )
    return np.ndarray((rows, row_bytes), np.uint8, flat, strides=(step, 1))


def _refuse_padded_planes(spare_bytes: int, step: int) -> None:
    """A buffer may be rounded up to a page. Whole spare rows may lie between the planes."""
    if spare_bytes >= PAGE_BYTES or (spare_bytes > step and spare_bytes % step == 0):
        raise FrameError(
            f"the image's data is {spare_bytes} bytes longer than its size says, so its planes are "
            "padded and the colour plane cannot be found; publish them without padding rows",
            "padded planes",
        )


class Frame:
    """Pixels and their sensor_msgs encoding. Nothing is copied unless the pixels are scattered.

    `pixels` is an array in OpenCV's shape for that encoding or, with `width` and `height`, any
    buffer whose rows lie `step` bytes apart.
    """

    __slots__ = ("encoding", "height", "rows", "width")

    def __init__(
        self,
        pixels: Any,
        encoding: str = "bgr8",
        width: int | None = None,
        height: int | None = None,
        step: int | None = None,
    ) -> None:
        if encoding not in ENCODINGS:
            raise FrameError(
                f"unknown encoding {encoding[:40]!r}; use one of {', '.join(ENCODINGS)}",
                "unknown encoding",
            )
        self.encoding = encoding
        layout = ENCODINGS[encoding]
        if width is None or height is None:
            self.rows = _rows_of_array(pixels, encoding)
            self.width = self.rows.shape[1] // layout.pixel_bytes
            self.height = len(self.rows) * 2 // 3 if layout.family == "nv" else len(self.rows)
            self._check_geometry()
        else:
            self.width, self.height = width, height
            self._check_geometry()
            row_bytes = width * layout.pixel_bytes
            rows = height * 3 // 2 if layout.family == "nv" else height
            step = row_bytes if step is None else step
            self.rows = strided_rows(pixels, rows, row_bytes, step)
            if layout.family == "nv":
                _refuse_padded_planes(memoryview(pixels).nbytes - rows * step, step)

    def _check_geometry(self) -> None:
        check_size(self.width, self.height)
        family = ENCODINGS[self.encoding].family
        if family == "bayer" and min(self.width, self.height) < 3:
            need = "at least 3x3 pixels"
        elif family == "nv" and (self.width % 2 or self.height % 2):
            need = "an even width and height"
        elif family == "yuv422" and self.width % 2:
            need = "an even width"
        else:
            return
        raise FrameError(
            f"{self.encoding} needs {need}, not {self.width}x{self.height}", "size for encoding"
        )

    def bgr(self) -> np.ndarray:
        """The picture as HxWx3 BGR; a view of the pixels if they are BGR already."""
        layout = ENCODINGS[self.encoding]
        if layout.family == "mono16":
            counts = _counts(self)
            pixels = to_8_bits(counts, *range_in_use(counts))
        else:
            pixels = self.rows.reshape(len(self.rows), self.width, layout.pixel_bytes)
        return pixels if layout.to_bgr is None else cv2.cvtColor(pixels, layout.to_bgr)


def _counts(frame: Frame) -> np.ndarray:
    return np.ascontiguousarray(frame.rows).view("<u2")


def brightened(frame: Frame, fixed_range: tuple[float, float] | None) -> Frame:
    """Dim mono16 as mono8. Any other frame is left to the letterbox stage."""
    if frame.encoding != "mono16":
        return frame
    counts = _counts(frame)
    limits = fixed_range or range_in_use(counts)
    return frame if limits == FULL_RANGE else Frame(to_8_bits(counts, *limits), "mono8")


def _rows_of_array(pixels: Any, encoding: str) -> np.ndarray:
    layout = ENCODINGS[encoding]
    dtype = np.dtype(np.uint16 if layout.family == "mono16" else np.uint8)
    channels = layout.pixel_bytes // dtype.itemsize
    shapes = ((), (1,)) if channels == 1 else ((channels,),)
    is_array = isinstance(pixels, np.ndarray)
    if not (is_array and pixels.dtype == dtype and pixels.ndim >= 2 and pixels.shape[2:] in shapes):
        got = (
            f"a {pixels.dtype} array of shape {pixels.shape}" if is_array else type(pixels).__name__
        )
        raise FrameError(
            f"a {encoding} frame is a {dtype} array of shape (height, width, {channels}), not "
            f"{got}; convert it, or name its encoding with Frame(pixels, encoding)",
            "wrong array",
        )
    check_size(pixels.shape[1], pixels.shape[0])
    if layout.family == "nv" and len(pixels) % 3:
        raise FrameError(f"a {encoding} array has 3/2 of the picture's rows", "wrong array")
    if dtype.itemsize > 1 or not pixels[0].flags.c_contiguous:
        pixels = np.ascontiguousarray(pixels)
    return pixels.reshape(len(pixels), -1).view(np.uint8)


class Header(NamedTuple):
    sec: int
    nanosec: int
    frame_id: bytes

    @property
    def nanoseconds(self) -> int:
        return self.sec * 1_000_000_000 + self.nanosec
