"""Planted tensors in each layout, on both paths and with FP32 and FP16 outputs."""

import numpy as np
import pytest

from support import planted
from support.graphs import engine_as_is, planted_model
from support.planted import CASES, OBJECTS, expected_boxes
from yolo_trt_ros import Detector

PICTURE = np.zeros((720, 1280, 3), np.uint8)


@pytest.fixture
def open_planted(tmp_path, backend):
    def open_it(outputs, metadata=None, shape=(1, 3, 640, 640), poison=None, **options):
        path = planted_model(
            tmp_path / "planted.onnx", outputs, shape, metadata=metadata, poison=poison
        )
        return Detector(engine_as_is(path) if backend == "tensorrt" else path, backend, **options)

    return open_it


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_each_layout_gives_the_planted_objects(open_planted, name, dtype):
    case = CASES[name]()
    outputs = {k: v.astype(dtype) if v.dtype.kind == "f" else v for k, v in case.outputs.items()}
    with open_planted(outputs, case.metadata, description=case.description) as detector:
        (result,) = detector.detect([PICTURE])
        assert detector._loaded.model.layout.name == case.layout
    assert result.class_ids.tolist() == [o[5] for o in OBJECTS]
    np.testing.assert_allclose(result.scores, [o[4] for o in OBJECTS], atol=0.002)
    np.testing.assert_allclose(
        result.boxes, expected_boxes(case.fit), atol=0.01 if dtype == np.float32 else 0.8
    )


def test_a_letterboxed_centre_maps_back(open_planted):
    box = open_planted({"output0": planted.yolov8()}).detect([PICTURE])[0].boxes[0]
    assert ((box[:2] + box[2:]) / 2).tolist() == [320, 180]


@pytest.mark.parametrize("family", ["yolov5", "yolov8"])
@pytest.mark.parametrize(
    ("classes", "size"), [(1, (416, 416)), (3, (1280, 1280)), (2, (640, 384)), (300, (96, 64))]
)
def test_nothing_assumes_80_classes_or_8400_rows(open_planted, family, classes, size):
    options = {"objects": [(50, 40, 20, 30, 0.8, classes - 1)], "classes": classes, "size": size}
    rows = (
        planted.yolov8(**options)
        if family == "yolov8"
        else planted.decoded_rows(3, True, **options)
    )
    detector = open_planted({"output0": rows}, shape=(1, 3, size[1], size[0]))
    (result,) = detector.detect([np.zeros((2 * size[1], 2 * size[0], 3), np.uint8)])
    assert (len(detector.class_names), result.class_ids.tolist()) == (classes, [classes - 1])
    np.testing.assert_allclose(result.boxes, [[80, 50, 120, 110]], atol=1e-3)


def test_a_lone_class_of_yolov7_scores_by_objectness(open_planted):
    rows = planted.decoded_rows(3, True, objects=[(99, 300, 20, 30, 0.45, 0)], classes=1)
    assert open_planted({"output": rows}).detect([PICTURE])[0].scores == pytest.approx(
        [planted.OBJECTNESS]
    )


def test_keypoints_map_back_with_their_scores(open_planted):
    rows = planted.yolov8(extras=6)
    rows[0, -6:] = np.array([150, 200, 0.5, 700, 100, 0.2])[:, None]
    detector = open_planted({"output0": rows}, {"task": "pose", "kpt_shape": [2, 3]})
    (result,) = detector.detect([PICTURE])
    np.testing.assert_allclose(result.keypoints[0], [[300, 120, 0.5], [1280, 0, 0.2]], atol=1e-4)
    assert result.keypoints.shape == (3, 2, 3)


def test_raw_keypoints_of_yolov7_face_count_from_their_cell(open_planted):
    heads = [np.zeros((1, 3, 640 // s, 640 // s, 21), np.float32) for s in (8, 16, 32)]
    for head in heads:
        head[..., 4] = -9
    heads[1][0, 2, 20, 10, 4:] = 2, 9, *[1.5, -0.25, 0] * 5
    detector = open_planted(planted.named([planted.as_channels(head) for head in heads]))
    (result,) = detector.detect([np.zeros((640, 640, 3), np.uint8)])
    # The sixth of its anchors is 39 by 52.
    np.testing.assert_allclose(result.boxes, [[148.5, 302, 187.5, 354]], atol=1e-3)
    np.testing.assert_allclose(result.keypoints[0], [[12.5 * 16, 19 * 16, 0.5]] * 5, atol=1e-3)


def test_oriented_boxes_that_cross_are_both_kept(open_planted):
    objects = [(320, 320, 200, 20, score, 0) for score in (0.9, 0.8, 0.7)]
    rows = planted.yolov8(extras=1, objects=objects)
    rows[0, -1, [977, 1954, 2931]] = 0.5, 0.5 + np.pi / 2, 0.52
    (result,) = open_planted({"output0": rows}, {"task": "obb"}).detect([PICTURE])
    expected = [[640, 360, 400, 40, 0.5], [640, 360, 400, 40, 0.5 + np.pi / 2]]
    np.testing.assert_allclose(result.oriented_boxes, expected, atol=1e-3)
    half = np.array([200 * np.cos(0.5) + 20 * np.sin(0.5), 200 * np.sin(0.5) + 20 * np.cos(0.5)])
    np.testing.assert_allclose(
        result.boxes[0], [*((640, 360) - half), *((640, 360) + half)], atol=1e-2
    )


@pytest.mark.parametrize("layout", ["yolov8", "yolov5", "end_to_end", "prototypes last"])
def test_masks_are_cropped_and_the_better_score_wins_an_overlap(open_planted, layout):
    prototypes = np.zeros((1, 8, 160, 160), np.float32)
    prototypes[0, 2] = (np.arange(160) + 0.5) * 4 - 161  # positive right of network x = 161
    rows = {
        "yolov5": planted.decoded_rows(3, True, extras=8),
        "end_to_end": np.pad(planted.final_rows(), ((0, 0), (0, 8)))[None],
    }.get(layout, planted.decoded_rows(1, False, extras=8))
    rows[..., -8:] = np.eye(8)[2]
    rows = rows if layout in ("yolov5", "end_to_end") else rows.transpose(0, 2, 1)
    prototypes = prototypes.transpose(0, 2, 3, 1) if layout == "prototypes last" else prototypes
    (result,) = open_planted({"648": prototypes, "output0": rows}).detect([PICTURE])
    masks, labels = np.zeros((3, 720, 1280), bool), np.zeros((720, 1280), np.uint16)
    for index, (left, top, right, bottom) in reversed(
        list(enumerate(expected_boxes("letterbox").astype(int)))
    ):
        masks[index, top:bottom, max(left, 322) : right] = True
        labels[masks[index]] = index + 1
    np.testing.assert_array_equal(result.masks, masks)
    np.testing.assert_array_equal(result.instance_mask, labels)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["box", "score", "faint score", "coefficient", "prototype"])
def test_non_finite_outputs_are_reported_and_the_next_frame_is_fine(open_planted, where, value):
    outputs = {
        "output0": planted.yolov8(extras=4),
        "output1": np.ones((1, 4, 160, 160), np.float32),
    }
    name, index = {
        "box": ("output0", (0, 2, 977)),
        "score": ("output0", (0, 5, 977)),
        "faint score": ("output0", (0, 6, 5)),
        "coefficient": ("output0", (0, 8, 977)),
        "prototype": ("output1", (0, 1, 57, 40)),
    }[where]
    poison = np.zeros_like(outputs[name])
    poison[index] = value
    detector = open_planted(outputs, poison={name: poison})
    with pytest.raises(ValueError, match="non-finite"):
        detector.detect([np.full((640, 640, 3), 255, np.uint8)])
    assert len(detector.detect([PICTURE])[0]) == len(OBJECTS)


def crowd(count, seed=0):
    random = np.random.default_rng(seed)
    rows = np.zeros((1, 25200, 8), np.float32)
    chosen = random.permutation(25200)[:count]
    rows[0, :, :2], rows[0, :, 2:4] = (
        random.uniform(60, 580, (25200, 2)),
        random.uniform(20, 110, (25200, 2)),
    )
    rows[0, chosen, 4] = 1
    rows[0, chosen, 5 + random.integers(0, 3, count)] = (
        random.permutation(count) / count * 0.2 + 0.28
    )
    return rows


@pytest.mark.parametrize(
    ("count", "limit"), [(1, 300), (600, 3000), (2049, 3000), (25200, 300), (25200, 3000)]
)
@pytest.mark.slow
def test_nms_agrees_with_opencv_however_many_candidates(open_planted, count, limit):
    import cv2

    rows = crowd(count)
    scores, classes = rows[0, :, 5:].max(1), rows[0, :, 5:].argmax(1)
    boxes = rows[0, :, :4].astype(float)
    boxes[:, :2] += 2000 * classes[:, None] - boxes[:, 2:] / 2
    kept = np.ravel(cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0.25, 0.45))
    detector = open_planted({"output0": rows}, max_detections=limit)
    for result in detector.detect([np.zeros((640, 640, 3), np.uint8)] * 3):
        np.testing.assert_array_equal(result.scores, scores[kept[:limit]])
        assert result.truncated == (len(kept) > limit)


def test_equal_scores_keep_the_order_of_the_rows(open_planted):
    objects = [(30 + 60 * k, 300, 20, 20, 0.5, 0) for k in range(8)]
    (result,) = open_planted({"output0": planted.yolov8(objects=objects)}).detect([PICTURE])
    assert result.boxes[:, 0].tolist() == [40 + 120 * k for k in range(8)]


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"classes": ["a", 2]}, ["a", "c"]),
        ({"class_thresholds": {"b": 0.95, "c": 0.4}, "score_threshold": 0.6}, ["a", "c"]),
        ({"description": {"class_agnostic": True}}, ["b", "a"]),
        ({"iou_threshold": 0.9}, ["b", "a", "b", "c"]),
    ],
)
def test_selection(open_planted, options, labels):
    detector = open_planted({"output0": planted.yolov8()}, {"names": planted.NAMES}, **options)
    assert detector.detect([PICTURE])[0].labels == labels


def test_weak_detections_are_ordinary_rows_after_the_others_and_have_no_mask(open_planted):

    outputs = {
        "output0": planted.yolov8(extras=1),
        "output1": np.ones((1, 1, 160, 160), np.float32),
    }
    detector = open_planted(outputs, class_thresholds={1: 0.95})
    detector._loaded.selection = detector._loaded.selection.with_weak_above(0.1)
    (found,) = detector.detect([PICTURE])
    assert found.class_ids.tolist() == [0, 2, 1] and len(found.boxes) == len(found.labels) == 3
    assert found.masks.any((1, 2)).tolist() == [True, True, False]
    result = detector._loaded.selection.without_weak(found)
    assert (result.class_ids.tolist(), result.labels) == ([0, 2], ["0", "2"])
    assert (len(result.boxes), len(result.masks), result.instance_mask.max()) == (2, 2, 2)
    assert result.instance_mask[180, 320] == 0


def test_a_class_index_without_a_name_is_an_error(open_planted):
    detector = open_planted({"output0": planted.final_rows()[None]}, labels=["a", "b"])
    with pytest.raises(ValueError, match="class 2 but there are 2 class names"):
        detector.detect([PICTURE])


ROW = {"batchno": 0, "classid": 2, "score": 0.75, "x1": 100, "y1": 200, "x2": 150, "y2": 300}


@pytest.mark.parametrize(
    "name",
    [
        "batchno_classid_score_x1_y1_x2_y2",
        "batchno_classid_y1_x1_y2_x2_score",
        "batchno_classid_x1_y1_x2_y2_score",
        "batchno_x1_y1_x2_y2_score_classid",
    ],
)
def test_flat_rows_lie_as_their_name_spells(tmp_path, backend, name):
    path = planted_model(
        tmp_path / "m.onnx", {name: np.float32([[ROW[k] for k in name.split("_")]])}
    )
    (result,) = Detector(path, backend, "fp32").detect([np.zeros((640, 640, 3), np.uint8)])
    assert result.boxes.tolist() == [[100, 200, 150, 300]]
    assert (result.scores.tolist(), result.class_ids.tolist()) == ([0.75], [2])


def test_flat_rows_whose_order_nothing_shows_are_asked_about(tmp_path):
    path = planted_model(tmp_path / "m.onnx", {"rows": np.zeros((0, 7), np.float32)})
    with pytest.raises(ValueError, match="nothing shows the columns' order; set `layout`"):
        Detector(path, "onnxruntime")
    Detector(path, "onnxruntime", description={"layout": "flat_rows"})


def test_a_score_above_one_is_never_given(tmp_path, backend):
    rows, white = planted.yolov8(), np.full((640, 640, 3), 255, np.uint8)
    is_best = rows == np.float32(0.9)
    for name, added in (("wild", 418), ("quantised", 0.13)):
        path = planted_model(
            tmp_path / f"{name}.onnx", {"output0": rows}, poison={"output0": is_best * added}
        )
        detector = Detector(path, backend, "fp32")
        if name == "wild":
            with pytest.raises(ValueError, match=r"a score of 418\.9"):
                detector.detect([white])
        else:
            assert detector.detect([white])[0].scores[0] == 1
