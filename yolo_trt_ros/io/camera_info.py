"""What 3D needs from a serialised sensor_msgs/CameraInfo."""

from __future__ import annotations

from typing import NamedTuple

from yolo_trt_ros.io.cdr_reader import CdrReader

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"


class Intrinsics(NamedTuple):
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float


def read_intrinsics(message: bytes | memoryview) -> Intrinsics:
    reader = CdrReader(message)
    reader.header()
    height, width = reader.words("II")
    reader.string()  # distortion_model
    reader.doubles(*reader.words("I"))  # d
    fx, _, cx, _, fy, cy, *_ = reader.doubles(9)
    return Intrinsics(width, height, fx, fy, cx, cy)
