"""The thread that runs the model, so that neither cameras nor services wait for it."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from yolo_trt_ros.core.errors import DeviceError, FrameError
from yolo_trt_ros.core.frame import Frame, plain_memory
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.core.result import truncation_warning
from yolo_trt_ros.inference.loaded_model import Loaded
from yolo_trt_ros.io.image_message import read_frame
from yolo_trt_ros.models.selection import Selection
from yolo_trt_ros.ros.camera import Camera
from yolo_trt_ros.ros.inbox import Arrival


class _Job(NamedTuple):
    camera: Camera
    header: Header
    frame: Frame
    arrived: float
    started: float
    selection: Selection


class Worker:
    def __init__(self) -> None:
        self.cameras: list[Camera] = []
        self.loaded: Loaded | None = None
        self.selection: Selection | None = None
        self.enabled = True
        self.failure: BaseException | None = None
        self._changed = threading.Condition()
        self._in_flight: deque[tuple[Any, list[_Job]]] = deque()
        self._turn = 0
        self._idle, self._paused, self._stopping = True, False, False
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def frame_memory(self, size: int) -> np.ndarray:
        loaded = self.loaded
        return loaded.runner.frame_memory(size) if loaded else plain_memory(size)

    def deliver(self, camera: Camera, compressed: bool, message: memoryview) -> None:
        """On the camera's receiving thread."""
        camera.statistics.count("received")
        camera.statistics.last_arrival = time.monotonic()
        with self._changed:
            if self.enabled:
                camera.inbox.put(message, compressed)
                self._changed.notify_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Within this, nothing is in flight, so the model and the cameras may change."""
        with self._changed:
            self._paused = True
            self._changed.wait_for(lambda: self._idle)
            try:
                yield
            finally:
                self._paused = False
                self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        try:
            while self._step():
                pass
        except BaseException as error:
            self.failure = error
        finally:
            with self._changed:
                self._idle = True
                self._changed.notify_all()

    def _step(self) -> bool:
        with self._changed:
            while not ((arrivals := self._take()) or self._in_flight):
                self._idle = True
                self._changed.notify_all()
                if self._stopping:
                    return False
                self._changed.wait()
            self._idle = False
            loaded, selection = self.loaded, self.selection
        assert loaded and selection
        if arrivals:
            self._submit(loaded, selection, arrivals)
        if self._in_flight and (not arrivals or len(self._in_flight) == loaded.runner.depth):
            self._collect(loaded)
        return True

    def _take(self) -> list[tuple[Camera, Arrival]]:
        """What is there now, cameras taking turns; a batch is never waited for."""
        taken: list[tuple[Camera, Arrival]] = []
        if self._paused or self._stopping or not self.loaded:
            return taken
        passed_over = 0
        while len(taken) < self.loaded.runner.batch and passed_over < len(self.cameras):
            self._turn = (self._turn + 1) % len(self.cameras)
            camera = self.cameras[self._turn]
            passed_over += 1
            if camera.inbox.ready:
                taken.append((camera, camera.inbox.take()))
                passed_over = 0
        return taken

    @contextmanager
    def _surviving(self, *cameras: Camera) -> Iterator[None]:
        """Whatever a frame causes, short of a CUDA error, costs only that frame."""
        try:
            yield
        except DeviceError:
            raise
        except Exception as error:
            for camera in cameras:
                camera.statistics.bad_frame(error)
                camera.inbox.in_flight -= 1

    def _submit(
        self, loaded: Loaded, selection: Selection, arrivals: list[tuple[Camera, Arrival]]
    ) -> None:
        jobs, started = [], time.monotonic()
        for camera, arrival in arrivals:
            with self._surviving(camera):
                header, frame = read_frame(arrival.message, arrival.compressed)
                jobs.append(_Job(camera, header, frame, arrival.time, started, selection))
        if jobs:
            with self._surviving(*(job.camera for job in jobs)):
                masks = any(job.camera.wants_masks for job in jobs)
                submission = loaded.runner.submit([job.frame for job in jobs], selection, masks)
                self._in_flight.append((submission, jobs))

    def _collect(self, loaded: Loaded) -> None:
        submission, jobs = self._in_flight.popleft()
        finished, published = loaded.runner.collect(submission), []
        for job, outcome in zip(jobs, finished.outcomes, strict=True):
            with self._surviving(job.camera):
                if isinstance(outcome, FrameError):
                    raise outcome
                processed = job.camera.publish_detections(
                    job.header, outcome, loaded.model, job.selection
                )
                published.append((job, processed, time.monotonic()))
        for job, processed, when in published:
            statistics = job.camera.statistics
            with self._surviving(job.camera):
                job.camera.publish_the_rest(processed, job.frame)
                if processed.result.truncated:
                    problem = truncation_warning(processed.result)
                    statistics.fault("at max_detections", "truncated", problem)
                seconds = {"queue": job.started - job.arrived, **finished.stage_seconds}
                seconds |= {"total": when - job.arrived, "masks and 3D": time.monotonic() - when}
                statistics.count("processed", seconds)
                job.camera.inbox.in_flight -= 1
