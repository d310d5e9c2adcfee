"""The stage that keeps each frame for ~/snapshot."""

from __future__ import annotations

from functools import partial

import numpy as np

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.frame import Frame, Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.bags.snapshots import Recorded
from yolo_trt_ros.io.codecs.jpeg import JpegFrame
from yolo_trt_ros.io.image_message import (
    COMPRESSED_IMAGE,
    IMAGE,
    jpeg_message,
    read_frame,
    write_frame,
    write_image,
)
from yolo_trt_ros.pipeline.redaction import redacted
from yolo_trt_ros.pipeline.stage import FrameContext, Stage, StageSetup


def _redacted(is_jpeg: bool, hidden: np.ndarray, message: bytes | memoryview) -> bytes:
    header, frame = read_frame(message, is_jpeg)
    return write_image(header, redacted(frame, hidden), "bgr8")


class Recorder(Stage):
    needs = ("pixels",)

    def __init__(self, setup: StageSetup) -> None:
        super().__init__(setup)
        self.always_runs = bool(setup.shell.recording)
        self._topic = without_suffix(setup.config.topic, "/compressed")
        self._last: tuple[Recorded, Header, Frame, np.ndarray | None] | None = None

    def _keep(self, context: FrameContext, hidden: np.ndarray | None) -> None:
        self.afterwards()  # if a later stage failed on the frame before
        frame, header, shell = context.frame, context.header, self.setup.shell
        assert frame and shell.recording
        is_jpeg = isinstance(frame, JpegFrame)
        size = len(frame.data) if isinstance(frame, JpegFrame) else frame.rows.nbytes
        form = (
            (f"{self._topic}/compressed", COMPRESSED_IMAGE)
            if is_jpeg and hidden is None
            else (self._topic, IMAGE)
        )
        now = self.setup.outputs.now().nanoseconds
        shell.recording.add(
            entry := Recorded(*form, now, size, None, (shell.name, header.nanoseconds), True)
        )
        self._last = entry, header, frame, hidden

    def run(self, result: Result, context: FrameContext) -> Result:
        self._keep(context, result.hidden)
        return result

    def failed(self, context: FrameContext) -> None:
        """With `redact`, a frame that was not examined is not passed on."""
        if self.always_runs and not self.setup.config.redact:
            self._keep(context, None)
            self.afterwards()

    def afterwards(self) -> None:
        """The pixels are copied, since the frame's own memory is the next frame's."""
        if self._last:
            (entry, header, frame, hidden), self._last = self._last, None
            jpeg = frame.data if isinstance(frame, JpegFrame) else b""
            entry.finish = None if hidden is None else partial(_redacted, bool(jpeg), hidden)
            entry.message = jpeg_message(header, jpeg) if jpeg else write_frame(header, frame)
