"""Dim 16-bit grey, as thermal and 12-bit cameras send it."""

import cv2
import numpy as np
import pytest

from support.bags import read_results, serialised, write_bag
from support.reference import box_iou
from support.scenes import as_bbox
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.core.frame import brightened
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import from_parameters

SCENE = moving_scene(0)
GREY = cv2.cvtColor(SCENE.picture, cv2.COLOR_BGR2GRAY)
COUNTS = GREY.astype(np.uint16)
THERMAL = 7000 + 4 * COUNTS
CRATE = as_bbox(SCENE.boxes[list(SCENE.class_ids).index(1)])


@pytest.mark.parametrize(
    "counts",
    [COUNTS, COUNTS * 4, COUNTS * 16, COUNTS * 64, COUNTS * 256, THERMAL, 29000 + 9 * COUNTS],
    ids=["8 bits", "10 bits", "12 bits", "14 bits", "16 bits", "thermal", "centikelvin"],
)
def test_the_crate_is_found_in_any_range_despite_dead_and_hot_pixels(backend, counts):
    counts = counts.copy()
    counts[0, :20], counts[3, :20] = 0, 65535
    (result,) = Detector(SAMPLE_MODEL, backend).detect([Frame(counts, "mono16")])
    assert box_iou(as_bbox(result.boxes[result.labels.index("crate")]), CRATE) > 0.8


def test_a_fixed_range_is_scaled_and_clipped():
    assert (brightened(Frame(THERMAL, "mono16"), (7000, 8020)).rows == GREY).all()
    outside = Frame(np.uint16([[0, 6999, 8021, 65535]]), "mono16")
    assert brightened(outside, (7000, 8020)).rows.tolist() == [[0, 0, 255, 255]]


def test_the_noise_of_a_blank_wall_is_not_blown_up():
    wall = np.random.default_rng(0).integers(8000, 8010, (60, 80), np.uint16)
    assert np.ptp(Frame(wall, "mono16").bgr()) <= 10


def test_a_16_bit_file_and_the_flag(cli, tmp_path):
    cv2.imwrite(str(file := tmp_path / "thermal.png"), THERMAL)
    assert "crate" in cli("detect", SAMPLE_MODEL, file)[1]
    assert "nothing" in cli("detect", SAMPLE_MODEL, file, "--mono16-range", "9000,9999")[1]


def test_each_camera_has_its_own_range(cli, tmp_path):
    bag = write_bag(tmp_path / "in", [serialised(THERMAL, encoding="mono16")], topics=["/a", "/b"])
    (tmp_path / "p.yaml").write_text(
        "/**: {ros__parameters: {cameras: [a, b], mono16_range: [9000, 9999], a: {topic: /a},"
        " b: {topic: /b, mono16_range: [7000, 8020]}}}"
    )
    output = tmp_path / "out"
    cli("replay", SAMPLE_MODEL, bag, "-o", output, "--params-file", tmp_path / "p.yaml")
    a, b = (read_results(output, f"/yolo/{name}/detections")[0].detections for name in "ab")
    assert not a and "crate" in [each.results[0].hypothesis.class_id for each in b]


@pytest.mark.parametrize("given", ["4095", "9,3", [0, 70000], "dark,light", "0,1,2", "nan,1"])
def test_a_bad_range_is_refused(given):
    with pytest.raises(ValueError, match="such as 0,4095"):
        Detector(SAMPLE_MODEL, mono16_range=given)


def test_cameras_share_the_nodes_range_unless_they_have_their_own():
    given = {"cameras": ["a", "b"], "mono16_range": [1, 9], "b.mono16_range": [2, 8]}
    values = from_parameters(given)
    assert [values.of_camera(name).mono16_range for name in "ab"] == [[1, 9], [2, 8]]


@pytest.mark.parametrize(
    ("share", "value"), [(0.002, 30000), (0.002, 16000), (0.03, 65535), (0.01, 0)]
)
@pytest.mark.parametrize("is_one_spot", [False, True])
def test_a_few_pixels_far_out_of_the_range_hide_no_object(share, value, is_one_spot):
    scene = moving_scene(0)
    counts = 7000 + 4 * cv2.cvtColor(scene.picture, cv2.COLOR_BGR2GRAY).astype(np.uint16)
    plain, count = Frame(counts.copy(), "mono16").bgr(), round(share * counts.size)
    places = (
        np.arange(count) if is_one_spot else np.random.default_rng(0).choice(counts.size, count)
    )
    counts.flat[places] = value
    assert np.percentile(cv2.absdiff(Frame(counts, "mono16").bgr(), plain), 95) <= 6
