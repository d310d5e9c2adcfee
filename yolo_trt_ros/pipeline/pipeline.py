"""One camera's way: images and what 3D needs in; messages out. All are serialised.

The node and `replay` are shells around it. They pass its requests to the scheduler, and hand back
what comes of them, in order and on one thread.
"""

from __future__ import annotations

import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from yolo_trt_ros.checks.implausible import Watch
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Frame, Header, brightened
from yolo_trt_ros.core.mono16 import parse_range
from yolo_trt_ros.core.result import Result, truncation_warning
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.detector.scheduler import Inference, Request
from yolo_trt_ros.io.codecs.jpeg import decoded
from yolo_trt_ros.io.image_message import ReadFrame
from yolo_trt_ros.models.classes.selection import Selection
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.views.framing import framing_of
from yolo_trt_ros.pipeline.messages.topics import MASK_TOPICS, WRITERS
from yolo_trt_ros.pipeline.outputs import OVERLAY, TRUNCATED, Outputs
from yolo_trt_ros.pipeline.overlay import draw_overlay
from yolo_trt_ros.pipeline.processed import Processed
from yolo_trt_ros.pipeline.spatial.locator import Locator
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.pipeline.tracking.camera_motion import CameraMotion, SmallCopy, small_copy
from yolo_trt_ros.pipeline.tracking.tracker import Tracker
from yolo_trt_ros.pipeline.turns import turn
from yolo_trt_ros.settings.config import Config


class FrameContext(NamedTuple):
    """What travels with a frame through the scheduler."""

    origin: Any  # the shell's own
    header: Header
    model: Model
    selection: Selection
    # Only for an overlay: a frame that is let go early leaves its cached memory to the next.
    frame: Frame | None
    small: SmallCopy | None  # for the camera's motion


class Published(NamedTuple):
    detections: int
    time: float  # when they went out, on the monotonic clock; masks and 3D followed


class Pipeline:
    """`config` are the camera's parameters. See Locator for `backlog`."""

    def __init__(
        self,
        config: Config,
        outputs: Outputs,
        transforms: TransformBuffer,
        backlog: int = 0,
    ) -> None:
        self._outputs = outputs
        self._mono16_range = parse_range(config.mono16_range)
        self._framing = framing_of(config)
        self._by_index = config.class_id_format == "index"
        self._tracker = Tracker(timeout=config.track_timeout) if config.tracking else None
        self._motion = CameraMotion() if self._tracker and config.camera_motion else None
        self._watch, self._is_on_demand = Watch(), config.on_demand
        self._last_source: tuple[int, int, int] | None = None
        self.locator = (
            Locator(config, outputs, transforms, backlog) if config.measurement_topic else None
        )

    def topics(self, model: Model | None) -> tuple[str, ...]:
        return (model.layout.task.topics if model else ()) + self._topics_3d(model)

    def _topics_3d(self, model: Model | None) -> tuple[str, ...]:
        has_keypoints = model is not None and "keypoints" in model.layout.task.topics
        return self.locator.topics(has_keypoints) if self.locator else ()

    def request(self, loaded: LoadedModel, read: ReadFrame, origin: Any) -> Request:
        """Decodes an image, or raises a FrameError. It changes nothing, so any thread may ask."""
        header, frame = read()
        frame = frame if loaded.scheduler.runner.decodes_jpeg else decoded(frame)
        frame = brightened(frame, self._mono16_range or loaded.mono16_range)
        model, selection, wanted = loaded.model, loaded.selection, self._outputs.wanted
        is_shown = wanted(OVERLAY)
        masks = model.layout.task.has_masks and (
            is_shown or any(map(wanted, MASK_TOPICS)) or self._wants_3d(model)
        )
        small = small_copy(frame) if self._motion else None
        context = FrameContext(origin, header, model, selection, frame if is_shown else None, small)
        return Request(frame, selection, masks, context, self._framing)

    def publish(self, inference: Inference) -> Published:
        """Raises the FrameError of a frame that has no result."""
        context: FrameContext = inference.context
        outcome = self._watch.judged(inference.outcome, context.selection.iou_threshold)
        if isinstance(outcome, FrameError):
            raise outcome
        processed, outputs = self._process(outcome, context), self._outputs
        detections, *others = context.model.layout.task.topics
        self._write(detections, processed)
        published = Published(len(processed.result), time.monotonic())
        for topic in filter(outputs.wanted, others):
            self._write(topic, processed)
        if self.locator and self._wants_3d(context.model):
            self.locator.add_result(processed)
        elif self.locator:
            self.locator.pass_over(context.header)
        if context.frame:
            draw = partial(draw_overlay, context.frame, processed.result, processed.track_ids)
            outputs.show(context.header, draw)
        if processed.result.truncated:
            outputs.report(TRUNCATED, FrameError(truncation_warning(processed.result), "truncated"))
        return published

    def _wants_3d(self, model: Model) -> bool:
        """A trigger's answer tells of the 3D, so there it is made for nobody too."""
        return any(self._is_on_demand or self._outputs.wanted(t) for t in self._topics_3d(model))

    def _write(self, topic: str, processed: Processed) -> None:
        if message := WRITERS[topic](processed):
            self._outputs.publish(topic, message)

    def _process(self, found: Result, context: FrameContext) -> Processed:
        result, names = context.selection.without_weak(found), context.model.names
        track_ids = self._track_ids(found, len(result), context)
        class_ids = list(map(str, result.class_ids.tolist())) if self._by_index else result.labels
        refined = result.refined_labels or ()
        if self._by_index and result.refined_ids is not None:
            refined = [str(k) if k >= 0 else "" for k in result.refined_ids.tolist()]
        return Processed(context.header, result, class_ids, track_ids, names, refined)

    def _track_ids(self, found: Result, strong_count: int, context: FrameContext) -> list[str]:
        if not self._tracker:
            return [""] * strong_count
        source = (found.width, found.height, hash(context.model.names))
        if source != self._last_source:
            self._tracker.reset()
        self._last_source, motion = source, None
        if self._motion and context.small:
            motion = self._motion.since_last(context.small, found.boxes[:strong_count])
        is_strong, stamp = np.arange(len(found)) < strong_count, context.header.nanoseconds / 1e9
        boxes, size = found.boxes.astype(float), (found.width, found.height)
        with turn(is_urgent=True):
            ids = self._tracker.identify(
                boxes, found.scores, found.class_ids, is_strong, stamp, motion, size
            )
        return list(map(str, ids[:strong_count].tolist()))
