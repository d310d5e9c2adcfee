"""Precision, recall, thresholds and confusion, on a model whose detections are fixed."""

import json

import cv2
import numpy as np
import pytest

from support import planted
from support.graphs import planted_model
from yolo_trt_ros.settings.config import from_parameters

# The model's rows: cx, cy, width, height, score, class. The first picture's truth follows.
FOUND = [
    (60, 100, 40, 40, 0.9, 0),
    (160, 100, 40, 40, 0.8, 0),
    (260, 100, 40, 40, 0.7, 0),
    (360, 100, 40, 40, 0.5, 0),
    (460, 100, 40, 40, 0.3, 0),
    (60, 300, 40, 40, 0.6, 1),
    (160, 300, 40, 40, 0.4, 1),
]
TRUTH = [(0, 60, 100), (0, 260, 100), (0, 560, 500), (0, 160, 300), (1, 60, 300), (2, 300, 500)]
NAMES = ["_a $1$", "b", "c"]


@pytest.fixture
def evaluate(cli, tmp_path):
    rows = np.zeros((1, 4 + planted.CLASSES, 8400), np.float32)
    for column, (*box, score, class_id) in enumerate(FOUND):
        rows[0, :4, column], rows[0, 4 + class_id, column] = box, score
    metadata = {"names": dict(enumerate(NAMES))}
    model = planted_model(tmp_path / "m.onnx", {"output0": rows}, metadata=metadata)
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((640, 640, 3), np.uint8))
    lines = (f"{kind} {x / 640} {y / 640} .0625 .0625\n" for kind, x, y in TRUTH)
    (tmp_path / "a.txt").write_text("".join(lines))
    (tmp_path / "data.yaml").write_text(f"val: a.png\nnames: {json.dumps(NAMES)}")
    files = (model, tmp_path / "data.yaml", "--json", tmp_path / "m.json")
    return lambda *flags: cli("eval", *files, "--backend", "onnxruntime", *flags)


def test_each_class_at_its_best_f1(evaluate, tmp_path):
    assert evaluate()[0] == 0
    figures = json.loads((tmp_path / "m.json").read_text())
    keys = ("objects", "precision", "recall", "f1", "threshold", "box_ap")
    a, b, c = ([figures["classes"][name][key] for key in keys] for name in NAMES)
    # Of COCO's 101 recall levels, 26 have a precision of 1 and 25 one of 2/3.
    assert a == pytest.approx([4, 2 / 3, 1 / 2, 4 / 7, 0.6, (26 + 25 * 2 / 3) / 101])
    assert b == pytest.approx([1, 1, 1, 1, 0.5, 1]) and c == [1, 0, 0, 0, None, 0]
    assert figures["confusion"] == {
        "classes": ["", *NAMES],
        "counts": [[0, 3, 0, 0], [1, 2, 1, 0], [0, 0, 1, 0], [1, 0, 0, 0]],
    }


def test_the_printed_thresholds_are_ready_for_the_parameter_file(evaluate, tmp_path, monkeypatch):
    from yolo_trt_ros.settings.parameter_file import read_parameter_file

    monkeypatch.setattr("yolo_trt_ros.offline.evaluation.evaluate.FEWEST_FOR_ADVICE", 1)
    line = evaluate()[1].splitlines()[-1]
    (file := tmp_path / "p.yaml").write_text(f"/**:\n  ros__parameters:\n    {line}\n")
    values = from_parameters(read_parameter_file(file, "/yolo"))
    assert values.class_thresholds == {NAMES[0]: "0.6", "b": "0.5"}


def test_the_plots_are_pictures_with_something_on_them(evaluate, tmp_path):
    pytest.importorskip("matplotlib")
    assert evaluate("--plots", tmp_path / "plots")[0] == 0
    for name in ("precision_recall", "f1", "confusion"):
        picture = cv2.imread(str(tmp_path / f"plots/{name}.png")).astype(int)
        assert (picture[..., 0] - picture[..., 2] > 60).sum() > 100  # the first class's blue
