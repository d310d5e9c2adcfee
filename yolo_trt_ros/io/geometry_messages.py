"""Where a camera is and how it sees: a serialised sensor_msgs/CameraInfo or tf2_msgs/TFMessage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from yolo_trt_ros.io.cdr import CdrReader

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"


class CameraInfo(NamedTuple):
    frame_id: bytes
    size: tuple[int, int]
    distortion_model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    p: tuple[float, ...]
    binning: tuple[int, int]
    roi: tuple[int, int, int, int]  # left, top, width, height


def read_camera_info(message: bytes | memoryview) -> CameraInfo:
    reader = CdrReader(message)
    frame_id, (height, width) = reader.header().frame_id, reader.words("II")
    model, d = reader.string().decode(errors="replace"), reader.doubles(*reader.words("I"))
    k, _, p = reader.doubles(9), reader.doubles(9), reader.doubles(12)
    across, down, left, top, roi_height, roi_width = reader.words("IIIIII")
    binning, roi = (across or 1, down or 1), (left, top, roi_width, roi_height)
    return CameraInfo(frame_id, (width, height), model, d, k, p, binning, roi)


TF_MESSAGE = "tf2_msgs/msg/TFMessage"


class StampedTransform(NamedTuple):
    nanoseconds: int
    parent: str
    child: str
    pose: tuple[float, ...]  # the child's in the parent: x, y, z, and a quaternion's x, y, z, w


def frame_name(frame_id: bytes) -> str:
    """tf2 drops the leading slash that ROS 1 allowed."""
    return frame_id.decode(errors="replace").lstrip("/")


def read_transforms(message: bytes | memoryview) -> Iterator[StampedTransform]:
    reader = CdrReader(message)
    for _ in range(*reader.words("I")):
        header, child = reader.header(), frame_name(reader.string())
        yield StampedTransform(
            header.nanoseconds, frame_name(header.frame_id), child, reader.doubles(7)
        )
