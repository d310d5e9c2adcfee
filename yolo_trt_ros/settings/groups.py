"""The settings. After a change, tools/write_parameter_files.py renews the files that list them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.settings.declaration import AUTO_OR_BOOL, LIVE, RELOAD, Group, setting
from yolo_trt_ros.system.files import default_cache_dir, user_path

AUTO = "auto"
_TENSORRT, _WITH_3D = ("tensorrt",), "depth_topic or cloud_topic"


@dataclass(frozen=True)
class ModelSettings(Group):
    """the model"""

    model: str = setting(
        "",
        "An .onnx, .engine, .tflite or Darknet .cfg file, hf://owner/repo/file, "
        "triton://HOST:PORT/NAME, or a YAML description.",
        RELOAD,
        launch="model",
        is_input=True,
    )
    description: str | Mapping[str, Any] = setting(
        "",
        "A description that overrides what the file says, or the name of one in config/models.",
        RELOAD,
        launch="description",
        is_input=True,
        takes_structure=True,
    )
    labels: str | Sequence[str] = setting(
        "",
        "A file of class names, one a line, or the word coco.",
        RELOAD,
        launch="labels",
        is_input=True,
        takes_structure=True,
    )
    input_size: str | Sequence[int] = setting(
        "", "WIDTHxHEIGHT, for a model with a dynamic input size.", RELOAD, takes_structure=True
    )
    plugin_libraries: list[str] = setting(
        [],
        "TensorRT plugin libraries that the engine needs.",
        example="[/path/to/libyolo_layer.so]",
        backends=_TENSORRT,
        flag="plugin-library",
        is_input=True,
    )


@dataclass(frozen=True)
class BuildSettings(Group):
    """engines that we build"""

    precision: str = setting(
        "fp16",
        "The precision of an engine that we build. auto: the fastest that agrees with fp32.",
        RELOAD,
        choices=("fp32", "fp16", "int8", AUTO),
        launch="precision",
    )
    calibration: str = setting(
        "",
        "For int8 and auto: pictures, a video, a bag or a calibration cache.",
        RELOAD,
        backends=_TENSORRT,
        launch="calibration",
        is_input=True,
    )
    calibration_topic: str = setting(
        "", "The image topic, if the calibration bag has several.", RELOAD, needs="calibration"
    )
    batch: int = setting(
        0,
        "The largest batch of a dynamic model. 0: the number of cameras, or 8 with tiles.",
        limits=(0, 64),
    )
    workspace_mb: int = setting(
        0, "The builder's scratch memory. 0: no limit.", limits=(0, 262144), backends=_TENSORRT
    )
    dla_core: int | None = setting(
        -1,
        "Build for this DLA, with GPU fallback. -1: the GPU.",
        limits=(-1, 3),
        backends=_TENSORRT,
        is_optional=True,
    )
    optimization_level: int | None = setting(
        -1,
        "How long the builder searches for fast kernels. -1: TensorRT's default.",
        limits=(-1, 5),
        backends=_TENSORRT,
        is_optional=True,
    )
    cache_dir: str = setting(
        "",
        "Where engines and kernels are kept. Empty: ~/.cache/yolo_trt_ros.",
        changes_results=False,
    )
    # Only `yolo_trt build` sets these.
    min_size: tuple[int, int] | None = None
    max_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dla_core is not None and self.precision == "fp32":
            raise InputError("a DLA cannot run fp32; use precision fp16 or int8")

    @property
    def largest_batch(self) -> int:
        return self.batch or 1

    @property
    def calibration_path(self) -> Path | None:
        return user_path(self.calibration) if self.calibration else None

    @property
    def cache_path(self) -> Path:
        return user_path(self.cache_dir) if self.cache_dir else default_cache_dir()

    def for_the_record(self) -> dict[str, Any]:
        """What an engine depends on."""
        own = {each.name: getattr(self, each.name) for each in fields(BuildSettings)}
        del own["cache_dir"]
        return {**own, "batch": self.largest_batch}


@dataclass(frozen=True)
class BackendSettings(Group):
    """what runs it"""

    backend: str = setting(
        AUTO,
        "auto takes the CPU only where there is no NVIDIA GPU.",
        choices=(AUTO, "tensorrt", "onnxruntime", "litert", "triton"),
        launch="backend",
    )
    buffers: str = setting(
        AUTO,
        "Whether the GPU works on frames and masks in host memory. auto: mapped on a Jetson.",
        choices=(AUTO, "mapped", "copied"),
        backends=_TENSORRT,
        changes_results=False,
    )
    jpeg_decoder: str = setting(
        AUTO,
        "auto: the CPU on a Jetson, else the GPU if it can. hardware is faster, and misses damage.",
        choices=(AUTO, "cpu", "gpu", "hardware"),
        backends=_TENSORRT,
    )
    delegate: str = setting(
        "",
        "An external LiteRT delegate, such as libarmnnDelegate.so.",
        backends=("litert",),
        is_input=True,
    )
    delegate_options: dict[str, Any] = setting(
        {},
        "The delegate's options, as a list of key=value.",
        example='["backends=GpuAcc,CpuAcc,CpuRef", "reduce-fp32-to-fp16=true"]',
        needs="delegate",
        flag="delegate-option",
    )
    threads: int = setting(
        0,
        "CPU threads. 0: one for each usable core.",
        limits=(0, 256),
        backends=("onnxruntime", "litert"),
        changes_results=False,
    )
    triton_timeout: float = setting(
        2.0,
        "Seconds to wait for a served model's answer to a frame.",
        limits=(0.001, 600),
        backends=("triton",),
        changes_results=False,
    )


@dataclass(frozen=True)
class DetectionSettings(Group):
    """what is kept"""

    score_threshold: float = setting(
        0.25,
        "Detections must score above this.",
        LIVE,
        (0, 1),
        flag="score",
        launch="score_threshold",
    )
    iou_threshold: float = setting(
        0.45,
        "NMS removes a box that overlaps a better one by more.",
        LIVE,
        (0, 1),
        flag="iou",
        launch="iou_threshold",
    )
    classes: list[str | int] = setting(
        [],
        "Keep only these classes, by name or index. Empty: all.",
        LIVE,
        example="[person, car]",
        launch="classes",
    )
    class_thresholds: dict[str | int, Any] = setting(
        {},
        "Score thresholds of single classes, as a list of name=score.",
        LIVE,
        example='["person=0.6"]',
        flag="class-threshold",
    )
    max_detections: int = setting(
        300, "The best this many are kept; reaching it is reported.", limits=(1, 3000)
    )


@dataclass(frozen=True)
class ViewSettings(Group):
    """where to look"""

    mono16_range: list[str] = setting(
        [],
        "The mono16 values that become black and white. Empty: a dim picture's own range.",
        example="[0, 4095]",
    )
    tiles: str = setting(
        "",
        "Also look at overlapping tiles, for small objects: auto, or COLUMNSxROWS.",
        launch="tiles",
    )
    roi: list[str] = setting(
        [],
        "Look only at this part of the picture: x, y, width, height in pixels.",
        example="[0, 400, 1920, 680]",
        launch="roi",
    )
    rotate: int = setting(
        0,
        "Degrees by which the picture must turn clockwise to be upright.",
        choices=(0, 90, 180, 270),
        launch="rotate",
    )
    ignore_mask: str = setting(
        "",
        "A picture; a detection whose box is mostly on its white part is dropped.",
        launch="ignore_mask",
        is_input=True,
    )


@dataclass(frozen=True)
class ClassifierSettings(Group):
    """a classifier for each detection"""

    classifier: str = setting(
        "",
        "A classifier's file or description. It adds its answer for each detection's crop.",
        RELOAD,
        is_input=True,
    )
    classifier_classes: list[str | int] = setting(
        [],
        "The detector's classes that it is asked about. Empty: all.",
        RELOAD,
        example='["traffic light"]',
        needs="classifier",
    )
    classifier_labels: str | Sequence[str] = setting(
        "",
        "A file of the classifier's class names, one a line.",
        RELOAD,
        needs="classifier",
        is_input=True,
        takes_structure=True,
    )


@dataclass(frozen=True)
class CameraSettings(Group):
    """a camera's topics"""

    topic: str = setting("image", "The image topic.", launch="image")
    transport: str = setting(
        AUTO,
        "auto takes TOPIC, or TOPIC/compressed if only that is offered.",
        choices=(AUTO, "raw", "compressed"),
    )
    depth_topic: str = setting(
        "",
        "A depth image: 16UC1, 32FC1 or compressedDepth. It turns 3D on.",
        excludes="cloud_topic",
        launch="depth",
    )
    cloud_topic: str = setting(
        "", "A lidar's PointCloud2, in place of depth_topic. It turns 3D on.", launch="cloud"
    )
    camera_info_topic: str = setting(
        "",
        "The CameraInfo for 3D. Empty: camera_info beside the image topic.",
        needs=_WITH_3D,
        launch="camera_info",
    )
    rectified: str = setting(
        AUTO,
        "Whether the image is rectified. auto: as the words of its topic's name say.",
        choices=AUTO_OR_BOOL,
        needs=_WITH_3D,
    )
    optical_frame: str = setting(
        AUTO,
        "Whether the image's frame has z forward. false: x forward and z up, as in Gazebo.",
        choices=AUTO_OR_BOOL,
        needs=_WITH_3D,
    )
    depth_unit: float = setting(
        0.0,
        "The metres that a depth value of 1 stands for. 0: 0.001 in 16UC1, and 1 in 32FC1.",
        limits=(0, 1),
        needs="depth_topic",
    )
    depth_camera_info_topic: str = setting(
        "",
        "The CameraInfo of depth that is not aligned. Empty: the one beside depth_topic.",
        needs="depth_topic",
        excludes="depth_is_aligned",
        launch="depth_camera_info",
    )
    depth_rectified: str = setting(
        AUTO, "As rectified, for such depth.", choices=AUTO_OR_BOOL, needs="depth_topic"
    )
    depth_is_aligned: bool = setting(
        False,
        "The depth is aligned to the image, although its frame_id is another.",
        needs="depth_topic",
    )

    @property
    def measurement_topic(self) -> str:
        """Empty without 3D."""
        return self.cloud_topic or self.depth_topic


@dataclass(frozen=True)
class PipelineSettings(Group):
    """tracking, 3D and the messages"""

    max_rate: float = setting(
        0.0, "At most this many frames a second for each camera. 0: no limit.", LIVE, (0, 10000)
    )
    class_id_format: str = setting(
        "name", "What a detection's class_id holds.", choices=("name", "index")
    )
    tracking: bool = setting(False, "Give each object a stable Detection2D.id.", launch="tracking")
    track_timeout: float = setting(
        1.0, "Seconds for which an unseen object keeps its id.", limits=(0.01, 60), needs="tracking"
    )
    camera_motion: bool = setting(
        True,
        "Tracking allows for the camera's own motion, as seen in the pictures.",
        needs="tracking",
    )
    depth_tolerance: float = setting(
        0.02,
        "Seconds by which the stamps of image and depth may differ; for a cloud, 0.1 more.",
        limits=(0, 10),
        needs=_WITH_3D,
    )
    target_frame: str = setting(
        "",
        "The frame of all 3D output, such as odom. Empty: the image's.",
        needs=_WITH_3D,
        launch="target_frame",
    )
    object_sizes: dict[str, Any] = setting(
        {},
        "Metres that complete a class's hidden side, as a list of name=LENGTHxWIDTH[xHEIGHT].",
        example='["car=4.3x1.8"]',
        needs=_WITH_3D,
        flag="object-size",
    )
    builtin_sizes: str = setting(
        AUTO,
        "Use our sizes for COCO's classes. auto: with cloud_topic.",
        choices=AUTO_OR_BOOL,
        needs=_WITH_3D,
    )


@dataclass(frozen=True)
class NodeSettings(Group):
    """the live node"""

    queue: str = setting(
        "latest",
        "latest drops stale frames; all keeps every frame, for replays.",
        choices=("latest", "all"),
        launch="queue",
        changes_results=False,
    )
    queue_size: int = setting(
        100,
        "The frames held for each camera; more is an error.",
        limits=(1, 10000),
        needs="queue: all",
        changes_results=False,
    )
    on_demand: bool = setting(
        False, "Wait until ~/trigger is called, then run the next frame.", launch="on_demand"
    )
    build_only: bool = setting(False, "Build and cache the engine, then exit.", launch="build_only")
    autostart: bool = setting(True, "Configure and activate without a lifecycle manager.")


RUNNING_A_MODEL = (ModelSettings, BuildSettings, BackendSettings, DetectionSettings, ViewSettings)
DETECTOR_GROUPS = (*RUNNING_A_MODEL, ClassifierSettings)
