"""`redact`: which parts of a picture are hidden, and the stages that see to it."""

from __future__ import annotations

import functools
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.image_message import COMPRESSED_IMAGE, IMAGE, write_image, write_jpeg
from yolo_trt_ros.models.classes import WEAK_THRESHOLD, Selection
from yolo_trt_ros.models.views.framing import parse_roi
from yolo_trt_ros.pipeline.stage import FrameContext, Stage, StageSetup, Topic
from yolo_trt_ros.pipeline.tracking.tracks import NOMINAL_FRAME_SECONDS
from yolo_trt_ros.settings.config import Config

# A box grows on each side by these shares of its width and height. It is held for this long, and
# for at least so many frames, while it grows on by a share of its longer side each second.
GROWTH, HOLD_SECONDS, HOLD_FRAMES, DRIFT = (0.3, 0.2), 0.8, 2, 0.3
MAX_HELD_FRAMES = 240
GREY = (96, 96, 96)


class Redactor:
    """For one camera's frames, in their order."""

    def __init__(self, config: Config) -> None:
        self._roi, self._limit = parse_roi(config.roi), config.max_detections
        self._growth = GROWTH[:: -1 if config.rotate % 180 else 1]
        self._held: deque[tuple[float, np.ndarray]] = deque(maxlen=MAX_HELD_FRAMES)

    def forget(self) -> None:
        self._held.clear()

    def marked(self, result: Result, selection: Selection, seconds: float) -> Result:
        """With `hidden`. `seconds` have passed since the last frame."""
        size = (result.width, result.height)
        held = [(age + seconds, boxes) for age, boxes in self._held]
        self._held.clear()
        self._held += (
            each
            for k, each in enumerate(held)
            if each[0] <= HOLD_SECONDS + 1e-6 or k >= len(held) - HOLD_FRAMES
        )
        self._held.append((0, result.boxes[np.isin(result.class_ids, selection.redacted)]))
        boxes = np.concatenate([each for _, each in self._held])
        ages = np.repeat(
            [min(age, HOLD_SECONDS) for age, _ in self._held], [len(b) for _, b in self._held]
        )
        sides = boxes[:, 2:] - boxes[:, :2]
        growth = sides * self._growth + (DRIFT * ages * sides.max(1, initial=0))[:, None]
        hidden = [np.hstack([np.floor(boxes[:, :2] - growth), np.ceil(boxes[:, 2:] + growth)])]
        # What the model did not see, or had no room to report, may show anybody.
        if len(result) >= self._limit:
            hidden.append(np.array([(0, 0, *size)]))
        if self._roi:
            left, top, right, bottom = self._roi
            hidden.append(
                np.array(
                    [
                        (0, 0, left, size[1]),
                        (0, 0, size[0], top),
                        (right, 0, *size),
                        (0, bottom, *size),
                    ]
                )
            )
        return replace(result, hidden=np.concatenate(hidden).clip(0, size * 2).astype(int))


def redacted(frame: Frame, hidden: np.ndarray | None) -> np.ndarray:
    """BGR. A plain colour, since a blur or a mosaic can be undone in part."""
    if hidden is None:
        return frame.bgr()
    picture = frame.bgr().copy()
    for left, top, right, bottom in hidden.tolist():
        if left < right and top < bottom:
            cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), GREY, -1)
    return picture


def training_jpeg(frame: Frame, result: Result) -> bytes:
    picture = redacted(frame, result.hidden)
    return bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1])


class Redaction(Stage):
    """It also drops the detections that are there for it alone."""

    needs, always_runs = ("boxes",), True

    def __init__(self, setup: StageSetup) -> None:
        self._redactor, self._stamp = Redactor(setup.config), 0
        self._weak_above = WEAK_THRESHOLD if setup.config.tracking else np.inf

    @staticmethod
    def is_on(config: Config) -> bool:
        return bool(config.redact)

    def run(self, result: Result, context: FrameContext) -> Result:
        passed, self._stamp = context.header.nanoseconds - self._stamp, context.header.nanoseconds
        seconds = passed / 1e9 if passed > 0 else NOMINAL_FRAME_SECONDS
        marked = self._redactor.marked(result, context.selection, seconds)
        return context.selection.without_weak(marked, self._weak_above)


class RedactedPictures(Stage):
    needs = ("pixels", "boxes")
    topics = (
        Topic("redacted", IMAGE, is_preview=True),
        Topic("redacted/compressed", COMPRESSED_IMAGE, is_view=True),
    )
    is_on = staticmethod(Redaction.is_on)

    def run(self, result: Result, context: FrameContext) -> Result:
        self.setup.outputs.defer("redacted", functools.partial(self._publish, result, context))
        return result

    def _publish(self, result: Result, context: FrameContext) -> None:
        assert context.frame
        header, bgr = context.header, redacted(context.frame, result.hidden)
        for topic in context.work[RedactedPictures]:
            message = (
                write_image(header, bgr, "bgr8") if topic.type == IMAGE else write_jpeg(header, bgr)
            )
            self.setup.outputs.publish(topic.name, message)
