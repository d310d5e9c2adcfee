"""Against the generated scene's exact truth."""

import tracemalloc

import cv2
import numpy as np
import pytest

from support import mot17
from yolo_trt_ros import Tracker
from yolo_trt_ros.core.boxes import overlapping_pairs
from yolo_trt_ros.sample.scene import Shape, render


def square(x, y=100):
    return [x - 20, y - 20, x + 20, y + 20]


def track(tracker, seconds, strong, weak=(), class_id=0):
    boxes = np.array([*strong, *weak], np.float32).reshape(-1, 4)
    scores = [0.9] * len(strong) + [0.15] * len(weak)
    return tracker.update(boxes, scores, [class_id] * len(boxes), seconds).tolist()[: len(strong)]


def test_two_of_a_class_keep_their_ids_as_they_cross_at_uneven_frame_times():
    tracker, random = Tracker(), np.random.default_rng(0)
    for frame, seconds in enumerate(np.cumsum(random.uniform(0.02, 0.12, 60))):
        shapes = [
            Shape(0, (60 + 110 * seconds, 100), 25, (255,) * 3),
            Shape(0, (580 - 110 * seconds, 120), 25, (255,) * 3),
        ]
        boxes = [render([shape], 640, 200).boxes[0] for shape in shapes]
        order = random.permutation(2) if frame else [0, 1]
        assert track(tracker, seconds, [boxes[k] for k in order]) == [k + 1 for k in order]


@pytest.mark.parametrize("speed", [4, 6])
def test_two_that_share_a_box_as_they_pass_do_not_swap(speed):
    """After that, the far one stays hidden, as behind a sign."""
    tracker = Tracker()
    for frame in range(-15, 12):
        near, far = 300 + speed * frame, 300 - speed * frame
        boxes = [(near - 18, 230, near + 18, 310), (far - 18, 200, far + 18, 280)]
        if -2 <= frame <= 0:
            boxes = [(near - 18, 200, far + 18, 310)]
        ids = track(tracker, 10 + frame / 10, boxes[:1] if frame > 0 else boxes)
    assert ids == [1]


@pytest.mark.parametrize(("gap", "identity"), [(0.7, 1), (1.3, 2)])
def test_a_hidden_object_is_found_where_its_speed_took_it_until_the_timeout(gap, identity):
    tracker = Tracker()
    for frame in range(30):
        track(tracker, frame / 30, [square(5 * frame)])
    assert track(tracker, 29 / 30 + gap, [square(145 + 150 * gap)]) == [identity]


@pytest.mark.parametrize(("with_weak", "identity"), [(True, 1), (False, 2)])
def test_weak_detections_keep_a_track_alive_but_start_none(with_weak, identity):
    tracker = Tracker(timeout=0.5)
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


def test_an_object_that_passes_for_another_class_for_long_gets_its_id_back():
    tracker = Tracker()
    ids = [track(tracker, k / 10, [square(5 * k)], class_id=k % 30 > 2)[0] for k in range(63)]
    assert ids == [1 if k % 30 <= 2 else 2 for k in range(63)]


def test_a_half_hidden_object_keeps_its_id_unless_one_of_its_height_is_there():
    whole, upper_half = [100, 100, 140, 200], [100, 100, 140, 150]
    for boxes, expected in (([upper_half], [1]), ([upper_half, [118, 100, 158, 200]], [2, 1])):
        tracker = Tracker()
        track(tracker, 1, [whole])
        assert track(tracker, 1.1, boxes) == expected


def test_an_object_keeps_its_id_while_a_nodding_camera_shows_only_its_rim():
    tracker, ids, before = Tracker(), set(), 0
    for frame, shift in enumerate([0, 60, 92, 95, 94, 40, 0, 93, 0]):
        box = np.array([[100, max(20 - shift, 0), 160, 100 - shift]], float)
        motion, one = np.array([(1, 0, 0), (0, 1, before - shift)]), np.ones(1, bool)
        ids.update(tracker.identify(box, one, one, one, frame / 10, motion, (640, 480)))
        before = shift
    assert ids == {1}


@pytest.mark.parametrize(
    ("sightings", "left", "height", "class_id", "identity"),
    [
        (1, 30, 100, 0, 1),
        (1, 60, 100, 0, 2),
        (1, 30, 50, 0, 2),
        (1, 30, 100, 1, 2),
        (3, 30, 100, 0, 2),
    ],
    ids=["walked", "too far", "smaller", "another class", "known to go the other way"],
)
def test_what_was_seen_once_may_have_walked_on(sightings, left, height, class_id, identity):
    tracker = Tracker()
    for k in range(1 - sightings, 1):
        assert track(tracker, 1 + k / 10, [(k, 0, k + 15, 100)]) == [1]
    later = [(-left, 0, 15 - left, height)]
    assert track(tracker, 1.5, later, class_id=class_id) == [identity]


def test_boxes_without_area_get_ids_of_their_own():
    tracker = Tracker()
    assert [track(tracker, k / 10, [(5, 5, 5, 5)]) for k in (1, 2)] == [[1], [2]]


def test_a_weak_detection_has_an_id_only_if_it_continues_a_track():
    tracker = Tracker(0.6)
    assert tracker.update([], [], [], 0.0).tolist() == []
    assert tracker.update([square(50), square(300)], [0.7, 0.5], [0, 0], 0.1).tolist() == [1, 0]
    assert tracker.update([square(300), square(52)], [0.5, 0.2], [0, 0], 0.2).tolist() == [0, 1]


@pytest.mark.parametrize(("is_told", "expected"), [(True, [1, 2]), (False, [3, 4])])
def test_ids_hold_through_a_jerk_of_the_camera_that_it_is_told_of(is_told, expected):
    tracker, motion = Tracker(), cv2.getRotationMatrix2D((0, 0), 10, 1.1) + [[0, 0, 60]] * 2
    before = np.array([(100, 100), (400, 100)])
    after = before @ motion[:, :2].T + motion[:, 2]
    tracker.update([square(*point) for point in before], [0.9] * 2, [0] * 2, 0.0)
    boxes = [square(*point) for point in after]
    assert (
        tracker.update(boxes, [0.9] * 2, [0] * 2, 0.1, motion if is_told else None).tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("boxes", [[1, 2, 3]]),
        ("boxes", [[1, 2, 3, np.nan]]),
        ("scores", [0.9, 0.8]),
        ("class_ids", ["cat"]),
        ("stamp", np.inf),
        ("camera_motion", np.eye(3)),
    ],
)
def test_a_bad_argument_is_named_and_costs_no_track(name, value):
    tracker, good = (
        Tracker(),
        {"boxes": [square(50)], "scores": [0.9], "class_ids": [0], "stamp": 1},
    )
    tracker.update(**good)
    with pytest.raises(ValueError, match=name):
        tracker.update(**{**good, name: value})
    assert tracker.update(**good).tolist() == [1]


def test_mot17_by_trackeval(data, tmp_path):
    pytest.importorskip("trackeval")
    _, idf1, switches = mot17.scores(data, tmp_path)["all"]
    assert idf1 >= 88.9 and switches <= 57  # BoT-SORT's


@pytest.mark.parametrize("spacing", [40, 14])
def test_thousands_of_objects_keep_their_ids_in_little_memory(spacing):
    corners, random = np.indices((60, 50)).reshape(2, -1).T * spacing, np.random.default_rng(0)
    tracker, scores, classes = Tracker(), np.full(3000, 0.9), np.zeros(3000)
    tracker.update(np.hstack([corners, corners + 30]), scores, classes, 0)
    tracemalloc.start()
    for frame in range(1, 4):
        moved, order = (
            corners + frame + random.normal(0, 0.3, corners.shape),
            random.permutation(3000),
        )
        ids = tracker.update(np.hstack([moved, moved + 30])[order], scores, classes, frame / 30)
        assert (ids == order + 1).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 72e6  # one table of all pairs


@pytest.mark.parametrize("count", [20, 300])
def test_the_pairs_that_overlap_are_those_of_the_whole_table(count):
    random = np.random.default_rng(count)
    low = random.integers(0, 300, (2, count, 2))
    first, second = np.dstack([low, low + random.integers(0, 60, low.shape)])
    expected = [
        (i, j)
        for i, a in enumerate(first)
        for j, b in enumerate(second)
        if max(*(a[:2] - b[2:]), *(b[:2] - a[2:])) <= 0
    ]
    assert sorted(zip(*overlapping_pairs(first, second))) == expected
