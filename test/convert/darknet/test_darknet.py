"""Darknet cfgs against OpenCV DNN, with seeded weights; and what can be wrong with them."""

import re
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest

from support.darknet import opencv_rows, resized_cfg, seeded_weights
from support.reference import assert_kernels_agree_with_cpu_stages
from yolo_trt_ros import Detector
from yolo_trt_ros.sample.scene import moving_scene

CFGS = [
    "yolov3",
    "yolov3-spp",
    "yolov3-tiny",
    "yolov4",
    "yolov4-tiny",
    "yolov4-tiny-3l",
    "yolov4-csp",
    "yolov4x-mish",
    "yolov4-p5",
    "yolov7-tiny",
]
RUNS = [
    ("onnxruntime", "fp32"),
    *(pytest.param("tensorrt", p, marks=pytest.mark.gpu) for p in ("fp32", "fp16")),
]


def convolution(filters, size=3, stride=1, activation="leaky"):
    normalise = "batch_normalize=1\n" * (activation in ("leaky", "mish"))
    return f"[convolutional]\n{normalise}filters={filters}\nsize={size}\nstride={stride}\npad=1\nactivation={activation}\n"


def head(mask, activation="linear", extra=""):
    anchors = "8,9, 14,20, 25,18, 30,40, 55,45, 60,80, 90,70, 100,110"
    return (
        convolution(14, 1, 1, activation)
        + f"[yolo]\nmask={mask}\nanchors={anchors}\nclasses=2\nnum=8\n{extra}\n"
    )


NET = "[net]\nwidth=192\nheight=128\nchannels=3\n"
STEM = convolution(8, 3, 2) + convolution(16, 3, 2, "mish")
FOUR_HEADS = (
    NET
    + STEM
    + "[route]\nlayers=-3\n".join(
        convolution(16, 3, 2) + head(f"{2 * k},{2 * k + 1}", extra="scale_x_y=1.1")
        for k in range(4)
    )
)


def write_model(folder, text, weights=None):
    cfg = folder / "model.cfg"
    cfg.write_text(text)
    cfg.with_suffix(".weights").write_bytes(seeded_weights(text) if weights is None else weights)
    return cfg


def assert_agrees_with_opencv(cfg, size, backend="onnxruntime", precision="fp32"):
    """Without NMS, every well-scored row of either side must be in the other."""
    picture = moving_scene(0, *size).picture
    boxes, scores, classes = opencv_rows(cfg, cfg.with_suffix(".weights"), picture)
    boxes = boxes.clip(0, size * 2)
    # OpenCV zeroes scores below 0.2.
    threshold = max(0.22, float(np.sort(scores)[-400:][0]))
    with Detector(cfg, backend, precision, threshold, 1.0, max_detections=3000) as detector:
        (result,) = detector.detect([picture])
        is_deep = cfg.read_text().count("[convolutional]") > 60
        if backend == "tensorrt" and (precision == "fp16" or is_deep):
            assert_kernels_agree_with_cpu_stages(detector, [picture])
            return
    slack = 0.003
    near = abs(result.boxes[:, None] - boxes[None]).max(-1) <= 0.3
    near &= abs(result.scores[:, None] - scores[None]) <= slack
    assert len(result) >= 20
    assert near.any(1).all() and near.any(0)[scores > threshold + slack].all()
    assert (near & (result.class_ids[:, None] == classes[None])).any(1).mean() >= 0.97


@pytest.mark.parametrize(("backend", "precision"), RUNS)
@pytest.mark.parametrize("name", CFGS)
def test_each_cfg_gives_opencvs_boxes(data, tmp_path, name, backend, precision):
    text = resized_cfg((data / f"darknet/{name}.cfg").read_text(), 192, 128)
    cfg = write_model(tmp_path, text)
    assert_agrees_with_opencv(cfg, (192, 128), backend, precision)
    cfg.with_suffix(".weights").unlink()


@pytest.mark.parametrize(("backend", "precision"), RUNS)
def test_a_cfg_with_four_heads_gives_opencvs_boxes(tmp_path, backend, precision):
    assert_agrees_with_opencv(write_model(tmp_path, FOUR_HEADS), (192, 128), backend, precision)


REGION = (
    convolution(16, 1, 1, "linear")
    + "[region]\nanchors=1.1,1.2, 3.4,4.4\nbias_match=1\nclasses=3\ncoords=4\nnum=2\nsoftmax=1\n"
)
SQUEEZE = "[avgpool]\n" + convolution(16, 1, 1, "logistic") + "[scale_channels]\nfrom=-3\n"
ATTEND = convolution(16, 1, 1, "logistic") + "[sam]\nfrom=-2\n"


@pytest.mark.parametrize(("backend", "precision"), RUNS)
@pytest.mark.parametrize(
    "layers",
    ["[reorg]\nstride=2\n" + head("0,1"), SQUEEZE + head("0,1"), ATTEND + head("0,1")],
    ids=["reorg", "avgpool", "sam"],
)
def test_rarer_layers_give_opencvs_boxes(tmp_path, layers, backend, precision):
    cfg = write_model(tmp_path, NET + STEM + layers)
    assert_agrees_with_opencv(cfg, (192, 128), backend, precision)


def test_a_region_layer_gives_opencvs_boxes(tmp_path, backend):
    cfg, picture = write_model(tmp_path, NET + STEM + REGION), moving_scene(0, 192, 128).picture
    boxes, scores, classes = opencv_rows(cfg, cfg.with_suffix(".weights"), picture)
    (result,) = Detector(cfg, backend, "fp32", 0.3, 1.0, max_detections=3000).detect([picture])
    # For this layer OpenCV does an NMS of its own, which zeroes a class's score in some rows.
    rows = abs(result.boxes[:, None] - boxes.clip(0, (192, 128) * 2)).max(-1).argmin(1)
    np.testing.assert_allclose(result.boxes, boxes[rows].clip(0, (192, 128) * 2), atol=0.3)
    kept = (classes[rows] == result.class_ids) & (scores[rows] > 0)
    assert kept.sum() > 5
    np.testing.assert_allclose(result.scores[kept], scores[rows][kept], atol=0.003)


def test_letter_box_centres_and_pads_with_grey(tmp_path, backend):
    cfg = write_model(tmp_path, FOUR_HEADS.replace("channels=3", "channels=3\nletter_box=1"))
    picture = moving_scene(0, 128, 128).picture
    padded = cv2.copyMakeBorder(
        picture.astype(np.float32), 0, 0, 32, 32, cv2.BORDER_CONSTANT, value=(127.5,) * 3
    )
    boxes, scores, _ = opencv_rows(cfg, cfg.with_suffix(".weights"), padded)
    (result,) = Detector(cfg, backend, "fp32").detect([picture])
    assert result.scores[0] == pytest.approx(scores.max(), abs=2e-3)
    np.testing.assert_allclose(
        result.boxes[0], (boxes[scores.argmax()] - (32, 0, 32, 0)).clip(0, 128), atol=0.2
    )


def test_route_lhalf_takes_the_first_half_of_the_channels(tmp_path, cli):
    grouped = NET + STEM + "[route]\nlayers=-1\ngroups=2\ngroup_id=0\n" + head("0,1")
    cfg = write_model(tmp_path, grouped)
    picture = moving_scene(0, 192, 128).picture
    _, scores, _ = opencv_rows(cfg, cfg.with_suffix(".weights"), picture)
    cfg.write_text(
        grouped.replace("[route]", "[route_lhalf]").replace("groups=2\ngroup_id=0\n", "")
    )
    assert Detector(cfg, "onnxruntime").detect([picture])[0].scores[0] == pytest.approx(
        scores.max(), abs=1e-4
    )


@pytest.mark.parametrize(("activation", "new_coords"), [("linear", 1), ("logistic", 0)])
def test_the_sigmoid_is_applied_exactly_once(tmp_path, activation, new_coords):
    cfg = write_model(tmp_path, NET + STEM + head("0,1", activation, f"new_coords={new_coords}"))
    with pytest.raises(ValueError, match=rf"line \d+.*activation={activation}.*`new_coords: true`"):
        Detector(cfg, "onnxruntime")
    picture = moving_scene(0, 192, 128).picture
    for decided in (True, False):
        clean = tmp_path / "clean.cfg"
        clean.write_text(
            NET
            + STEM
            + head("0,1", "logistic" if decided else "linear", f"new_coords={int(decided)}")
        )
        boxes, scores, _ = opencv_rows(clean, cfg.with_suffix(".weights"), picture)
        (result,) = Detector(cfg, "onnxruntime", description={"new_coords": decided}).detect(
            [picture]
        )
        assert result.scores[0] == pytest.approx(scores.max(), abs=1e-4)
        np.testing.assert_allclose(
            result.boxes[0], boxes[scores.argmax()].clip(0, (192, 128) * 2), atol=0.01
        )


@pytest.mark.parametrize("change", [-40, 40])
def test_wrong_weights_give_both_counts(tmp_path, change):
    weights = seeded_weights(FOUR_HEADS)
    needed = (len(weights) - 20) // 4
    cfg = write_model(tmp_path, FOUR_HEADS, (weights + bytes(40))[: len(weights) + change])
    with pytest.raises(
        ValueError, match=f"holds {needed + change // 4} weights but the cfg needs {needed}"
    ):
        Detector(cfg, "onnxruntime")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[route]", "[lstm]", r"line 40: \[lstm\] is not supported"),
        ("activation=mish", "activation=selu", "line 18.*selu"),
        ("classes=2", "classes=3", "needs filters=16, not 14"),
        ("layers=-3", "layers=-30", "line 41.*points outside"),
        ("stride=2", "stride=two", "line 9.*must be numbers"),
        ("[net]", "[metadata]", r"does not start with \[net\]"),
    ],
)
def test_a_bad_cfg_is_named_with_its_line(tmp_path, old, new, message):
    cfg = write_model(tmp_path, FOUR_HEADS)
    text = FOUR_HEADS.replace(old, new, 1)
    cfg.write_text(text)
    line = text[: text.index(new)].count("\n") + 1
    with pytest.raises(ValueError, match=re.sub(r"line \d+", f"line {line}", message)):
        Detector(cfg, "onnxruntime")


def test_a_cfg_saved_on_windows_with_names_beside_it(tmp_path):
    cfg = write_model(tmp_path, FOUR_HEADS)
    picture = moving_scene(0).picture
    (clean,) = Detector(cfg, "onnxruntime").detect([picture])
    cfg.write_bytes(
        FOUR_HEADS.replace("=", " = ").replace("\n", "  # note\r\n").encode("utf-8-sig")
    )
    cfg.with_suffix(".names").write_text("cat\ndog\n")
    (result,) = Detector(cfg, "onnxruntime").detect([picture])
    np.testing.assert_array_equal(result.boxes, clean.boxes)
    assert set(result.labels) <= {"cat", "dog"}


def test_a_converted_file_carries_its_anchors(tmp_path, cli):
    cfg = write_model(tmp_path, FOUR_HEADS)
    assert cli("convert", cfg, "--precision", "fp32", "-o", tmp_path / "out.onnx")[0] == 0
    assert (
        onnxruntime.InferenceSession(str(tmp_path / "out.onnx")).get_inputs()[0].name == "000_net"
    )
    first, second = (
        Detector(m, "onnxruntime").detect([moving_scene(0).picture])[0]
        for m in (cfg, Path(tmp_path, "out.onnx"))
    )
    np.testing.assert_array_equal(first.boxes, second.boxes)
