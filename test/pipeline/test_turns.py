"""One camera works at a time, and what delays detections goes first."""

import threading
import time

import pytest

from yolo_trt_ros.pipeline.turns import Turns


def test_urgent_work_passes_work_that_has_waited_longer():
    turns, order = Turns(longest=600), []

    def work(is_urgent):
        with turns.turn(is_urgent):
            order.append(is_urgent)

    threads = [threading.Thread(target=work, args=[each]) for each in (False, False, True)]
    with turns.turn(False):
        for count, thread in enumerate(threads, 1):
            thread.start()
            while len(turns._changed._waiters) < count and not order:
                time.sleep(0.001)
        assert order == []
    for thread in threads:
        thread.join()
    assert order == [True, False, False]


@pytest.mark.timeout(20)
def test_a_failure_ends_the_turn():
    turns = Turns(longest=600)
    for is_urgent in (True, False, True):
        with pytest.raises(ZeroDivisionError), turns.turn(is_urgent):
            raise ZeroDivisionError


@pytest.mark.timeout(20)
@pytest.mark.parametrize("is_urgent", [False, True])
def test_a_turn_that_lasts_too_long_stops_nobody(is_urgent):
    turns, started = Turns(longest=0.05), time.monotonic()
    with turns.turn(True), turns.turn(is_urgent):
        assert time.monotonic() - started >= 0.05
