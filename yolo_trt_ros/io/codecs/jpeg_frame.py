"""A JPEG that stands for its frame, so that a GPU can decode it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.io.codecs.jpeg import MayLeaveOver, decode_jpeg


class JpegFrame(Frame):
    """The CPU decodes it only if its pixels are asked for, which may raise a FrameError."""

    __slots__ = ("_decode", "_decoded", "_rule", "data")

    def __init__(
        self,
        data: bytes,
        size: tuple[int, int],
        decode: Callable[[], Frame],
        rule: MayLeaveOver | None,
    ) -> None:
        self.data, (self.width, self.height), self.encoding = data, size, "bgr8"
        self._decode, self._rule = decode, rule
        self._decoded: Frame | None = None

    def check(self) -> None:
        """Raises a FrameError if it is damaged. It reads every code, and makes few pixels."""
        size = (self.width, self.height)
        decode_jpeg(self.data, size, self._rule, colorspace="GRAY", min_width=1, min_height=1)

    def decoded(self) -> Frame:
        self._decoded = self._decoded or self._decode()
        return self._decoded

    @property
    def rows(self) -> Any:  # type: ignore[override]
        return self.decoded().rows


def decoded(frame: Frame) -> Frame:
    return frame.decoded() if isinstance(frame, JpegFrame) else frame
