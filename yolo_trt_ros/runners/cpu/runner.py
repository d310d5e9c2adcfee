"""The CPU stages around a network."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Frame, plain_memory
from yolo_trt_ros.models.classes.selection import Selection
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.preprocessing import Placement
from yolo_trt_ros.models.tensors import NO_INPUTS, Inputs, further_inputs
from yolo_trt_ros.models.views.framing import PLAIN, Framing
from yolo_trt_ros.runners.classifier import Classifier
from yolo_trt_ros.runners.cpu.decode import ImageOutputs
from yolo_trt_ros.runners.cpu.letterbox import letterbox
from yolo_trt_ros.runners.runner import Finished, Outcome
from yolo_trt_ros.runners.tasks import task_of
from yolo_trt_ros.runners.tasks.task import Found


@dataclass
class _Work:
    """One frame's."""

    framing: Framing
    picture: np.ndarray = field(init=False)
    placements: Sequence[Placement] = ()
    found: list[Found] = field(default_factory=list)
    failure: FrameError | None = None

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            self.failure = error


class CpuRunner:
    depth = 1
    decodes_jpeg = False
    frame_memory = staticmethod(plain_memory)

    def __init__(self, model: Model, network: Network, max_detections: int) -> None:
        self._model, self._network, self._task = model, network, task_of(model, max_detections)
        self._input = np.zeros(model.input.shape, model.input.dtype)
        self._seconds: dict[str, float] = {}
        self.batch = model.geometry.batch
        self.classifier: Classifier | None = None

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[stage] += time.perf_counter() - started

    def submit(
        self,
        frames: Sequence[Frame],
        selection: Selection,
        masks: bool,
        framings: Sequence[Framing] = (),
        inputs: Inputs = NO_INPUTS,
    ) -> Finished:
        self._seconds = defaultdict(float)
        feed = {**further_inputs(self._network.inputs, inputs), self._model.input.name: self._input}
        works = [_Work(framing) for framing in framings or [PLAIN] * len(frames)]
        for frame, work in zip(frames, works):
            with self._timed("letterbox"), work.failing_alone():
                work.picture = frame.bgr()
                work.placements = self._model.placements(frame, work.framing)
        views = [(work, at) for work in works for at in work.placements]
        try:
            for first in range(0, len(views), self.batch):
                self._run_batch(views[first : first + self.batch], feed, selection, masks)
        except FrameError as error:  # a served model is out of reach
            return Finished([error] * len(frames), {})
        return Finished([self._outcome(work, selection) for work in works], dict(self._seconds))

    def _run_batch(
        self,
        views: Sequence[tuple[_Work, Placement]],
        feed: Inputs,
        selection: Selection,
        masks: bool,
    ) -> None:
        model = self._model
        with self._timed("letterbox"):
            for (work, at), image in zip(views, self._input):
                letterbox(work.picture, at, model.preprocessing, model.input, image)
        with self._timed("network"):
            outputs = self._network.run(feed)
        for index, (work, at) in enumerate(views):
            with self._timed("decode and NMS"), work.failing_alone():
                own = ImageOutputs(model, outputs, index)
                work.found.append(self._task.decode(own, at, selection, work.framing, masks))

    def _outcome(self, work: _Work, selection: Selection) -> Outcome:
        if work.failure:
            return work.failure
        result, views = work.found[0].result, [at.view for at in work.placements]
        with work.failing_alone():
            if len(views) > 1:
                with self._timed("merge"):
                    result = self._task.merge(work.found, views, selection, work.framing)
            if self.classifier:
                with self._timed("classifier"):
                    turns = work.framing.turns
                    result = self.classifier.classify(result, selection, turns, work.picture)
        return work.failure or result

    def collect(self, submission: Finished) -> Finished:
        return submission

    def abandon(self) -> None:
        """Nothing is ever in flight."""

    def close(self) -> None:
        """Nothing here outlives its references."""
