"""The Detector: frames in, results out."""

import logging
import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import DeviceError, FrameError, InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result, truncation_warning
from yolo_trt_ros.inference.loaded_model import Loaded, load
from yolo_trt_ros.inference.settings import Settings
from yolo_trt_ros.models.selection import Selection, select
from yolo_trt_ros.runners.runner import Outcome, Runner

log = logging.getLogger(__name__)
Outcomes = Generator[Outcome, None, None]


def _close(runner: Runner, lock: threading.RLock) -> None:
    with lock, suppress(DeviceError):
        runner.close()


class Detector:
    """Runs one YOLO model. Any thread may call it; calls take turns."""

    def __init__(
        self,
        model: str | Path,
        backend: str = "auto",
        precision: str = "fp16",
        score_threshold: float = 0.25,
        iou_threshold: float = 0.45,
        *,
        classes: Sequence[str | int] | None = None,
        class_thresholds: Mapping[str | int, float] | None = None,
        **settings: Any,
    ) -> None:
        select((), score_threshold, iou_threshold)  # before a build of minutes, not after
        chosen = Settings(backend, precision, **settings)
        options = chosen.load_options()
        self._loaded = load(chosen.source(model), options)
        self._lock = threading.RLock()
        self._finalizer = weakref.finalize(self, _close, self._loaded.runner, self._lock)
        self._reported_limit = False
        self._selection = select(
            self.class_names, score_threshold, iou_threshold, classes, class_thresholds
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._loaded.model.names

    @property
    def backend(self) -> str:
        return self._loaded.backend

    def detect(self, frames: Iterable[Frame | np.ndarray], masks: bool = True) -> list[Result]:
        """One Result for each Frame or HxWx3 uint8 BGR array. `masks=False` skips all mask work."""
        if isinstance(frames, Frame) or (isinstance(frames, np.ndarray) and frames.ndim != 4):
            raise InputError("detect takes a list of frames; for one, write detect([frame])[0]")
        results = []
        with closing(self._stream(frames, masks)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, FrameError):
                    raise outcome
                results.append(outcome)
        return results

    def _stream(self, frames: Iterable[Frame | np.ndarray], masks: bool) -> Outcomes:
        """Outcomes in order, with as many frames under way as the runner takes."""
        runner, remaining = self._loaded.runner, iter(frames)
        submissions: deque[Any] = deque()
        with self._lock:
            if not self._finalizer.alive:
                raise InputError("this Detector is closed; make a new one")
            try:
                while given := list(islice(remaining, runner.batch)):
                    batch = [each if isinstance(each, Frame) else Frame(each) for each in given]
                    submissions.append(runner.submit(batch, self._selection, masks))
                    if len(submissions) == runner.depth:
                        yield from self._collect(submissions.popleft())
                while submissions:
                    yield from self._collect(submissions.popleft())
            except BaseException:
                if self._finalizer.alive:
                    runner.abandon()
                raise

    def _collect(self, submission: Any) -> list[Outcome]:
        outcomes = self._loaded.runner.collect(submission).outcomes
        for outcome in outcomes:
            if isinstance(outcome, Result) and outcome.truncated and not self._reported_limit:
                self._reported_limit = True
                log.warning("%s", truncation_warning(outcome))
        return outcomes

    def close(self) -> None:
        """Free the GPU's memory now. Results stay valid."""
        self._finalizer()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def loaded_of(detector: Detector) -> Loaded:
    """For this package's own commands, which need more than the public surface."""
    return detector._loaded


def selection_of(detector: Detector) -> Selection:
    return detector._selection


def stream(detector: Detector, frames: Iterable[Frame], masks: bool) -> Outcomes:
    """Like `detect`, lazily, and with a bad frame's error in place of its Result."""
    return detector._stream(frames, masks)


def keep_weak_detections(detector: Detector, threshold: float) -> None:
    """Let results carry, unseen, the detections that a tracker wants."""
    detector._selection = detector._selection.with_weak_above(threshold)
