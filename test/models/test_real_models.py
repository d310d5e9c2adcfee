"""Trained models against what their own frameworks find."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from support.graphs import without_metadata
from support.planted import V5_ANCHORS
from support.reference import (
    agreement,
    assert_kernels_agree_with_cpu_stages,
    detect_photos,
    expected_results,
)
from support.yolox import yolox_entries
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.versions import always_uses_tf32, import_tensorrt
from yolo_trt_ros.core.compat import zip_equal

MODELS = [
    "yolov5n.onnx",
    "yolov5n-seg.onnx",
    "yolov8n-seg.onnx",
    "yolo11n.onnx",
    "yolo26n.onnx",
    "yolo11n-pose.onnx",
    "yolo-fastest-1.1.cfg",
]
RUNS = [
    ("onnxruntime", "fp32"),
    *(pytest.param("tensorrt", p, marks=pytest.mark.gpu) for p in ("fp32", "fp16")),
]
# TensorRT-RTX multiplies FP32 as TF32 whatever it is told, which is no finer than FP16. In these
# models that takes a few detections past the tolerances, as FP16 does.
MOVED_BY_TF32 = {"yolox_nano.onnx": 0.97, "yolo26n.onnx": 0.98}


def least_matched(model, backend, precision):
    if precision == "fp16":
        return 0.97
    uses_tf32 = backend == "tensorrt" and always_uses_tf32(import_tensorrt())
    return MOVED_BY_TF32.get(model, 0.99) if uses_tf32 else 0.99


def detected(cli, tmp_path, *arguments):
    code, _, errors = cli("detect", *arguments, "--json", tmp_path / "found.json")
    assert code == 0, errors
    return json.loads((tmp_path / "found.json").read_text())


@pytest.mark.parametrize(("backend", "precision"), RUNS)
@pytest.mark.parametrize("model", MODELS)
def test_detect_matches_the_framework(
    cli, data, tmp_path, record_property, model, backend, precision
):
    found = detected(
        cli,
        tmp_path,
        data / "models" / model,
        data / "coco/photos",
        "--backend",
        backend,
        "--precision",
        precision,
    )
    outcome = agreement(found, expected_results(data, Path(model).stem))
    record_property("matched", outcome.share)
    assert outcome.share >= least_matched(model, backend, precision)
    if "seg" in model:
        record_property("mask_iou", outcome.mean_mask_iou)
        assert outcome.mean_mask_iou >= 0.95
    if "pose" in model:
        errors = np.array([np.subtract(a["keypoints"], b["keypoints"]) for a, b in outcome.pairs])
        assert (abs(errors.reshape(-1, 3)).mean(0) < (0.3, 0.3, 0.01)).all()


@pytest.mark.parametrize(("backend", "precision"), RUNS)
def test_yolox_matches_its_published_arithmetic(data, photos, record_property, backend, precision):
    path = data / "models/yolox_nano.onnx"
    session = onnxruntime.InferenceSession(str(path))
    expected = [
        e for p in photos for e in yolox_entries(lambda x: session.run(None, {"images": x})[0], p)
    ]
    share = agreement(detect_photos(Detector(path, backend, precision), photos), expected).share
    record_property("matched", share)
    assert share >= least_matched(path.name, backend, precision)


@pytest.mark.parametrize(("backend", "precision"), RUNS)
def test_the_raw_heads_of_yolov5_match_the_framework(
    data, photos, tmp_path, record_property, backend, precision
):
    model = onnx.load(data / "models/yolov5n.onnx")
    del model.graph.output[0]
    onnx.save(model, tmp_path / "raw.onnx")
    detector = Detector(
        tmp_path / "raw.onnx", backend, precision, description={"anchors": V5_ANCHORS}
    )
    share = agreement(detect_photos(detector, photos), expected_results(data, "yolov5n")).share
    record_property("matched", share)
    assert share >= least_matched("yolov5n.onnx", backend, precision)


@pytest.mark.parametrize(
    ("model", "evidence"),
    [("yolo26n", "end_to_end"), ("yolov8n-seg", "segment"), ("yolov5n", "yolov5 (detect, 80")],
)
def test_the_layout_is_found_without_metadata(cli, data, tmp_path, model, evidence):
    code, output, _ = cli(
        "inspect", without_metadata(data / f"models/{model}.onnx", tmp_path / "bare.onnx")
    )
    assert code == 0
    assert evidence in output


def test_masks_at_the_edge_of_a_wide_image_are_neither_shifted_nor_cut(data, photos, backend):
    path = data / "models/yolov8n-seg.onnx"
    session, detector = onnxruntime.InferenceSession(str(path)), Detector(path, backend, "fp32")
    ious, edge_pixels = [], np.zeros(2)
    for photo in photos[:12]:
        picture = cv2.resize(cv2.imread(str(photo))[100:-100], (1242, 375))
        canvas = cv2.copyMakeBorder(
            cv2.resize(picture, (640, 193)), 223, 224, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3
        )
        rows, prototypes = session.run(
            None, {"images": cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)}
        )
        (result,) = detector.detect([picture])
        for box, score, class_id, mask in zip_equal(
            result.boxes, result.scores, result.class_ids, result.masks
        ):
            centre = np.array(
                [(box[0] + box[2]) / 2 * 640 / 1242, (box[1] + box[3]) / 2 * 193 / 375 + 223]
            )
            row = (
                abs(rows[0, 4 + class_id] - score) * 500 + abs(rows[0, :2].T - centre).sum(1)
            ).argmin()
            logits = cv2.resize(np.tensordot(rows[0, 84:, row], prototypes[0], 1), (640, 640))[
                223:416
            ]
            left, top, right, bottom = np.ceil(box).astype(int)
            expected = np.zeros_like(mask)
            expected[top:bottom, left:right] = (
                cv2.resize(logits, (1242, 375))[top:bottom, left:right] > 0
            )
            ious.append((mask & expected).sum() / max((mask | expected).sum(), 1))
            edge_pixels += [m[[0, -1]].sum() + m[:, [0, -1]].sum() for m in (mask, expected)]
    assert np.mean(ious) > 0.97
    assert edge_pixels[0] >= 0.95 * edge_pixels[1] > 200


EXPORTS = Path(os.environ.get("YOLO_TRT_TEST_EXPORTS", "/nonexistent"))


@pytest.mark.skipif(
    not EXPORTS.exists(),
    reason="YOLO_TRT_TEST_EXPORTS does not name what tools/export_references.py wrote",
)
@pytest.mark.parametrize(("backend", "precision"), RUNS)
@pytest.mark.parametrize("name", sorted(path.stem for path in EXPORTS.glob("*.onnx")) or ["none"])
def test_further_exports_match_ultralytics(
    cli, photos, tmp_path, record_property, name, backend, precision
):
    expected = json.loads((EXPORTS / f"{name}.json").read_text())
    pictures = [photo for photo in photos if photo.name in expected["pictures"]]
    if name.startswith("seeded") and backend == "tensorrt":
        squares = [cv2.resize(cv2.imread(str(picture)), (320, 320)) for picture in pictures]
        assert_kernels_agree_with_cpu_stages(
            Detector(EXPORTS / f"{name}.onnx", backend, precision), squares
        )
        return
    found = detected(
        cli,
        tmp_path,
        EXPORTS / f"{name}.onnx",
        *pictures,
        "--backend",
        backend,
        "--precision",
        precision,
    )
    outcome = agreement(found, expected["results"])
    record_property("matched", outcome.share)
    assert outcome.counted > 20
    assert outcome.share >= least_matched(name, backend, precision)
    if "segmentation" in expected["results"][0]:
        assert outcome.mean_mask_iou >= 0.95
    if "oriented_box" in expected["results"][0]:
        errors = [abs(np.subtract(a["oriented_box"], b["oriented_box"])) for a, b in outcome.pairs]
        assert (np.median(errors, 0) < (0.5, 0.5, 1, 1, 0.02)).all()


@pytest.mark.parametrize("other", sorted(EXPORTS.glob("*x*/*.onnx")), ids=str)
def test_a_resized_export_computes_what_ultralytics_exports_at_that_size(
    cli, photos, tmp_path, other
):
    size, outputs = other.parent.name, []
    for model in (EXPORTS / other.name, other):
        flags = ("--input-size", size, "--precision", "fp32", "-o", tmp_path / "m.onnx")
        assert cli("convert", model, *flags)[0] == 0
        session = onnxruntime.InferenceSession(str(tmp_path / "m.onnx"))
        picture = cv2.imread(str(photos[0]), int("one-channel" not in other.name))
        blob = cv2.dnn.blobFromImage(picture, 1 / 255, tuple(map(int, size.split("x"))))
        outputs.append(session.run(None, {"images": blob}))
    for found, expected in zip(*outputs):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
