"""The one table of parameters. It gives the declarations, the validation, config/default.yaml and
the manual's table (tools/write_parameter_files.py)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from yolo_trt_ros.convert.options import MAX_BATCH, MAX_OPTIMIZATION_LEVEL, PRECISIONS
from yolo_trt_ros.core.errors import InputError, suggestion
from yolo_trt_ros.detector.backends import BACKEND_CHOICES
from yolo_trt_ros.detector.settings import (
    BUFFER_CHOICES,
    JPEG_DECODERS,
    MAX_DETECTIONS_LIMIT,
    MAX_TRITON_SECONDS,
)

START, LIVE, RELOAD = "at start", "live", "live, reloads the model"
MAX_CAMERAS = 32
# With the words that ROS reads as true and false in a parameter file.
_TRUE, _FALSE = ("true", "1", "y", "yes", "on"), ("false", "0", "n", "no", "off")
_AUTO_OR_BOOL = ("auto", "true", "false")


@dataclass(frozen=True)
class Spec:
    """The default's type is the parameter's. A list is of words, a dict of `key=value` words."""

    name: str
    default: Any
    text: str
    changes: str = START
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()

    @property
    def constraint(self) -> str:
        return "{:g} to {:g}".format(*self.limits) if self.limits else ", ".join(self.choices)

    def parse(self, value: Any) -> Any:
        """The value in its proper type. Text is accepted for all, since launch arguments are
        text."""
        try:
            if isinstance(self.default, list):
                return _words(value, ",")
            if isinstance(self.default, dict):
                return _pairs(_words(value, ";"), self.name == "delegate_options")
            return self._scalar(value)
        except ValueError as error:
            raise InputError(f"parameter {self.name} is {str(value)[:80]!r}; {error}") from None

    def _scalar(self, value: Any) -> Any:
        if not isinstance(value, (str, int, float)):
            raise ValueError("give one value, not a list")
        text = str(value).strip()
        if isinstance(self.default, bool):
            if text.lower() not in (*_TRUE, *_FALSE):
                raise ValueError("use true or false")
            return text.lower() in _TRUE
        if self.limits:
            try:
                number = float(text)
            except ValueError:
                number = math.nan
            whole = isinstance(self.default, int)
            if not self.limits[0] <= number <= self.limits[1] or (whole and number % 1):
                raise ValueError(f"use a {'whole ' * whole}number in the range {self.constraint}")
            return int(number) if whole else number
        if self.choices == _AUTO_OR_BOOL and text.lower() in (*_TRUE, *_FALSE):
            return "true" if text.lower() in _TRUE else "false"
        if self.choices and text.lower() not in self.choices:
            raise ValueError(f"use one of {self.constraint}{suggestion(text, self.choices)}")
        return text.lower() if self.choices else text


def _words(value: Any, separator: str) -> list[str]:
    if isinstance(value, str):
        value = [word.strip(" '\"") for word in value.strip().strip("[]").split(separator)]
    items = [value] if isinstance(value, (int, float)) else list(value)
    if any(isinstance(item, bool) for item in items):
        raise ValueError("put names such as on, off, yes and no in quotes")
    return [str(item).strip() for item in items if str(item).strip()]


def _pairs(words: list[str], has_plain_keys: bool) -> dict[str, str]:
    """A class's name may hold an equals sign, and so may an option's value."""
    if not all("=" in word for word in words):
        raise ValueError("write a list of key=value")
    pairs = map(str.partition if has_plain_keys else str.rpartition, words, "=" * len(words))
    return {key.strip(): value.strip() for key, _, value in pairs}


CAMERA_PARAMETERS = (
    Spec("topic", "image", "The image topic."),
    Spec(
        "transport",
        "auto",
        "auto takes TOPIC, or TOPIC/compressed if only that is offered.",
        choices=("auto", "raw", "compressed"),
    ),
    Spec(
        "mono16_range",
        [],
        "The mono16 values that become black and white. Empty: a dim picture's own range.",
    ),
    Spec("tiles", "", "Also look at overlapping tiles, for small objects: auto, or COLUMNSxROWS."),
    Spec("roi", [], "Look only at this part of the picture: x, y, width, height in pixels."),
    Spec(
        "rotate",
        0,
        "Degrees by which the picture must turn clockwise to be upright: 0, 90, 180 or 270.",
        limits=(0, 270),
    ),
    Spec(
        "ignore_mask",
        "",
        "A picture; a detection whose box is mostly on its white part is dropped.",
    ),
    Spec("depth_topic", "", "A depth image: 16UC1, 32FC1 or compressedDepth. It turns 3D on."),
    Spec("cloud_topic", "", "A lidar's PointCloud2, in place of depth_topic. It turns 3D on."),
    Spec(
        "camera_info_topic", "", "The CameraInfo for 3D. Empty: camera_info beside the image topic."
    ),
    Spec(
        "rectified",
        "auto",
        "Whether the image is rectified. auto: as the words of its topic's name say.",
        choices=_AUTO_OR_BOOL,
    ),
    Spec(
        "optical_frame",
        "auto",
        "Whether the image's frame has z forward. false: x forward and z up, as in Gazebo.",
        choices=_AUTO_OR_BOOL,
    ),
    Spec(
        "depth_unit",
        0.0,
        "The metres that a depth value of 1 stands for. 0: 0.001 in 16UC1, and 1 in 32FC1.",
        limits=(0, 1),
    ),
    Spec(
        "depth_camera_info_topic",
        "",
        "The CameraInfo of depth that is not aligned. Empty: the one beside depth_topic.",
    ),
    Spec("depth_rectified", "auto", "As rectified, for such depth.", choices=_AUTO_OR_BOOL),
    Spec(
        "depth_is_aligned",
        False,
        "The depth is aligned to the image, although its frame_id is another.",
    ),
)
PARAMETERS = (
    Spec(
        "model",
        "",
        "An .onnx, .engine, .tflite or Darknet .cfg file, hf://owner/repo/file, "
        "triton://HOST:PORT/NAME, or a YAML description.",
        RELOAD,
    ),
    Spec(
        "description", "", "A model description that overrides what the model's file says.", RELOAD
    ),
    Spec("labels", "", "A file of class names, one a line, or the word coco.", RELOAD),
    Spec(
        "precision",
        "fp16",
        "The precision of an engine that the node builds. auto: the fastest that agrees with fp32.",
        RELOAD,
        choices=PRECISIONS,
    ),
    Spec(
        "calibration",
        "",
        "For int8 and auto: pictures, a video, a bag or a calibration cache.",
        RELOAD,
    ),
    Spec("calibration_topic", "", "The image topic, if the calibration bag has several.", RELOAD),
    Spec("input_size", "", "WIDTHxHEIGHT, for a model with a dynamic input size.", RELOAD),
    Spec(
        "classifier",
        "",
        "A second model, which adds its verdict on each detection's crop to results.",
        RELOAD,
    ),
    Spec(
        "classifier_classes",
        [],
        "The detector's classes that it is asked about. Empty: all.",
        RELOAD,
    ),
    Spec("classifier_labels", "", "A file of the classifier's class names, one a line.", RELOAD),
    Spec(
        "backend",
        "auto",
        "auto takes the CPU only where there is no NVIDIA GPU.",
        choices=BACKEND_CHOICES,
    ),
    Spec(
        "batch",
        0,
        "The largest batch of a dynamic model. 0: the number of cameras, or 8 with tiles.",
        limits=(0, MAX_BATCH),
    ),
    Spec("workspace_mb", 0, "The builder's scratch memory. 0: no limit.", limits=(0, 262144)),
    Spec("dla_core", -1, "Build for this DLA, with GPU fallback. -1: the GPU.", limits=(-1, 3)),
    Spec(
        "optimization_level",
        -1,
        "How long the builder searches for fast kernels. -1: TensorRT's default.",
        limits=(-1, MAX_OPTIMIZATION_LEVEL),
    ),
    Spec(
        "buffers",
        "auto",
        "Whether the GPU works on frames and masks in host memory. auto: mapped on a Jetson.",
        choices=BUFFER_CHOICES,
    ),
    Spec(
        "jpeg_decoder",
        "auto",
        "auto: the CPU on a Jetson, else the GPU if it can. hardware is faster, and misses damage.",
        choices=JPEG_DECODERS,
    ),
    Spec("plugin_libraries", [], "TensorRT plugin libraries that the engine needs."),
    Spec("delegate", "", "An external LiteRT delegate, such as libarmnnDelegate.so."),
    Spec("delegate_options", {}, "The delegate's options, as a list of key=value."),
    Spec(
        "threads",
        0,
        "CPU threads of ONNX Runtime or LiteRT. 0: one for each usable core.",
        limits=(0, 256),
    ),
    Spec(
        "triton_timeout",
        2.0,
        "Seconds to wait for a served model's answer to a frame.",
        limits=(0.001, MAX_TRITON_SECONDS),
    ),
    Spec("cache_dir", "", "Where engines and kernels are kept. Empty: ~/.cache/yolo_trt_ros."),
    Spec("build_only", False, "Build and cache the engine, then exit."),
    Spec("score_threshold", 0.25, "Detections must score above this.", LIVE, (0, 1)),
    Spec(
        "iou_threshold", 0.45, "NMS removes a box that overlaps a better one by more.", LIVE, (0, 1)
    ),
    Spec("classes", [], "Keep only these classes, by name or index. Empty: all.", LIVE),
    Spec(
        "class_thresholds", {}, "Score thresholds of single classes, as a list of name=score.", LIVE
    ),
    Spec(
        "max_detections",
        300,
        "The best this many are kept; reaching it is reported.",
        limits=(1, MAX_DETECTIONS_LIMIT),
    ),
    Spec(
        "class_id_format", "name", "What a detection's class_id holds.", choices=("name", "index")
    ),
    Spec("cameras", [], "Camera names. Each has its own NAME.topic, NAME.transport and so on."),
    *CAMERA_PARAMETERS,
    Spec(
        "queue",
        "latest",
        "latest drops stale frames; all keeps every frame, for replays.",
        choices=("latest", "all"),
    ),
    Spec(
        "queue_size",
        100,
        "With queue all, the frames held for each camera; more is an error.",
        limits=(1, 10000),
    ),
    Spec(
        "max_rate",
        0.0,
        "At most this many frames a second for each camera. 0: no limit.",
        LIVE,
        (0, 10000),
    ),
    Spec("on_demand", False, "Idle until ~/trigger is called, then run the next frame."),
    Spec("tracking", False, "Give each object a stable Detection2D.id."),
    Spec(
        "track_timeout", 1.0, "Seconds for which an unseen object keeps its id.", limits=(0.01, 60)
    ),
    Spec(
        "camera_motion",
        True,
        "Tracking allows for the camera's own motion, as seen in the pictures.",
    ),
    Spec(
        "depth_tolerance",
        0.02,
        "Seconds by which the stamps of image and depth may differ; for a cloud, 0.1 more.",
        limits=(0, 10),
    ),
    Spec("target_frame", "", "The frame of all 3D output, such as odom. Empty: the image's."),
    Spec(
        "object_sizes",
        {},
        "Metres that complete a class's hidden side, as a list of name=LENGTHxWIDTH[xHEIGHT].",
    ),
    Spec(
        "builtin_sizes",
        "auto",
        "Use our sizes for COCO's classes. auto: with cloud_topic.",
        choices=_AUTO_OR_BOOL,
    ),
    Spec("autostart", True, "Configure and activate without a lifecycle manager."),
)
RELOADING = [spec.name for spec in PARAMETERS if spec.changes == RELOAD]
DEFAULTS = {spec.name: spec.default for spec in PARAMETERS}
