"""The wheel, the shipped files, and the installer's choices."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import yaml
from packaging.requirements import Requirement

from support.checkout import copy_checkout
from tools import install_beside_system as installer
from tools.write_parameter_files import FILES
from yolo_trt_ros.models.description import read_description
from yolo_trt_ros.pipeline.spatial.topics import SpatialTopics
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import SETTINGS
from yolo_trt_ros.system.extras import how_to_install

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_wheel_runs_outside_the_checkout(tmp_path):
    copy_checkout(tmp_path / "source")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--target",
        tmp_path / "site",
        tmp_path / "source",
    ]
    # Before Python 3.10, pip obeys a setup.cfg in the working directory, and ours is for colcon.
    subprocess.run(install, check=True, capture_output=True, cwd=tmp_path)
    shutil.rmtree(tmp_path / "source")
    package = tmp_path / "site/yolo_trt_ros"
    files = (
        path for path in (ROOT / "yolo_trt_ros").rglob("*.*") if "__pycache__" not in path.parts
    )
    assert [
        path for path in files if not (package / path.relative_to(ROOT / "yolo_trt_ros")).exists()
    ] == []
    cv2.imwrite(str(tmp_path / "scene.png"), moving_scene(0).picture)
    command = [
        tmp_path / "site/bin/yolo_trt",
        "detect",
        package / "sample/shapes.onnx",
        "scene.png",
        "--backend",
        "onnxruntime",
    ]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(package.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "1 ball" in done.stdout, done.stderr


def test_the_default_file_and_the_manual_follow_the_table():
    for path, content in FILES.items():
        assert path.read_text() == content(), "run tools/write_parameter_files.py"


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_parameter_files_use_the_wildcard_and_no_empty_list(path):
    ((node, content),) = yaml.safe_load(path.read_text()).items()
    values = content["ros__parameters"]
    assert node == "/**" and [] not in values.values()
    assert set(values) <= set(SETTINGS) | set(values.get("cameras", ()))


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("config/models/*.yaml")), ids=lambda path: path.name
)
def test_the_ready_descriptions_are_valid(path):
    assert read_description(path).as_dict()


def test_rviz_shows_every_3d_topic_also_of_another_node_or_camera():
    displays = yaml.safe_load((ROOT / "config/yolo.rviz").read_text())["Visualization Manager"]
    shown = {each["Topic"]["Value"] for each in displays["Displays"] if "Topic" in each}
    group = yaml.safe_load((ROOT / "launch/detector.launch.yaml").read_text())["launch"][-1]
    assert {remap["from"] for remap in group["group"]["children"][-1]["node"]["remap"]} == shown
    assert {f"/yolo/{topic.name}" for topic in SpatialTopics.topics} - shown == {
        "/yolo/detections_3d"
    }


def test_the_advice_for_a_missing_library_names_an_extra_that_the_installer_knows():
    assert "`scripts/install-jetson coco`" in how_to_install("pycocotools.mask")
    assert "`scripts/install-jetson`" in how_to_install("pycuda.driver")
    assert "ai-edge-litert" in " ".join(installer.declared_requirements(["litert"]))
    with pytest.raises(SystemExit, match=r"no extra 'tflite'; choose from .*litert"):
        installer.declared_requirements(["tflite"])


@pytest.mark.parametrize(
    ("machine", "allowed"),
    [
        ("aarch64", ["1.18.1", "1.27.0"]),
        ("x86_64", ["1.18.1", "1.19.2", "1.23.2", "1.26.0", "1.27.0"]),
    ],
)
def test_arm_gets_no_onnx_runtime_that_aborts_with_cores_offline(machine, allowed):
    (ours,) = [
        need
        for need in map(Requirement, installer.declared_requirements([]))
        if need.name == "onnxruntime" and need.marker.evaluate({"platform_machine": machine})
    ]
    offered = ["1.17.3", "1.18.1", "1.19.2", "1.23.2", "1.26.0", "1.27.0"]
    assert list(ours.specifier.filter(offered)) == allowed


@pytest.mark.parametrize(("python", "takes_the_newest"), [("3.10", False), ("3.12", True)])
def test_jetpack_6_gets_an_onnx_that_its_onnx_runtime_can_quantise_with(python, takes_the_newest):
    board = {"platform_machine": "aarch64", "python_version": python}
    needs = [n for n in map(Requirement, installer.declared_requirements([])) if n.name == "onnx"]
    applying = [need for need in needs if not need.marker or need.marker.evaluate(board)]
    assert all("1.17.0" in need.specifier for need in applying)
    assert all("1.23.2" in need.specifier for need in applying) == takes_the_newest


def test_the_installer_names_what_a_slim_toolkit_lacks(tmp_path):
    everything = ["cuda-nvcc", "libcurand-dev", "cuda-nvrtc"]
    assert installer.missing_from_toolkit(tmp_path, is_jetson=True, has_pycuda=False) == everything
    assert installer.missing_from_toolkit(tmp_path, is_jetson=False, has_pycuda=True) == []
    for file in ("bin/nvcc", "include/curand.h", "lib64/libnvrtc.so.12"):
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).touch()
    assert installer.missing_from_toolkit(tmp_path, is_jetson=True, has_pycuda=False) == []


def test_the_installer_keeps_the_systems_numpy_opencv_and_tensorrt(tmp_path):
    wanted = installer.beside_system(
        installer.declared_requirements(["bags"]), "1.21.5", has_opencv=True
    )
    assert "numpy>=1.21.5,<1.24" in wanted and not any("opencv" in name for name in wanted)
    assert installer.beside_system([], "1.26.4", has_opencv=True) == ["numpy==1.26.4"]
    (tmp_path / "version.json").write_text('{"cuda": {"name": "CUDA SDK", "version": "12.6.11"}}')
    assert installer.gpu_requirements(
        installer.cuda_major(tmp_path), is_jetson=True, has_tensorrt=False
    ) == ["cuda-bindings==12.*", "pycuda"]
    assert installer.gpu_requirements(11, True, True) == ["cuda-python==11.8.*", "pycuda"]
    assert not any(
        "tensorrt" in name
        for name in installer.gpu_requirements(13, is_jetson=False, has_tensorrt=True)
    )


def test_the_version_is_the_same_everywhere():
    (stated,) = re.findall(r"<version>(.*)</version>", (ROOT / "package.xml").read_text())
    command = [sys.executable, "-m", "yolo_trt_ros", "--version"]
    assert subprocess.check_output(command, text=True) == f"yolo_trt {stated}\n"
    assert importlib.import_module("yolo_trt_ros").__version__ == stated
