"""The CPU stages around a network."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import islice

import numpy as np

from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Frame, plain_memory
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.preprocessing import Placement
from yolo_trt_ros.models.selection import Selection
from yolo_trt_ros.models.tensors import size_inputs
from yolo_trt_ros.runners.cpu.decode import Candidates, ImageOutputs, decode, finite
from yolo_trt_ros.runners.cpu.letterbox import letterbox
from yolo_trt_ros.runners.cpu.masks import PatchMasks, logit_patches
from yolo_trt_ros.runners.cpu.nms import greedy_nms, oriented_nms
from yolo_trt_ros.runners.results import Kept, make_result
from yolo_trt_ros.runners.runner import Finished, Outcome


class CpuRunner:
    depth = 1
    frame_memory = staticmethod(plain_memory)

    def __init__(self, model: Model, network: Network, max_detections: int) -> None:
        self._model, self._network, self._max_detections = model, network, max_detections
        self._input = np.zeros(model.input.shape, model.input.dtype)
        self._feed = {**size_inputs(network.inputs), model.input.name: self._input}
        self.batch = model.geometry.batch

    def submit(self, frames: Sequence[Frame], selection: Selection, masks: bool) -> Finished:
        model = self._model
        started = time.perf_counter()
        for frame, image in zip(frames, self._input):
            letterbox(frame, model.preprocessing, model.input, image)
        prepared = time.perf_counter()
        try:
            outputs = self._network.run(self._feed)
        except FrameError as error:  # a served model is out of reach
            return Finished([error] * len(frames), {})
        inferred = time.perf_counter()
        outcomes: list[Outcome] = []
        for image, frame in enumerate(frames):
            placement = model.placement(frame.width, frame.height)
            try:
                found = ImageOutputs(model, outputs, image)
                outcomes.append(self._result(found, placement, selection, masks))
            except FrameError as error:
                outcomes.append(error)
        seconds = {
            "letterbox": prepared - started,
            "network": inferred - prepared,
            "decode and NMS": time.perf_counter() - inferred,
        }
        return Finished(outcomes, seconds)

    def collect(self, submission: Finished) -> Finished:
        return submission

    def abandon(self) -> None:
        """Nothing is ever in flight."""

    def close(self) -> None:
        """Nothing here outlives its references."""

    def _result(
        self, outputs: ImageOutputs, placement: Placement, selection: Selection, masks: bool
    ) -> Result:
        model, prototypes = self._model, self._model.layout.prototypes
        kept = self._suppress(decode(model, outputs, selection.floors), selection)
        if not model.layout.task.is_oriented:
            kept.boxes = _source_boxes(kept.boxes, placement)
        if not (prototypes and masks):
            return make_result(model, placement, kept, None)
        cells = outputs.read(
            prototypes.values, prototypes.height * prototypes.width, prototypes.channels
        )
        planes = cells.T.reshape(prototypes.channels, prototypes.height, prototypes.width)
        boxes, axes = kept.boxes[: kept.strong_count], model.cell_axes(placement)
        patches = logit_patches(planes, kept.extras[: kept.strong_count], boxes, axes)
        for patch in patches:
            finite(patch.logits)
        return make_result(model, placement, kept, PatchMasks(patches, boxes, axes, placement))

    def _suppress(self, found: Candidates, selection: Selection) -> Kept:
        layout, limit = self._model.layout, self._max_detections
        weak = found.scores <= selection.thresholds.take(found.class_ids, mode="clip")
        order = np.lexsort((-found.scores, weak))
        boxes, groups = found.boxes[order], found.class_ids[order]
        if self._model.class_agnostic:
            groups = np.zeros_like(groups)
        iou_threshold = self._model.iou_threshold(selection.iou_threshold)
        if not layout.needs_nms:
            rows = iter(range(len(order)))
        elif layout.task.is_oriented:
            rows = oriented_nms(boxes, found.extras[order, 0], groups, iou_threshold)
        else:
            rows = greedy_nms(boxes, groups, iou_threshold)
        survivors = order[list(islice(rows, limit + 1))]
        kept = survivors[:limit]
        return Kept(
            found.boxes[kept],
            found.scores[kept],
            found.class_ids[kept],
            finite(found.extras[kept]),
            strong_count=int((~weak[kept]).sum()),
            truncated=len(survivors) > limit and not weak[survivors[-1]],
        )


def _source_boxes(boxes: np.ndarray, at: Placement) -> np.ndarray:
    origin = np.array((at.left, at.top) * 2, np.float32)
    gain = np.array((at.gain_x, at.gain_y) * 2, np.float32)
    limits = np.array((at.source_width, at.source_height) * 2, np.float32)
    source = np.minimum(np.maximum((boxes - origin) / gain, 0), limits)
    source[:, 2:] = np.maximum(source[:, 2:], source[:, :2])
    return source
