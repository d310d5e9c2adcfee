"""Tiles: small objects are found, and one on a seam comes out once and whole."""

import pickle

import cv2
import numpy as np
import pytest

from support import canvas
from support.graphs import with_dynamic_batch
from support.reference import box_iou, mask_iou
from support.scenes import as_bbox
from yolo_trt_ros import Detector
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.models.views.framing import framing_of
from yolo_trt_ros.runners.merge import joined_result, merge
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import Shape, render
from yolo_trt_ros.settings.groups import ViewSettings

COLOURS = ((40, 40, 230), (40, 200, 240), (230, 150, 40))
# Their spacing shares no step with the tiles', so they meet the seams in every way.
PLACES = [(90 + 163 * x + 11 * y, 80 + 187 * y + 7 * x) for x in range(9) for y in range(5)]
SMALL = render([Shape(k % 3, at, 20, COLOURS[k % 3]) for k, at in enumerate(PLACES)], 1600, 1000)


def assert_each_once_and_whole(scene, result, least_iou=0.75):
    assert len(result) == len(scene.boxes) and (np.diff(result.scores) <= 0).all()
    for box, class_id, mask in zip(scene.boxes, scene.class_ids, scene.masks):
        ious = [box_iou(as_bbox(box), as_bbox(found)) for found in result.boxes]
        row = np.argmax(ious)
        assert ious[row] > least_iou and result.class_ids[row] == class_id
        assert mask_iou(result.masks[row], mask) > least_iou
        np.testing.assert_array_equal(result.instance_mask == row + 1, result.masks[row])


@pytest.mark.parametrize(("tiles", "batched"), [("auto", True), ("6x5", True), (" 7 X 5", False)])
@pytest.mark.slow
def test_small_objects_are_found_once_and_whole(tmp_path, backend, tiles, batched):
    model = with_dynamic_batch(SAMPLE_MODEL, tmp_path / "m.onnx") if batched else SAMPLE_MODEL
    detector = Detector(model, backend, score_threshold=0.4, tiles=tiles)
    # A picture of another size in between, and more frames than are ever under way.
    pictures = [SMALL.picture, SMALL.picture[:200, :300], *[SMALL.picture] * 3]
    first, _, _, _, last = detector.detect(pictures)
    assert_each_once_and_whole(SMALL, first)
    assert_each_once_and_whole(SMALL, pickle.loads(pickle.dumps(last)))
    (bare,) = detector.detect([SMALL.picture], masks=False)
    assert bare.instance_mask is None and np.array_equal(bare.boxes, first.boxes)


def test_objects_that_no_tile_holds_whole_are_put_together(backend):
    views = framing_of(ViewSettings(tiles="6x5")).views((1600, 1000), (256, 192))
    seams = [(v.region.right - 32, v.region.bottom - 24) for v in (views[1], views[10], views[20])]
    scene = render([Shape(1, at, 48, COLOURS[k]) for k, at in enumerate(seams)], 1600, 1000)
    assert all(view.cuts(scene.boxes).all() for view in views[1:])
    (result,) = Detector(SAMPLE_MODEL, backend, score_threshold=0.4, tiles="6x5").detect(
        [scene.picture]
    )
    assert_each_once_and_whole(scene, result, 0.85)


def test_the_limit_counts_what_is_merged_and_not_ignored(tmp_path, backend):
    mask = np.zeros((1000, 1600), np.uint8)
    mask[:, :830] = 255
    cv2.imwrite(str(tmp_path / "left.png"), mask)
    options = {"score_threshold": 0.4, "tiles": "6x5", "ignore_mask": tmp_path / "left.png"}
    for limit in (20, 12):
        detector = Detector(SAMPLE_MODEL, backend, max_detections=limit, **options)
        (result,) = detector.detect([SMALL.picture])
        assert len(result) == limit and result.truncated == (limit < 20)
        assert result.boxes.min(0)[0] > 830


def test_weak_detections_change_nothing_that_is_published(backend):
    detector = Detector(SAMPLE_MODEL, backend, tiles="6x5", class_thresholds={"cone": 1.0})
    (plain,), loaded = detector.detect([SMALL.picture]), detector._loaded
    loaded.selection = loaded.selection.with_weak_above(0.05)
    (found,) = detector.detect([SMALL.picture])
    assert 0 < len(plain) < len(found)
    np.testing.assert_array_equal(loaded.selection.without_weak(found).boxes, plain.boxes)
    np.testing.assert_array_equal(found.instance_mask, plain.instance_mask)


def test_a_person_across_three_tiles_gets_each_keypoint_from_the_tile_that_sees_it():
    framing = framing_of(ViewSettings(tiles="3x1"))
    views = framing.views((1300, 400), (640, 640))
    assert [view.region[::2] for view in views] == [(0, 1300), (0, 500), (400, 900), (800, 1300)]

    def seen(boxes, scores, keypoints):
        boxes, keypoints = np.float32(boxes).reshape(-1, 4), np.float32(keypoints).reshape(-1, 2, 3)
        classes = np.zeros(len(boxes), int)
        return Result(1300, 400, boxes, np.float32(scores), classes, ["p"] * len(boxes), keypoints)

    parts = [
        seen([], [], []),
        seen([300, 100, 500, 200], [0.9], [310, 150, 0.9, 500, 0, 0.1]),
        seen([400, 100, 900, 205], [0.4], [400, 0, 0.1, 900, 0, 0.1]),
        seen([800, 95, 1000, 200], [0.8], [800, 0, 0.2, 990, 160, 0.7]),
    ]
    members, truncated = merge(parts, [0, 1, 1, 1], views, framing, 0.45, False, 300)
    result = joined_result(dict(enumerate(parts)), members, truncated, None)
    assert result.boxes.tolist() == [[300, 95, 1000, 205]]
    np.testing.assert_allclose(result.keypoints, [[[310, 150, 0.9], [990, 160, 0.7]]])


@pytest.mark.parametrize("size", [(3840, 2160), (1920, 1080), (801, 3000), (16384, 50), (40, 9)])
@pytest.mark.parametrize("tiles", ["auto", "12x12", "1x2"])
def test_tiles_cover_the_picture_and_overlap(size, tiles):
    whole, *views = framing_of(ViewSettings(tiles=tiles)).views(size, (640, 640))
    for axis in (0, 1) if views else ():
        spans = sorted({view.region[axis::2] for view in views})
        assert (spans[0][0], spans[-1][1]) == (0, size[axis]) == whole.region[axis::2]
        assert all(a[1] - b[0] >= 0.15 * (a[1] - a[0]) for a, b in zip(spans, spans[1:]))


def test_auto_leaves_a_picture_of_the_networks_size_whole():
    assert len(framing_of(ViewSettings(tiles="auto")).views((768, 576), (640, 640))) == 1


def test_photos_on_a_4k_canvas(data, photos, backend):
    """Shifted by a few pixels, a photo alone loses a fifth of its faint detections too."""
    model, small = data / "models/yolov8n-seg.onnx", list(map(canvas.shrunk, photos[:18]))
    alone = Detector(model, backend, score_threshold=0.5).detect(small, masks=False)
    picture, corners = canvas.canvas_of(small)
    (result,) = Detector(model, backend, tiles="auto").detect([picture], masks=False)
    found = canvas.found_again(alone, corners, result)
    assert len(found) > 40 and np.mean(found) >= 0.9
    assert not canvas.duplicates(result)


@pytest.mark.parametrize("size", [(963, 701), (1400, 810)])
@pytest.mark.slow
def test_no_sliver_at_a_seam_becomes_an_object(backend, size):
    detector, random = Detector(SAMPLE_MODEL, backend, tiles="auto"), np.random.default_rng(7)
    for seed in range(8):
        places = (np.indices((6, 4)).reshape(2, -1).T + 0.5) * size / (6, 4) + random.uniform(
            -22, 22, (24, 2)
        )
        shapes = [
            Shape(k % 3, tuple(at), random.uniform(20, 52), COLOURS[k % 3])
            for k, at in enumerate(places)
        ]
        scene = render(shapes, *size, seed)
        (result,) = detector.detect([scene.picture], masks=False)
        assert len(result) == len(shapes)
        assert all(max(box_iou(box, found) for found in result.boxes) > 0.7 for box in scene.boxes)
