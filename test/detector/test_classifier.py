"""A second model on each detection's crop."""

import json

import cv2
import numpy as np
import pytest

from support.bags import read_results, write_bag
from support.classifiers import COLOUR_NAMES, COLOUR_WEIGHTS, colour_classifier, resnet18
from yolo_trt_ros import Detector
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import Shape, moving_scene, render

SCENE = moving_scene(0.7, 1920, 1080)
COLOUR_OF = {"ball": "red", "crate": "yellow", "cone": "blue"}


def probabilities(picture, box, like_ultralytics):
    (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    rgb = cv2.resize(picture[top:bottom, left:right], (32, 32))[:16].mean((0, 1))[::-1] / 255
    if not like_ultralytics:
        rgb = (rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    weights = np.exp(COLOUR_WEIGHTS @ rgb)
    return weights / weights.sum()


@pytest.mark.parametrize(("like_ultralytics", "batch"), [(True, 1), (True, 2), (False, "batch")])
def test_each_crop_is_fed_as_its_exporter_would(tmp_path, backend, like_ultralytics, batch):
    path = colour_classifier(tmp_path / "c.onnx", like_ultralytics, batch)
    labels = None if like_ultralytics else COLOUR_NAMES
    detector = Detector(SAMPLE_MODEL, backend, classifier=path, classifier_labels=labels)
    *_, empty, result = detector.detect([SCENE.picture] * 3 + [0 * SCENE.picture, SCENE.picture])
    assert dict(zip(result.labels, result.refined_labels)) == COLOUR_OF
    expected = [probabilities(SCENE.picture, box, like_ultralytics).max() for box in result.boxes]
    np.testing.assert_allclose(result.refined_scores, expected, atol=2e-3)
    assert empty.refined_labels == []


def test_the_crops_of_a_turned_region_are_upright(tmp_path, backend):
    path = colour_classifier(tmp_path / "c.onnx", True)
    (upright,) = Detector(SAMPLE_MODEL, backend, classifier=path).detect([SCENE.picture])
    frame = np.pad(SCENE.picture[::-1, ::-1], ((50, 0), (30, 0), (0, 0)))
    turned = Detector(SAMPLE_MODEL, backend, classifier=path, rotate=180, roi=(30, 50, 1920, 1080))
    np.testing.assert_allclose(
        turned.detect([frame])[0].refined_scores, upright.refined_scores, atol=1e-4
    )


def test_more_crops_than_a_batch_holds_from_tiles(tmp_path, backend):
    colours = ((40, 40, 230), (40, 200, 240), (230, 150, 40))
    shapes = [
        Shape(1, (70 + 130 * (k % 7), 70 + 130 * (k // 7)), 25, colours[k % 3]) for k in range(33)
    ]
    path = colour_classifier(tmp_path / "c.onnx", True)
    detector = Detector(SAMPLE_MODEL, backend, score_threshold=0.4, classifier=path, tiles="auto")
    (result,) = detector.detect([render(shapes, 940, 680).picture])
    places = (result.boxes[:, :2] // 130).astype(int) @ (1, 7)
    assert sorted(places) == list(range(33))
    assert result.refined_ids.tolist() == (places % 3).tolist()


def test_only_the_chosen_classes_get_a_further_hypothesis(cli, tmp_path):
    flags = ["--classifier", colour_classifier(tmp_path / "c.onnx", True)]
    flags += ["--classifier-classes", "ball,cone"]
    bag = write_bag(tmp_path / "in", [moving_scene(k / 10, 320, 240).picture for k in range(3)])
    assert cli("replay", SAMPLE_MODEL, bag, "-o", tmp_path / "out", "--tracking", *flags)[0] == 0
    for array in read_results(tmp_path / "out"):
        found = sorted([r.hypothesis.class_id for r in d.results] for d in array.detections)
        assert found == [["ball", "red"], ["cone", "blue"], ["crate"]]
        assert all(0.3 < r.hypothesis.score <= 1 for d in array.detections for r in d.results)
        assert all(d.bbox.size_x > 40 and d.id for d in array.detections)
    assert cli("detect", SAMPLE_MODEL, bag, "--json", tmp_path / "found.json", *flags)[0] == 0
    entries = json.loads((tmp_path / "found.json").read_text())
    assert {e["label"]: e.get("refined_label") for e in entries} == {**COLOUR_OF, "crate": None}


def test_a_description_changes_how_it_is_fed(tmp_path):
    colour_classifier(tmp_path / "c.onnx", True)
    (tmp_path / "c.yaml").write_text("model: c.onnx\ncolor: bgr\n")
    (result,) = Detector(SAMPLE_MODEL, classifier=tmp_path / "c.yaml").detect([SCENE.picture])
    assert result.refined_labels[result.labels.index("ball")] == "blue"


def test_mistakes_are_named(tmp_path, caplog):
    path = colour_classifier(tmp_path / "c.onnx", True)
    (tmp_path / "c.yaml").write_text("model: c.onnx\nlayout: yolov8\n")
    for model, options, message in (
        (path, {}, "give it as `classifier`"),
        (SAMPLE_MODEL, {"classifier": SAMPLE_MODEL}, "as `model`"),
        (SAMPLE_MODEL, {"classifier": tmp_path / "c.yaml"}, "`layout` does not apply"),
        (SAMPLE_MODEL, {"classifier": path, "classifier_labels": ["a"]}, "3 classes and 1 names"),
        (SAMPLE_MODEL, {"classifier": path, "classifier_classes": ["red"]}, "detector's classes"),
    ):
        with pytest.raises(ValueError, match=message):
            Detector(model, "onnxruntime", **options)
    Detector(SAMPLE_MODEL, "onnxruntime", classifier_classes=["ball"])
    assert "`classifier_classes` has no effect" in caplog.text


# ImageNet's classes that are kinds of COCO's.
KINDS = {
    "cat": range(281, 286),
    "elephant": (101, 385, 386),
    "zebra": (340,),
    "bear": range(294, 298),
    "bus": (654, 779, 874),
}


def test_a_trained_classifier_knows_what_the_detector_found(data, photos, tmp_path, backend):
    options = {
        "classifier": resnet18(tmp_path / "resnet18.onnx"),
        "classifier_classes": list(KINDS),
    }
    detector = Detector(data / "models/yolo11n.onnx", backend, score_threshold=0.7, **options)
    verdicts = [
        refined in KINDS[label]
        for result in detector.detect(cv2.imread(str(photo)) for photo in photos)
        for label, refined in zip(result.labels, result.refined_ids)
        if label in KINDS
    ]
    assert len(verdicts) >= 8 and np.mean(verdicts) >= 0.6
