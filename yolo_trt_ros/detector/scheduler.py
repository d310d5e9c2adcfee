"""The one owner of a runner. It batches the frames of any threads, and hands out futures.

A caller that finds the runner free drives it itself, so a lone frame pays for no thread hop. Once
callers meet, the inference thread takes over until nothing is left.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import DeviceError, InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.models.classes.selection import Selection
from yolo_trt_ros.models.views.framing import PLAIN, Framing
from yolo_trt_ros.runners.runner import Outcome, Runner

_NOBODY, _HANDED_OVER = 0, -1  # in place of a thread's id


class Request(NamedTuple):
    frame: Frame
    selection: Selection
    masks: bool
    context: Any = None  # the caller's own; it comes back with the outcome
    framing: Framing = PLAIN


class Inference(NamedTuple):
    outcome: Outcome
    context: Any
    started: float  # on the monotonic clock
    stage_seconds: dict[str, float]


class FrameFuture:
    """Not the standard library's Future, whose locking costs a lone frame on a GPU 1%."""

    __slots__ = ("_pending", "_value", "_work_until", "context", "request")

    def __init__(self, request: Request, work_until: Callable[[Callable[[], bool]], None]) -> None:
        # Dropped at the start, so that the frame's memory is free for the next while this one runs.
        self.request: Request | None = request
        self.context: Any = None
        self._work_until = work_until
        self._value: Inference | BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def has_started(self) -> bool:
        return self.request is None

    def done(self) -> bool:
        return self._value is not None

    def result(self) -> Inference:
        """Waits for it, and drives the runner meanwhile unless another thread does."""
        if self._value is None:
            self._work_until(self.done)
        with self._pending:
            value = self._value
        if isinstance(value, BaseException):
            raise value
        assert value
        return value

    def finish(self, value: Inference | BaseException) -> None:
        self.request, self._value = None, value
        self._pending.release()


@dataclass
class _Batch:
    futures: list[FrameFuture]
    started: float
    submission: Any = None


class Scheduler:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._waiting: deque[FrameFuture] = deque()
        self._in_flight: deque[_Batch] = deque()  # only the driver touches it
        self._driver, self._has_met_others = _NOBODY, False
        self._closed = False
        # `with` a Condition is Python code, in the middle of which Ctrl-C could leave it locked.
        self._lock = threading.RLock()
        self._runner_is_free = threading.Condition(self._lock)
        self._thread = ThreadPoolExecutor(1, "inference")  # it starts on first use

    def submit(self, requests: Sequence[Request]) -> list[FrameFuture]:
        """If the runner is free, it has taken these frames by the time that this returns."""
        futures = self.queue(requests)
        if futures:
            self._work_until(futures[-1].has_started)
        return futures

    def queue(self, requests: Sequence[Request]) -> list[FrameFuture]:
        """Like `submit`, for a thread that must not drive the runner."""
        futures = [FrameFuture(request, self._work_until) for request in requests]
        with self._lock:
            if self._closed:
                raise InputError("the model is closed; load it again")
            self._waiting.extend(futures)
        return futures

    def replace(self, future: FrameFuture, request: Request) -> bool:
        """Give a waiting frame's turn to another. False if it is under way already."""
        with self._lock:
            if is_waiting := not future.has_started():
                future.request = request
            return is_waiting

    def stream(self, requests: Iterable[Request]) -> Iterator[Inference]:
        """In order, with as many frames under way as the runner takes."""
        remaining = iter(requests)
        batches: deque[list[FrameFuture]] = deque()
        for first in remaining:
            batch = [first, *islice(remaining, 0 if first.framing.tiles else self.runner.batch - 1)]
            batches.append(self.submit(batch))
            if len(batches) == self.runner.depth:
                yield from map(FrameFuture.result, batches.popleft())
        while batches:
            yield from map(FrameFuture.result, batches.popleft())

    def close(self) -> None:
        """Frames that are not finished by then fail."""
        with self._lock:
            self._closed = True
            self._runner_is_free.wait_for(lambda: self._driver in (_NOBODY, threading.get_ident()))
            error = InputError("the model was closed before this frame was done")
            self._fail_in_flight(error)
            while self._waiting:
                self._waiting.pop().finish(error)
            self._thread.shutdown(wait=False)
            with suppress(DeviceError):
                self.runner.close()

    def _work_until(self, is_done: Callable[[], bool]) -> None:
        """Returns at once if another thread has the runner; that one sees to the work."""
        me = threading.get_ident()
        try:
            with self._lock:
                if self._driver not in (_NOBODY, me):
                    self._has_met_others |= not is_done()
                    return
                self._driver = me
            while not is_done():
                if self._can_start():
                    self._start_batch()
                else:
                    self._finish_batch()
            self._let_go()  # not in a `finally`, which Ctrl-C could cut short
        except BaseException as error:
            if self._driver == me:
                try:
                    self._fail_in_flight(error)
                    self.runner.abandon()
                finally:
                    self._let_go()
            raise

    def _let_go(self) -> None:
        with self._lock:
            if self._has_met_others and not self._is_idle():
                self._driver = _HANDED_OVER
                self._thread.submit(self._serve_everybody)
                return
            self._driver, self._has_met_others = _NOBODY, False
            if self._closed:
                self._runner_is_free.notify_all()

    def _serve_everybody(self) -> None:
        self._driver = threading.get_ident()
        self._work_until(self._is_idle)

    def _is_idle(self) -> bool:
        return not (self._waiting or self._in_flight)

    def _can_start(self) -> bool:
        """An idle runner takes whatever waits. A busy one takes only a full batch: a part costs
        it nearly as much, and could not run yet anyway. Tiles fill batches of their own."""
        if not self._in_flight:
            return bool(self._waiting)
        if len(self._in_flight) == self.runner.depth or not self._waiting:
            return False
        first = self._waiting[0].request
        return len(self._waiting) >= self.runner.batch or bool(first and first.framing.tiles)

    def _start_batch(self) -> None:
        self._in_flight.append(batch := _Batch([], time.monotonic()))
        frames: list[Frame] = []
        framings: list[Framing] = []
        selection: Any = None
        masks = False
        with self._lock:
            while self._waiting and len(frames) < self.runner.batch:
                request = self._waiting[0].request
                assert request
                if frames and (
                    request.selection is not selection or request.framing.tiles or framings[0].tiles
                ):
                    break
                batch.futures.append(future := self._waiting.popleft())
                future.request, future.context = None, request.context
                frames.append(request.frame)
                framings.append(request.framing)
                selection, masks = request.selection, masks or request.masks
        try:
            batch.submission = self.runner.submit(frames, selection, masks, framings)
        except Exception as error:
            # It costs only these frames: the others finish before the runner starts afresh.
            while len(self._in_flight) > 1:
                self._finish_batch()
            self._fail_in_flight(error)
            self.runner.abandon()

    def _finish_batch(self) -> None:
        finished = self.runner.collect(self._in_flight[0].submission)
        batch = self._in_flight.popleft()
        try:
            # A GPU gets its next frames first, before the threads that we wake contend for the GIL.
            if self._waiting and self.runner.depth > 1 and not self._in_flight:
                self._start_batch()
        finally:
            for future, outcome in zip_equal(batch.futures, finished.outcomes):
                future.finish(
                    Inference(outcome, future.context, batch.started, finished.stage_seconds)
                )

    def _fail_in_flight(self, error: BaseException) -> None:
        while self._in_flight:
            for future in self._in_flight.popleft().futures:
                future.finish(error)
