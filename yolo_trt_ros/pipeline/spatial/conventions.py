"""What a camera's messages do not state: whether they are rectified, and how their frame lies."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from yolo_trt_ros.io.geometry_messages import CameraInfo
from yolo_trt_ros.pipeline.spatial.camera_model import camera_model
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer, TransformError

# The pose of an optical frame (z forward, y down) in a body frame (x forward, z up); REP 103.
OPTICAL_IN_BODY = np.array([(0.0, 0, 1, 0), (-1, 0, 0, 0), (0, -1, 0, 0), (0, 0, 0, 1)])
_RECTIFIED = {"rect", "rectified", "undistorted", "undistort", "undist"}
_RAW = {"raw", "distorted", "unrectified", "unrect"}
_RAW_IN_IMAGE_PROC = ("image_color", "image_mono")
# REP 105's frames, whose z is up. The first is the best for telling how a robot has moved.
FIXED_FRAMES = ("odom", "map", "world")
_UPRIGHT_FRAMES = (*FIXED_FRAMES, "base_link", "base_footprint")
MAX_RAY_ERROR = 0.004  # 2 cm at 5 m


@lru_cache(maxsize=64)
def named_rectified(topic: str) -> bool | None:
    """By the last part of the name that tells. RealSense's image_rect_raw is rectified."""
    for part in reversed(topic.split("/")):
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)}
        if words & (_RECTIFIED | _RAW) or part in _RAW_IN_IMAGE_PROC:
            return bool(words & _RECTIFIED)
    return None


@lru_cache(maxsize=64)
def rectifying_matters(info: CameraInfo, size: tuple[int, int]) -> bool:
    raw, rectified = (camera_model(info, choice, size) for choice in (False, True))
    u, v = np.meshgrid(*(np.linspace(0, side - 1, 9) for side in size))
    errors = abs(np.subtract(raw.rays(u, v), rectified.rays(u, v)))
    return not (errors.max() <= MAX_RAY_ERROR and abs(rectified.origin).max() <= 0.02)


def named_among(frames: Sequence[str], names: Sequence[str]) -> str:
    """Also with a robot's prefix."""
    return next(
        (frame for name in names for frame in frames if frame.rpartition("/")[2] == name), ""
    )


def looks_like_a_body(frame: str, transforms: TransformBuffer, target: str, turns: int) -> bool:
    """Whether TF shows that a frame is no optical one. Without TF, nothing shows it."""
    if "optical" in frame.lower():
        return False
    if any(
        abs(rotation - OPTICAL_IN_BODY[:3, :3]).max() < 0.05
        for rotation in transforms.rotations_of_children(frame)
    ):
        return True
    above = transforms.ancestors(frame)
    upright = named_among(above, _UPRIGHT_FRAMES) or (target if target != frame else "")
    if not upright or "optical" in upright.lower():
        return False
    try:
        _, y, z = transforms.lookup(upright, frame, 0)[2, :3]
    except TransformError:
        return False
    # As an optical frame it would look upwards, and lie on its side or look straight up.
    return bool(abs(y) < 0.3 and z > (0.9 if turns % 2 else 0.25))
