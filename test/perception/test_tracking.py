"""Against the generated scene's exact truth."""

import numpy as np
import pytest

from yolo_trt_ros.perception.tracking import Tracker
from yolo_trt_ros.sample.scene import Shape, render


def square(x, y=100):
    return [x - 20, y - 20, x + 20, y + 20]


def track(tracker, seconds, strong, weak=(), class_id=0):
    boxes = np.array([*strong, *weak], np.float32).reshape(-1, 4)
    return tracker.update(round(seconds * 1e9), boxes, np.full(len(boxes), class_id), len(strong))


def test_two_of_a_class_keep_their_ids_as_they_cross_at_uneven_frame_times():
    tracker, random = Tracker(), np.random.default_rng(0)
    for seconds in np.cumsum(random.uniform(0.02, 0.12, 60)):
        shapes = [
            Shape(0, (60 + 110 * seconds, 100), 25, (255,) * 3),
            Shape(0, (580 - 110 * seconds, 120), 25, (255,) * 3),
        ]
        boxes = [render([shape], 640, 200).boxes[0] for shape in shapes]
        order = random.permutation(2) if tracker._tracks else [0, 1]
        assert track(tracker, seconds, [boxes[k] for k in order]) == [k + 1 for k in order]


@pytest.mark.parametrize(("gap", "identity"), [(0.7, 1), (1.3, 2)])
def test_a_hidden_object_is_found_where_its_speed_took_it_until_the_timeout(gap, identity):
    tracker = Tracker(1.0)
    for frame in range(30):
        track(tracker, frame / 30, [square(5 * frame)])
    assert track(tracker, 29 / 30 + gap, [square(145 + 150 * gap)]) == [identity]


@pytest.mark.parametrize(("with_weak", "identity"), [(True, 1), (False, 2)])
def test_weak_detections_keep_a_track_alive_but_start_none(with_weak, identity):
    tracker = Tracker(0.5)
    for frame in range(60):
        strong = [square(3 * frame)] * (frame < 10)
        track(
            tracker,
            frame / 30,
            strong,
            [square(3 * frame), square(500)] * (with_weak and not strong),
        )
    assert track(tracker, 2, [square(180)]) == [identity]


def test_another_class_or_a_jump_back_in_time_is_another_object():
    tracker = Tracker()
    assert [
        track(tracker, t, [square(50)], class_id=c)
        for t, c in ((5.0, 0), (5.1, 0), (5.2, 1), (5.3, 0), (1.0, 0))
    ] == [[1], [1], [2], [1], [3]]
