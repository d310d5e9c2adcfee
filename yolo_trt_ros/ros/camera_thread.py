"""Runs one camera's pipeline, so that its decoding, tracking and 3D delay no other camera."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from yolo_trt_ros.core.errors import DeviceError, FrameError
from yolo_trt_ros.core.frame import Header, plain_memory
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.detector.scheduler import FrameFuture, Request
from yolo_trt_ros.io.image_message import ReadFrame, read_header
from yolo_trt_ros.io.image_stream import ImageStream
from yolo_trt_ros.pipeline.pipeline import Pipeline
from yolo_trt_ros.ros.inbox import Arrival, Inbox, is_before
from yolo_trt_ros.ros.statistics import Statistics


class CameraThread:
    """The `deliver` methods are for the receiving threads."""

    def __init__(self, pipeline: Pipeline, inbox: Inbox, statistics: Statistics) -> None:
        self._pipeline, self._inbox, self._statistics = pipeline, inbox, statistics
        self.loaded: LoadedModel | None = None  # change it only while paused
        self.enabled = True
        self.last_published = (-math.inf, Header(0, 0, b""))  # when its frame came, and its header
        self.on_published: Callable[[], None] = lambda: None
        self.failure: BaseException | None = None
        self._stream, self._stream_lock = ImageStream(), threading.Lock()
        self._changed = threading.Condition()
        self._batches: deque[list[FrameFuture]] = deque()  # those under way
        self._idle, self._paused, self._stopping = True, False, False
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    def frame_memory(self, size: int) -> np.ndarray:
        loaded = self.loaded
        return loaded.scheduler.runner.frame_memory(size) if loaded else plain_memory(size)

    def deliver_image(self, compressed: bool, message: memoryview) -> None:
        self._statistics.count("received")
        self._statistics.note_size(message)
        self._statistics.last_arrival = now = time.monotonic()
        frames = self._frames_in(message, compressed) if self.enabled else []
        stamp = 0
        if self._inbox.not_before:
            with suppress(FrameError):  # it is reported when the frame is read
                stamp = read_header(message).nanoseconds
        with self._changed:
            for read in frames:
                if self.enabled and self._inbox.put(Arrival(read, compressed, now, stamp)):
                    if not (self._inbox.backlog or compressed):
                        self._pass_on_early()
                    self._changed.notify_all()

    def _frames_in(self, message: memoryview, compressed: bool) -> list[ReadFrame]:
        """Video is decoded here, before any frame is dropped."""
        with self._stream_lock, self._surviving():
            return self._stream.add(message, compressed)
        return []

    def deliver_measurement(self, compressed: bool, message: memoryview) -> None:
        with self._changed:
            self._inbox.measurements.append((compressed, message))
            self._changed.notify_all()

    def deliver_camera_info(self, parameter: str, message: memoryview) -> None:
        with self._changed:
            self._inbox.camera_infos[parameter] = message
            self._changed.notify_all()

    @property
    def is_busy(self) -> bool:
        return bool(self._inbox.images) or not self._idle

    def has_published_since(self, since: float, stamp: int) -> bool:
        arrived, header = self.last_published
        return arrived >= since and not is_before(header.nanoseconds, stamp)

    def want_a_frame_since(self, since: float, stamp: int) -> None:
        """Asks for one more, unless one that came since then is published or under way."""
        with self._changed:
            if not (self.is_busy or self.has_published_since(since, stamp)):
                self._inbox.wants_a_frame = True

    def notice_transforms(self) -> None:
        if self._pipeline.locator and self._pipeline.locator.awaits_transforms:
            with self._changed:
                self._inbox.has_new_transforms = True
                self._changed.notify_all()

    def _pass_on_early(self) -> None:
        """While our thread waits for a result, the newest frame need not wait for our thread. It
        takes the turn of one of ours that has not started, or else a place in the next batch.

        Not for compressed frames, since then every one would be decoded.
        """
        if not (self._batches and self.loaded) or self._paused or self._stopping:
            return
        scheduler, (last,) = self.loaded.scheduler, self._batches[-1]
        has_room = scheduler.runner.batch > 1 and len(self._batches) == 1
        if last.has_started() and not has_room:
            return
        # A bad frame stays in the inbox, to be reported from there.
        with suppress(Exception):
            request = self._request(self.loaded, self._inbox.images[0])
            if scheduler.replace(last, request):
                self._statistics.count("dropped")
            elif has_room:
                self._batches.append(scheduler.queue([request]))
            else:
                return
            self._inbox.images.clear()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Within this, nothing is under way, so the model and the publishers may change."""
        with self._changed:
            self._paused = True
            self._changed.wait_for(lambda: self._idle)
            try:
                yield
            finally:
                self._paused = False
                self._changed.notify_all()

    def discard_waiting(self) -> None:
        with self.paused():
            self._inbox.images.clear()
        self.note_loss()

    def note_loss(self) -> None:
        with self._stream_lock:
            self._stream.note_loss()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        try:
            while step := self._next_step():
                step()
                del step  # it holds the frames' memory
        except BaseException as error:
            self.failure = error
        finally:
            with self._changed:
                self._idle = True
                self._changed.notify_all()

    def _next_step(self) -> Callable[[], None] | None:
        with self._changed:
            while not ((step := self._new_work()) or self._batches):
                self._idle = True
                self._changed.notify_all()
                if self._stopping:
                    return None
                self._changed.wait()
            self._idle = False
            return step or self._publish_oldest

    def _new_work(self) -> Callable[[], None] | None:
        inbox, locator = self._inbox, self._pipeline.locator
        if self._paused or self._stopping or not self.loaded:
            return None
        if locator and (inbox.camera_infos or inbox.measurements or inbox.has_new_transforms):
            calls = [partial(locator.add_camera_info, *each) for each in inbox.camera_infos.items()]
            calls += [partial(locator.add_measurement, *each) for each in inbox.measurements]
            calls = calls or [partial(locator.publish_ready)]
            inbox.camera_infos.clear()
            inbox.measurements.clear()
            inbox.has_new_transforms = False
            return partial(self._call_each, calls)
        runner = self.loaded.scheduler.runner
        # The newest frame is taken only when the last is done: queued on the GPU it would age.
        if inbox.images and len(self._batches) < (runner.depth if inbox.backlog else 1):
            count = min(len(inbox.images), runner.batch)
            return partial(
                self._submit, self.loaded, [inbox.images.popleft() for _ in range(count)]
            )
        return None

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Whatever a frame causes, short of a CUDA error, costs only that frame."""
        try:
            yield
        except DeviceError:
            raise
        except Exception as error:
            self._statistics.bad_frame(error)

    def _call_each(self, calls: list[partial[None]]) -> None:
        for call in calls:
            with self._surviving():
                call()
        if self._inbox.not_before:
            self.on_published()

    def _request(self, loaded: LoadedModel, arrival: Arrival) -> Request:
        return self._pipeline.request(loaded, arrival.read, arrival.time)

    def _submit(self, loaded: LoadedModel, arrivals: list[Arrival]) -> None:
        requests = []
        for arrival in arrivals:
            with self._surviving():
                requests.append(self._request(loaded, arrival))
        if requests:
            with self._surviving():
                self._batches.append(loaded.scheduler.submit(requests))

    def _publish_oldest(self) -> None:
        for future in self._batches[0]:
            with self._surviving():
                inference = future.result()
                sent, arrived = self._pipeline.publish(inference).time, inference.context.origin
                seconds = {"queue": inference.started - arrived, **inference.stage_seconds}
                seconds.update({"total": sent - arrived, "masks and 3D": time.monotonic() - sent})
                self._statistics.count("processed", seconds)
                self.last_published = arrived, inference.context.header
                self.on_published()
        with self._changed:
            self._batches.popleft()
