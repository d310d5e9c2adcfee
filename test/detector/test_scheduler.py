"""The scheduler around the real runners."""

import itertools
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from support.graphs import with_fixed_batch
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.models.classes import select
from yolo_trt_ros.runners.runner import Request
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import Config

SCENES = [moving_scene(1.3 * k, 320 + 8 * k, 240) for k in range(8)]


class Watched:
    """Notes each call of the runner's `submit`, which waits for `gate` and may be made to fail."""

    def __init__(self, loaded):
        self.loaded, self.scheduler, self.result = loaded, loaded.scheduler, loaded.scheduler.result
        self.calls, self.failing_width = [], None
        self.entered, self.gate = threading.Event(), threading.Event()
        self.gate.set()
        self._submit, self.loaded.runner.submit = self.loaded.runner.submit, self._watch

    def _watch(self, requests):
        self.calls.append((threading.current_thread().name, len(requests)))
        self.entered.set()
        assert self.gate.wait(30)
        if requests[0].frame.width == self.failing_width:
            raise MemoryError("too wide")
        return self._submit(requests)

    def request(self, index, selection=None):
        return Request(
            Frame(SCENES[index].picture), selection or self.loaded.selection, True, index
        )

    def submit(self, index, selection=None):
        return self.scheduler.submit([self.request(index, selection)])[0]

    def occupy(self, pool):
        """Another thread has the runner, with frame 0, until the gate opens."""
        self.gate.clear()
        first = pool.submit(lambda: self.result(self.submit(0)))
        assert self.entered.wait(30)
        return first


@pytest.fixture
def watched(tmp_path, backend):
    path = with_fixed_batch(SAMPLE_MODEL, tmp_path / "three.onnx", 3)
    with LoadedModel(Config(path, backend=backend)) as loaded:
        yield Watched(loaded)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4, "caller") as pool:
        yield pool


def assert_is_its_scene(inference, index):
    result = inference.outcome
    assert inference.context == index
    assert_finds_scene(SCENES[index], result.class_ids, result.boxes, result.masks)


def test_a_lone_detect_runs_on_the_callers_thread_and_starts_no_other(backend):
    detector, threads = Detector(SAMPLE_MODEL, backend), set(threading.enumerate())
    watched = Watched(detector._loaded)
    detector.detect([scene.picture for scene in SCENES[:5]])
    assert watched.calls == [(threading.current_thread().name, 1)] * 5
    assert set(threading.enumerate()) <= threads


def test_frames_that_wait_together_are_batched_by_the_inference_thread(watched, pool):
    first = watched.occupy(pool)
    futures = [watched.submit(index) for index in range(1, 6)]
    watched.gate.set()
    deadline = time.monotonic() + 30
    while not futures[-1].done():
        assert time.monotonic() < deadline, "nobody asks for the result, and still it must come"
        time.sleep(0.01)
    assert watched.calls == [("caller_0", 1), ("inference_0", 3), ("inference_0", 2)]
    for index, future in enumerate([first, *futures]):
        assert_is_its_scene(future.result(), index)


def test_a_busy_runner_takes_no_part_of_a_batch(watched, pool):
    runner, events = watched.loaded.runner, []
    collect = runner.collect
    runner.collect = lambda submission: events.append(len(watched.calls)) or collect(submission)
    watched.occupy(pool)
    futures = [watched.submit(index) for index in range(1, 5)]
    watched.gate.set()
    watched.result(futures[-1])
    assert [size for _, size in watched.calls] == [1, 3, 1]
    # How many batches had started when each was collected: only the full one overlaps.
    assert events == ([2, 2, 3] if runner.depth > 1 else [1, 2, 3])


def test_frames_with_other_thresholds_share_no_batch(watched, pool):
    watched.occupy(pool)
    cones = select(watched.loaded.model.names, 0.25, 0.45, ["cone"])
    futures = [watched.submit(1), watched.submit(2, cones)]
    watched.gate.set()
    assert [len(watched.result(future).outcome) for future in futures] == [3, 1]


def test_the_newest_frame_takes_the_waiting_ones_place_or_one_in_the_next_batch(watched, pool):
    watched.occupy(pool)
    own = deque([[watched.submit(1)]])
    assert watched.scheduler.offer(lambda: watched.request(2), own) and len(own) == 1
    watched.gate.set()
    assert_is_its_scene(watched.result(own[0][0]), 2)
    assert watched.scheduler.offer(lambda: watched.request(3), own) and len(own) == 2
    assert_is_its_scene(watched.result(own[1][0]), 3)
    assert not watched.scheduler.offer(lambda: watched.request(4), own)


def test_a_failure_costs_only_its_own_batch(watched):
    watched.failing_width = SCENES[1].picture.shape[1]
    before = watched.submit(0)
    failing, *_ = watched.scheduler.submit([watched.request(1)] * 3)
    after = watched.submit(2)
    with pytest.raises(MemoryError, match="too wide"):
        watched.result(failing)
    assert_is_its_scene(watched.result(before), 0)
    assert_is_its_scene(watched.result(after), 2)


def test_each_of_many_threads_gets_its_own_results(watched, pool):
    def work(start):
        order = [(start + k) % len(SCENES) for k in range(25)]
        alone = [watched.result(watched.submit(index)) for index in order[:15]]
        streamed = watched.scheduler.stream(map(watched.request, order[15:]))
        for inference, index in zip_equal([*alone, *streamed], order):
            assert_is_its_scene(inference, index)

    list(pool.map(work, range(4)))


def test_closing_waits_for_the_runner_and_leaves_no_future_hanging(watched, pool):
    watched.occupy(pool)
    future, closing = watched.submit(1), pool.submit(watched.loaded.close)
    assert not wait([closing], 0.2).done
    watched.gate.set()
    closing.result(30)
    assert_is_its_scene(watched.result(future), 1)
    with pytest.raises(ValueError, match="closed"):
        watched.submit(2)


def test_ctrl_c_at_any_call_leaves_the_runner_free_for_another_thread(backend):
    detector, picture = Detector(SAMPLE_MODEL, backend), SCENES[0].picture

    def interrupt(frame, event, argument):
        """Python handles a signal as a function starts, or as one in C returns."""
        is_ours = frame.f_code.co_filename.endswith("detector/scheduler.py")
        if is_ours and event in ("call", "c_return") and next(calls) == target:
            raise KeyboardInterrupt

    for target in itertools.count():
        calls = itertools.count()
        sys.setprofile(interrupt)
        try:
            detector.detect([picture] * 2)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        found = []
        other = threading.Thread(
            target=lambda found=found: found.extend(detector.detect([picture])), daemon=True
        )
        other.start()
        other.join(30)
        assert [len(result) for result in found] == [3], target
    assert target > 50


def test_a_generator_may_reuse_its_buffer(backend):
    scenes, buffer = [moving_scene(k) for k in range(6)], np.empty((480, 640, 3), np.uint8)

    def frames():
        for scene in scenes:
            buffer[...] = scene.picture
            yield buffer

    for scene, result in zip_equal(scenes, Detector(SAMPLE_MODEL, backend).detect(frames())):
        assert_finds_scene(scene, result.class_ids, result.boxes, result.masks)
