"""Strangers' files, and trained models rearranged as other families are. None has a description."""

import json
import logging
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from support import rearranged
from support.rearranged import CASES
from support.reference import agreement, detect_photos, expected_results
from support.scenes import assert_finds_scene
from support.surgery import Surgery
from support.yolox import yolox_entries
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.versions import always_uses_tf32, import_tensorrt, is_rtx
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

STRANGERS = {
    "v5Lite-e-sim-320.onnx": "`anchors`",
    "deimv2_hgnetv2_atto_coco.onnx": "`color`",
    "FastestDet.onnx": "BGR 0..1, stretch is assumed",
    "yolo-fastestv2.onnx": "Yolo-FastestV2's are assumed",
    "nanodet_m_320.onnx": "`color`",
    "yolov8n_256_quant_pc_uf_pose_coco-st.tflite": "`color`",
}


# As in test_real_models.py. Classic TensorRT matches 99% of these too.
MOVED_BY_TF32 = {rearranged.YOLOX: 0.96, rearranged.DEIM: 0.95}


def least_matched(detector, source):
    uses_tf32 = detector.backend == "tensorrt" and always_uses_tf32(import_tensorrt())
    return MOVED_BY_TF32.get(source, 0.99) if uses_tf32 else 0.99


def strangers_results(data, name):
    return json.loads((data / f"strangers/expected/{Path(name).stem}.json").read_text())


@pytest.mark.parametrize(("name", "assumption"), STRANGERS.items())
def test_a_strangers_file_matches_its_reference(data, photos, backend, caplog, name, assumption):
    if name.endswith(".tflite"):
        pytest.importorskip("ai_edge_litert")
        backend = "litert"
    caplog.set_level(logging.INFO, "yolo_trt_ros")
    detector = Detector(data / "strangers" / name, backend, "fp32")
    outcome = agreement(detect_photos(detector, photos), strangers_results(data, name))
    assert outcome.share >= least_matched(detector, f"strangers/{name}")
    assert caplog.text.count(assumption) == 1 and "WARNING" not in caplog.text


def stretched_yolov8(session, photo):
    picture = cv2.imread(str(photo))
    blob = cv2.dnn.blobFromImage(picture, 1 / 255, (640, 640), swapRB=True)
    rows, size = session.run(None, {"images": blob})[0][0].T, np.array(picture.shape[1::-1])
    corner, scores, classes = (
        rows[:, :2] - rows[:, 2:4] / 2,
        rows[:, 4:].max(1),
        rows[:, 4:].argmax(1),
    )
    apart = np.hstack([corner + 5000 * classes[:, None], rows[:, 2:4]])
    for k in np.ravel(cv2.dnn.NMSBoxes(apart.tolist(), scores.tolist(), 0.25, 0.45)):
        low, high = (p.clip(0, 640) * size / 640 for p in (corner[k], corner[k] + rows[k, 2:4]))
        yield {
            "file_name": photo.name,
            "category_id": classes[k],
            "score": scores[k],
            "bbox": [*low, *(high - low)],
        }


@lru_cache(None)
def truth(data, photos, source, kind):
    if source == rearranged.YOLOX:
        session = onnxruntime.InferenceSession(str(data / source))
        return [
            e
            for p in photos
            for e in yolox_entries(lambda x: session.run(None, {"images": x})[0], p)
        ]
    if kind == "stretched":
        session = onnxruntime.InferenceSession(str(data / source))
        return [entry for photo in photos for entry in stretched_yolov8(session, photo)]
    found = (
        strangers_results(data, source)
        if source == rearranged.DEIM
        else expected_results(data, Path(source).stem)
    )
    found = [entry for entry in found if entry["file_name"] <= photos[-1].name]
    if kind == "best class":
        rising = sorted(found, key=lambda entry: entry["score"])
        return list({(e["file_name"], *e["bbox"]): e for e in rising}.values())
    return [entry for entry in found if kind != "people" or entry["category_id"] == 0]


def assert_finds_the_truth(data, photos, detector, case):
    photos = tuple(photos[: 20 if case.source == rearranged.POSE or case.truth == "people" else 8])
    outcome = agreement(
        detect_photos(detector, photos), truth(data, photos, case.source, case.truth)
    )
    least = least_matched(detector, case.source)
    assert outcome.counted >= 20 and outcome.share >= least
    if case.source == rearranged.SEG:
        assert outcome.mean_mask_iou >= 0.95
    for one, other in outcome.pairs if case.source == rearranged.POSE else ():
        errors = np.subtract(one["keypoints"], other["keypoints"]).reshape(-1, 3)
        assert (abs(errors) < (1, 1, 0.02)).all()


@pytest.mark.parametrize("name", CASES)
def test_a_rearranged_model_finds_what_its_source_does(
    data, photos, tmp_path, backend, caplog, name
):
    case = CASES[name]
    if backend == "tensorrt" and case.layout == "yolo_nas" and is_rtx(import_tensorrt()):
        pytest.skip("TensorRT-RTX cannot build data-dependent shapes")
    detector = Detector(case.write(data, tmp_path / "m.onnx"), backend, "fp32")
    assert_finds_the_truth(data, photos, detector, case)
    if backend == "onnxruntime":  # for an engine, a graph's own NMS is cut off
        assert detector._loaded.model.layout.name == case.layout
    assert ("WARNING" in caplog.text) == (name == "best_rows_before_nms")


@pytest.mark.parametrize(
    "name", ["pp_yoloe", "int8_input", "rf_detr", "rockchip", "deepstream_yolox"]
)
def test_the_graph_for_the_builder_finds_the_same(cli, data, photos, tmp_path, name):
    source = CASES[name].write(data, tmp_path / "m.onnx")
    assert cli("convert", source, "--precision", "fp32", "-o", tmp_path / "out.onnx")[0] == 0
    (image,) = onnxruntime.InferenceSession(str(tmp_path / "out.onnx")).get_inputs()
    assert image.type == "tensor(float)"
    assert all(t.data_type != t.INT8 for t in onnx.load(tmp_path / "out.onnx").graph.initializer)
    assert_finds_the_truth(
        data, photos, Detector(tmp_path / "out.onnx", "onnxruntime"), CASES[name]
    )


@pytest.mark.parametrize(
    ("name", "options", "warning"),
    [
        ("yolov6", {"labels": "coco"}, ""),
        ("yolov6_with_a_real_objectness", {"labels": "coco"}, ""),
        ("deepstream_yolov8", {"description": {"layout": "end_to_end"}}, "NMS is applied"),
        (
            "pose_with_normalised_boxes_and_keypoints_in_pixels",
            {"description": Path(__file__).parents[2] / "config/models/pose.yaml"},
            "",
        ),
        ("yolov9_with_its_auxiliary_branch", {"description": {"outputs": [1672]}}, ""),
    ],
)
def test_names_and_descriptions_do_not_mislead(
    data, photos, tmp_path, caplog, name, options, warning
):
    detector = Detector(CASES[name].write(data, tmp_path / "m.onnx"), "onnxruntime", **options)
    assert_finds_the_truth(data, photos, detector, CASES[name])
    assert warning in caplog.text and bool(warning) == ("WARNING" in caplog.text)


def test_an_edge_tpu_file_is_refused_by_name(tmp_path):
    (tmp_path / "m.tflite").write_bytes(b"\x1c\0\0\0TFL3" + bytes(99) + b"edgetpu-custom-op\0")
    with pytest.raises(ValueError, match="Coral Edge TPU"):
        Detector(tmp_path / "m.tflite")


@pytest.mark.parametrize(
    "name", ["whiteboard_int8.tflite", "yolox_nano_with_post.onnx", "yolov5n-0.5-face.onnx"]
)
def test_a_strangers_file_with_its_own_classes(data, backend, caplog, name):
    tolerance, expected = 0.02, strangers_results(data, name)
    if name.endswith(".tflite"):
        pytest.importorskip("ai_edge_litert")
        backend, tolerance = "litert", 0.03  # its INT8 kernels round by the processor's kind
    elif "post" in name and backend == "tensorrt" and is_rtx(import_tensorrt()):
        pytest.skip("TensorRT-RTX cannot build a graph's own NMS")
    photos = sorted({data / "coco/photos" / entry["file_name"] for entry in expected})
    found = detect_photos(Detector(data / "strangers" / name, backend, "fp32"), photos)
    assert agreement(found, expected, score_tolerance=tolerance).share == 1
    assert "WARNING" not in caplog.text


def test_a_graph_that_scores_in_its_own_way_keeps_its_nms(cli, data, tmp_path):
    name, converted = "yolox_nano_with_post.onnx", tmp_path / "m.onnx"
    assert cli("convert", data / "strangers" / name, "--precision", "fp32", "-o", converted)[0] == 0
    expected = strangers_results(data, name)
    photos = sorted({data / "coco/photos" / entry["file_name"] for entry in expected})
    assert agreement(detect_photos(Detector(converted, "onnxruntime"), photos), expected).share == 1


FACE = "strangers/yolov5n-0.5-face.onnx"
FACE_ANCHORS = [[4, 5, 8, 10, 13, 16], [23, 29, 43, 55, 73, 105], [146, 217, 231, 300, 335, 433]]


def decoded_faces(data, path):
    graph, parts = Surgery(data / FACE), []
    for stride, sizes in zip((8, 16, 32), FACE_ANCHORS):
        rows, side = graph.Reshape(f"stride_{stride}", [1, -1, 16]), 640 // stride
        cells = np.float32([(x, y) for _ in range(3) for y in range(side) for x in range(side)])
        anchors, gates = np.float32(sizes).reshape(3, 2).repeat(side**2, 0), graph.Sigmoid(rows)
        centres = graph.Add(
            graph.Mul(graph.part(gates, 0, 2), 2.0 * stride), (cells - 0.5) * stride
        )
        extents = graph.Mul(graph.Pow(graph.part(gates, 2, 4), 2.0), 4 * anchors)
        points = graph.Add(
            graph.Mul(graph.part(rows, 5, 15), np.tile(anchors, 5)), np.tile(cells * stride, 5)
        )
        parts.append(
            graph.Concat(
                centres, extents, graph.part(gates, 4, 5), points, graph.part(gates, 15), axis=2
            )
        )
    return graph.save(path, {"output": graph.Concat(*parts, axis=1)})


@pytest.mark.parametrize(
    "description",
    [{}, {"anchors": FACE_ANCHORS}, {"anchors": FACE_ANCHORS, "keypoints": [5, 2]}, None],
)
def test_keypoints_that_come_before_the_class(data, tmp_path, backend, description):
    picture = cv2.resize(cv2.imread(str(data / "coco/photos/000000085329.jpg")), (640, 640))
    decoded = decoded_faces(data, tmp_path / "m.onnx")
    blob = cv2.dnn.blobFromImage(picture, 1 / 255, swapRB=True)
    rows = onnxruntime.InferenceSession(str(decoded)).run(None, {"data": blob})[0][0]
    best = rows[(rows[:, 4] * rows[:, 15]).argmax()]
    model = decoded if description is None else data / FACE
    (result,) = Detector(model, backend, "fp32", description=description).detect([picture])
    assert result.scores[0] == pytest.approx(best[4] * best[15], abs=0.005)
    np.testing.assert_allclose(result.keypoints[0, :, :2].ravel(), best[5:15], atol=0.5)


@pytest.mark.parametrize("place", ["first", "last"])
def test_the_background_of_an_ssd_is_no_class(tmp_path, backend, place):
    graph = Surgery(SAMPLE_MODEL)
    graph.feed("input", through=lambda x: graph.Div(graph.Add(graph.Mul(x, 128.0), 127.0), 255.0))
    rows = graph.Transpose("output0", perm=[0, 2, 1])
    corners = graph.Div(graph.corners(graph.part(rows, 0, 4)), np.float32([256, 192, 256, 192]))
    scores = graph.part(rows, 4, 7)
    columns = [graph.Sub(1.0, graph.MatMul(scores, np.ones((3, 1)))), scores]
    joined = graph.Concat(*columns[:: 1 if place == "first" else -1], axis=2)
    path, scene = (
        graph.save(tmp_path / "m.onnx", {"scores": joined, "boxes": corners}),
        moving_scene(0),
    )
    (result,) = Detector(path, backend).detect([scene.picture])
    assert_finds_scene(scene, result.class_ids, result.boxes)
