"""Against the generated scene's exact truth."""

from types import SimpleNamespace

import numpy as np
import pytest

from yolo_trt_ros.perception.depth import Intrinsics, locate_in_3d
from yolo_trt_ros.perception.pipeline import class_mask
from yolo_trt_ros.perception.tracking import Tracker
from yolo_trt_ros.sample.scene import Shape, render

CAMERA = Intrinsics(640, 480, 500.0, 500.0, 319.5, 239.5)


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


def result_of(scene, with_mask, spill=0):
    mask = scene.masks[0].copy()
    for shift in (-spill, spill):
        mask |= np.roll(scene.masks[0], shift, 1)
    boxes = scene.boxes + (-spill, 0, spill, 0)
    return SimpleNamespace(
        width=640,
        height=480,
        boxes=boxes,
        instance_mask=mask.astype(np.uint16) if with_mask else None,
    )


@pytest.mark.parametrize("with_mask", [True, False])
@pytest.mark.parametrize("hole", [0, np.nan, np.inf])
@pytest.mark.parametrize("shrink", [1, 2])
def test_3d_is_robust_to_holes_and_background(with_mask, hole, shrink):
    scene = render([Shape(1, (420, 140), 50, (255,) * 3, depth=2.0)])
    random = np.random.default_rng(0)
    depth = scene.depth + random.normal(0, 0.005, scene.depth.shape).astype(np.float32)
    depth[random.random(depth.shape) < 0.6] = hole
    (box,) = locate_in_3d(result_of(scene, with_mask, spill=12), depth[::shrink, ::shrink], CAMERA)
    assert box.centre == pytest.approx([0.4, -0.4, 2.0], abs=0.01)
    assert box.size == pytest.approx([0.4, 0.32, 0], abs=0.035)


def test_no_depth_gives_no_box_and_unaligned_depth_is_named():
    scene = render([Shape(1, (420, 140), 50, (255,) * 3)])
    assert locate_in_3d(result_of(scene, True), scene.depth * 0, CAMERA) == []
    with pytest.raises(ValueError, match="848x480 but the image is 640x480"):
        locate_in_3d(result_of(scene, True), np.ones((480, 848), np.float32), CAMERA)


@pytest.mark.parametrize(("count", "dtype"), [(254, np.uint8), (255, np.uint16), (1203, np.uint16)])
def test_the_class_mask_widens_past_254_classes(count, dtype):
    result = SimpleNamespace(
        class_ids=np.array([count - 1]), boxes=np.array([[1, 0, 2, 1.0]]), width=3, height=1
    )
    mask = class_mask(result, np.array([[0, 1, 0]], np.uint16), count)
    assert (mask.dtype, mask.tolist()) == (dtype, [[0, count, 0]])
