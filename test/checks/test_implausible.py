"""Output that cannot be right is withheld, and no sound one is."""

import cv2
import numpy as np
import pytest

from support.bags import write_bag
from yolo_trt_ros.checks.implausible import Watch
from yolo_trt_ros.core.result import Result

BROKEN = "models/yolov5n-seg-int8.tflite"  # its quantisation has left its boxes no size


def result_of(boxes, score=0.9, truncated=False):
    boxes = np.float32(boxes)
    rows = np.full(len(boxes), score), np.zeros(len(boxes), int), ["a"] * len(boxes)
    return Result(640, 480, boxes, *rows, truncated=truncated)


CROWD = [(x, y, x + 30, y + 30) for x in range(0, 600, 30) for y in range(0, 450, 30)]


@pytest.mark.parametrize(
    ("result", "symptom"),
    [
        (result_of([(5, 5, 5, 9)] * 3), "no area"),
        (result_of([(5, 5, 90, 90)] * 4), "several times"),
        (result_of(np.add(CROWD[:20], (0, 0, 0, 40)), 1.0), "saturated"),
        (result_of(CROWD[:20], 1.0), ""),
        (result_of(np.add(CROWD, (0, 0, 90, 90)), truncated=True), "everywhere"),
        (result_of(CROWD, 0.99, truncated=True), ""),
        (result_of([(639.5, 5, 640, 90)]), ""),
        (result_of([(0, 0, 0, 0)] * 30, 0.002), ""),
    ],
)
def test_a_symptom_withholds_the_first_frame_that_has_it(result, symptom):
    outcome = Watch().judged(result, 0.45)
    assert symptom in str(outcome) if symptom else outcome is result


def test_an_empty_frame_among_implausible_ones_is_not_all_clear():
    watch, empty = Watch(), result_of(np.zeros((0, 4)))
    for _ in range(8):
        watch.judged(result_of([(5, 5, 5, 9)] * 3), 0.45)
    assert [watch.judged(empty, 0.45) is empty for _ in range(6)] == [False] * 4 + [True] * 2


def test_the_commands_refuse_a_model_that_gives_such_output(cli, data, photos, tmp_path):
    pytest.importorskip("ai_edge_litert")
    code, output, errors = cli("detect", data / BROKEN, *photos[:3])
    assert code == 2 and not output and "no area" in errors
    bag = write_bag(tmp_path / "in", [cv2.imread(str(photo)) for photo in photos[:8]])
    code, _, errors = cli("replay", data / BROKEN, bag, "-o", tmp_path / "out")
    assert code == 2 and "no area" in errors.splitlines()[-1] and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["models/yolov5n.onnx", "strangers/FastestDet.onnx"])
def test_no_false_alarm_on_real_pictures(cli, data, name):
    code, _, errors = cli(
        "detect", data / name, data / "kitti/image_2", data / "calibration-photos"
    )
    assert code == 0 and "warning" not in errors
