"""`precision: auto`."""

import logging
import re
from types import SimpleNamespace

import numpy as np
import pytest

from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector, Result
from yolo_trt_ros.checks.agreement import Agreement
from yolo_trt_ros.core.errors import non_finite_output
from yolo_trt_ros.engines.auto_precision import EngineFigures, choose
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

SCENE = moving_scene(0.4)


def result(*rows, masks=None):
    """Rows of left, score and class; each box is 100 pixels square."""
    left, scores, class_ids = np.array(rows, float).T
    boxes = np.column_stack([left, 0 * left, left + 100, 0 * left + 100])
    source = masks and SimpleNamespace(whole_masks=lambda _: np.array(masks, bool))
    return Result(999, 999, boxes, scores, class_ids.astype(int), [], mask_source=source)


@pytest.mark.parametrize(
    ("second", "share"),
    [
        ((210, 0.7, 1), 1),
        ((200, 0.6, 1), 0.5),  # the score moved
        ((220, 0.8, 1), 0.5),  # an IoU of 0.67
        ((200, 0.8, 2), 0.5),
        ((200, 0.2, 1), 2 / 3),  # too faint to count against the engine twice
    ],
)
def test_detections_agree_by_class_score_and_box(second, share):
    agreement = Agreement()
    agreement.add(result((0, 0.9, 0), (200, 0.8, 1)), result((0, 0.9, 0), second))
    assert agreement.share == pytest.approx(share)


def test_wrong_masks_and_failed_frames_disagree():
    rows, agreement = ((0, 0.9, 0), (200, 0.8, 1)), Agreement()
    expected = result(*rows, masks=[[1, 1, 1, 1]] * 2)
    agreement.add(expected, result(*rows, masks=[[1, 1, 1, 0], [1, 1, 0, 0]]))
    assert agreement.share == 0.5
    agreement.add(expected, non_finite_output())
    assert agreement.share == 0


@pytest.mark.parametrize(
    ("int8", "chosen"),
    [
        (EngineFigures(1, 0.93), "int8"),
        (EngineFigures(1, 0.85), "fp16"),
        (EngineFigures(3, 1), "fp16"),
    ],
)
def test_the_fastest_that_agrees_is_chosen(int8, chosen):
    best, reason = choose(
        {"fp32": EngineFigures(4, 1), "fp16": EngineFigures(2, 0.99), "int8": int8}, {}
    )
    assert (
        best == chosen and f"chose {chosen}" in reason and "fp16: 2.000 ms, 99.0% agree" in reason
    )


def test_without_an_engine_it_is_refused_or_warned_of(cli, tmp_path, scenes):
    code, _, errors = cli("convert", SAMPLE_MODEL, "--precision", "auto", "-o", tmp_path / "m.onnx")
    assert code == 2 and "yolo_trt build" in errors
    flags = ("--precision", "auto", "--backend", "onnxruntime")
    code, _, errors = cli("detect", SAMPLE_MODEL, scenes, *flags)
    assert code == 0 and "runs the model as stored" in errors


@pytest.mark.gpu
def test_it_keeps_what_it_measured_as_best_and_says_why_at_every_start(cli, scenes, caplog):
    code, output, errors = cli(
        "build", SAMPLE_MODEL, "--precision", "auto", "--calibration", scenes
    )
    assert code == 0, errors
    trials = re.findall(r"(\w+): ([\d.]+) ms, ([\d.]+)% agree", output)
    good = {name: float(ms) for name, ms, agreeing in trials if float(agreeing) >= 90}
    assert {"fp32", "fp16"} <= set(good) and "int8: " in output
    chosen = re.search(r"auto chose (\w+)", output)[1]
    assert good[chosen] == min(good.values()) and output.startswith(f"{chosen} engine")
    caplog.clear()
    caplog.set_level(logging.INFO, "yolo_trt_ros")
    detector = Detector(SAMPLE_MODEL, precision="auto", calibration=scenes)
    assert f"auto chose {chosen}" in caplog.text and "building" not in caplog.text
    assert detector._loaded.precision == chosen
    (found,) = detector.detect([SCENE.picture])
    assert_finds_scene(SCENE, found.class_ids, found.boxes, found.masks)


@pytest.mark.gpu
def test_it_needs_pictures():
    with pytest.raises(ValueError, match=r"precision auto compares .* set `calibration`"):
        Detector(SAMPLE_MODEL, precision="auto")
