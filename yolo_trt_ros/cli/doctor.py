"""yolo_trt doctor. It imports nothing at the top that might be the broken part."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import logging
import os
import platform
import re
import sys
from functools import partial
from typing import Callable, Tuple

from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, version_text
from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.gpu.context import TEGRA_RELEASE, has_nvidia_gpu
from yolo_trt_ros.system.child import trouble_with
from yolo_trt_ros.system.extras import how_to_install, require

FIRST_L4T_OF_JETPACK_5_1 = (35, 2)
ORIN = (8, 7)
Check = Tuple[str, str, bool, Callable[[], str]]  # name, what for, whether essential, the probe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit code is 2 if something essential on this machine is missing."


def jetpack(release_text: str) -> str:
    found = re.search(r"R(\d+).*?REVISION: ((\d+)[\d.]*)", release_text)
    if found and (int(found[1]), int(found[3])) < FIRST_L4T_OF_JETPACK_5_1:
        raise InputError(
            f"Jetson Linux {found[1]}.{found[2]} is older than JetPack 5.1; flash 5.1 (Xavier) or "
            "later (Orin, Thor)"
        )
    return f"Jetson Linux {found[1]}.{found[2]}" if found else "an unknown Jetson Linux"


def _library(module: str, check: str = "") -> str:
    """One that imports may still be too old, or built for another numpy; see feature_checks."""
    imported = require(module, "this")
    version = getattr(imported, "__version__", None) or importlib.metadata.version(
        module.partition(".")[0]
    )
    try:
        if check:
            getattr(importlib.import_module("yolo_trt_ros.cli.shared.feature_checks"), check)()
    except Exception as error:
        raise InputError(
            f"{version} does not work ({one_line(error, 150)}): {how_to_install(module)}"
        ) from error
    return f"{version} works" if check else str(version)


def _ros_package(module: str) -> str:
    try:
        importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise InputError(
            f"source ROS 2 Humble or Jazzy, and `sudo apt install ros-$ROS_DISTRO-{package}`"
        ) from error
    return os.environ.get("ROS_DISTRO", "found")


def _middleware() -> str:
    _ros_package("rclpy")
    if advice := require("yolo_trt_ros.ros.transport.fast_dds", "this").large_image_advice():
        raise InputError(advice)
    return "fit for large images"


def _cv_bridge() -> str:
    if problem := require("yolo_trt_ros.io.cv_bridge", "this").cv_bridge_problem():
        raise InputError(problem)
    return "works"


def _gpu() -> str:
    gpu = require("yolo_trt_ros.gpu.context", "this").the_gpu()
    memory = "shared" if gpu.integrated else "its own"
    return "{}, sm_{}{}, with {} memory".format(gpu.name, *gpu.compute_capability, memory)


def _open_a_session() -> None:
    logging.disable(logging.INFO)
    from yolo_trt_ros.detector.detector import Detector
    from yolo_trt_ros.sample import SAMPLE_MODEL
    from yolo_trt_ros.sample.scene import moving_scene

    if len(Detector(SAMPLE_MODEL, "onnxruntime").detect([moving_scene(0).picture])[0]) != 3:
        raise InputError("the sample model does not find its three shapes")


def _onnxruntime() -> str:
    """In a child first, since on some boards the import aborts the process."""
    if trouble := trouble_with(_open_a_session):
        if "SIGABRT" in trouble:
            trouble += (
                ", as 1.19 to 1.26 do where cores are offline: run `scripts/install-jetson`, or "
                "`pip install onnxruntime==1.18.1`"
            )
        raise InputError(trouble)
    return f"{_library('onnxruntime')} runs a model"


def _compile_a_kernel(target: tuple[int, int]) -> None:
    require("yolo_trt_ros.gpu.compiler", "this").compile_cubin(
        "__global__ void nothing() {}", target
    )


def _nvrtc(has_gpu: bool) -> str:
    gpu = require("yolo_trt_ros.gpu.context", "this").the_gpu() if has_gpu else None
    target = gpu.compute_capability if gpu else ORIN
    if trouble := trouble_with(_compile_a_kernel, target):
        raise InputError(trouble)
    compiler = require("yolo_trt_ros.gpu.compiler", "this")
    version = compiler.nvrtc_version(gpu.driver.get_driver_version() if gpu else None)
    return "NVRTC {}.{} compiles for sm_{}{}".format(*version, *target)


def _checks(has_gpu: bool) -> list[Check]:
    checks: list[Check] = [
        ("numpy", "everything", True, partial(_library, "numpy")),
        ("OpenCV", "everything", True, partial(_library, "cv2", "opencv")),
        ("PyYAML", "everything", True, partial(_library, "yaml")),
        ("Pillow", "picture files, CompressedImage", True, partial(_library, "PIL")),
        ("simplejpeg", "JPEG", True, partial(_library, "simplejpeg", "jpeg")),
        ("filelock", "engines", True, partial(_library, "filelock")),
        ("tqdm", "the commands", True, partial(_library, "tqdm")),
        ("TensorRT", "the GPU", has_gpu, lambda: version_text(import_tensorrt())),
        ("pycuda", "the GPU", has_gpu, _gpu),
        ("cuda-bindings", "the GPU", has_gpu, partial(_nvrtc, has_gpu)),
        ("onnx", ".onnx and Darknet models", not has_gpu, partial(_library, "onnx")),
        ("onnxruntime", "the CPU, building engines", not has_gpu, _onnxruntime),
        ("LiteRT", ".tflite models", False, partial(_library, "ai_edge_litert.interpreter")),
        ("rclpy", "the node", False, partial(_ros_package, "rclpy")),
        ("vision_msgs", "the node", False, partial(_ros_package, "vision_msgs.msg")),
        ("DDS set-up", "large images", False, _middleware),
        ("tf2_msgs", "lidar, target_frame", False, partial(_ros_package, "tf2_msgs.msg")),
        ("cv_bridge", "rare encodings", False, _cv_bridge),
        ("PyAV", "H.264 and H.265 topics", False, partial(_library, "av", "video")),
        ("scipy", "tracking", False, partial(_library, "scipy", "tracking")),
        ("rosbags", "replay, compare", False, partial(_library, "rosbags", "bags")),
        (
            "pycocotools",
            "eval, masks in --json",
            False,
            partial(_library, "pycocotools.mask", "coco"),
        ),
        ("tritonclient", "triton:// models", False, partial(_library, "tritonclient.grpc")),
        ("matplotlib", "eval --plots", False, partial(_library, "matplotlib", "plots")),
        ("Ray", "replay --ray", False, partial(_library, "ray")),
        ("huggingface_hub", "hf:// models", False, partial(_library, "huggingface_hub")),
    ]
    board = ("JetPack", "everything", True, lambda: jetpack(TEGRA_RELEASE.read_text()))
    return [board, *checks] if TEGRA_RELEASE.exists() else checks


def run(arguments: argparse.Namespace) -> int:
    has_gpu, lacking = has_nvidia_gpu(), []
    print(f"Python {platform.python_version()} on {platform.machine()} ({sys.executable})")
    print("Supported: Python 3.8 to 3.12, ROS 2 Humble and Jazzy, JetPack 5.1 to 7.")
    print(
        "NVIDIA GPU: "
        + ("found; backend auto takes TensorRT" if has_gpu else "none; backend auto takes the CPU")
    )
    for name, purpose, essential, probe in _checks(has_gpu):
        try:
            print(f"ok       {name:16} {probe()}")
        except Exception as error:  # a broken installation raises anything
            print(
                f"{'MISSING' if essential else 'missing':8} {name:16} for {purpose}: "
                f"{one_line(error)}"
            )
            lacking += [name] * essential
    if lacking:
        raise InputError(
            f"this machine lacks {', '.join(lacking)}; the lines above say how to get each"
        )
    return 0
