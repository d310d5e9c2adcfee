"""package:// wherever a file is named."""

import shutil

import cv2
import numpy as np
import pytest

from support.bags import read_results, write_bag
from yolo_trt_ros import Detector
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.system.files import user_path

PICTURE, ROBOT = moving_scene(0).picture, "package://robot"


@pytest.fixture
def share(tmp_path, monkeypatch):
    """An overlay's package, which hides that of the underlay."""
    for prefix in (tmp_path / "overlay", tmp_path / "underlay"):
        (index := prefix / "share/ament_index/resource_index/packages").mkdir(parents=True)
        (index / "robot").touch()
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path}/overlay:{tmp_path}/underlay")
    (share := tmp_path / "overlay/share/robot").mkdir()
    shutil.copy(SAMPLE_MODEL, share / "m.onnx")
    (share / "names.txt").write_text("x\ny\nz")
    (share / "m.yaml").write_text(f"model: {ROBOT}/m.onnx\nnames: {ROBOT}/names.txt")
    cv2.imwrite(str(share / "scene.png"), PICTURE)
    cv2.imwrite(
        str(share / "top.png"), np.where(np.indices((480, 640))[0] < 160, 255, 0).astype("u1")
    )
    return share


def test_it_is_the_folder_that_ament_names(share):
    ament = pytest.importorskip("ament_index_python")
    assert str(user_path(f"{ROBOT}/a/b")) == ament.get_package_share_directory("robot") + "/a/b"


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("m.yaml", {}),
        ("m.onnx", {"labels": f"{ROBOT}/names.txt"}),
        ("m.onnx", {"description": f"{ROBOT}/m.yaml"}),
    ],
)
def test_in_python_and_in_a_description(share, model, options):
    options = {"backend": "onnxruntime", "ignore_mask": f"{ROBOT}/top.png", **options}
    assert sorted(Detector(f"{ROBOT}/{model}", **options).detect([PICTURE])[0].labels) == ["y", "z"]


@pytest.mark.slow
def test_on_the_command_line_and_in_a_parameter_file(cli, share, tmp_path):
    assert "1 x" in cli("detect", f"{ROBOT}/m.yaml", f"{ROBOT}/scene.png")[1]
    flags = (
        "--precision",
        "int8",
        "--calibration",
        f"{ROBOT}/scene.png",
        "-o",
        tmp_path / "q.onnx",
    )
    assert cli("convert", f"{ROBOT}/m.onnx", *flags)[0] == 0
    assert "is an input" in cli("convert", f"{ROBOT}/m.yaml", "-o", share / "m.onnx")[2]
    (share / "p.yaml").write_text(f"/**: {{ros__parameters: {{model: '{ROBOT}/m.yaml'}}}}")
    bags = [write_bag(share / name, [PICTURE]) and f"{ROBOT}/{name}" for name in "ab"]
    assert cli("replay", *bags, "--params-file", f"{ROBOT}/p.yaml", "-o", tmp_path / "o")[0] == 0
    assert len(read_results(tmp_path / "o/b")[0].detections) == 3


def test_an_unknown_package_is_named_with_the_nearest(cli, share):
    for files in (("package://robo/m.onnx", ROBOT), (SAMPLE_MODEL, "package://robo/scene.png")):
        code, _, errors = cli("detect", *files)
        assert code == 2 and "no package 'robo'" in errors and "'robot'" in errors
