"""A serialised sensor_msgs/CameraInfo."""

from __future__ import annotations

from typing import NamedTuple

from yolo_trt_ros.io.cdr_reader import CdrReader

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
