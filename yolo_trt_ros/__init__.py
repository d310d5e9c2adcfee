"""YOLO detection and segmentation for ROS 2, through TensorRT."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from yolo_trt_ros.system.installed_libraries import supply_missing_libraries
from yolo_trt_ros.system.requirements import VERSION as __version__

if TYPE_CHECKING:
    from yolo_trt_ros.core.frame import Frame
    from yolo_trt_ros.core.result import Result
    from yolo_trt_ros.detector.detector import Detector
    from yolo_trt_ros.pipeline.tracking.tracker import Tracker

__all__ = ["Detector", "Frame", "Result", "Tracker", "__version__"]
_MODULE_OF = {
    "Detector": "detector.detector",
    "Frame": "core.frame",
    "Result": "core.result",
    "Tracker": "pipeline.tracking.tracker",
}

# Recent builds of ONNX Runtime report to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
supply_missing_libraries()


def __getattr__(name: str) -> Any:
    # On use, so that `yolo_trt doctor` runs even where numpy or OpenCV does not import.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
