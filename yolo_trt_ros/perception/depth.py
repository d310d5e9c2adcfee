"""3D boxes, in the camera's optical frame, from the depth under each detection."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.camera_info import Intrinsics
from yolo_trt_ros.runners.cpu.masks import pixel_bounds

MIN_POINTS = 8
MAX_POINTS = 4096
# Depth further from the median than this many robust deviations is background or foreground.
INLIER_DEVIATIONS = 3 * 1.4826
# A flat face has no spread, so this share of the distance always counts as the object.
MIN_INLIER_SHARE = 0.03
EXTENT_PERCENTILES = (0.5, 99.5)


class Box3D(NamedTuple):
    detection: int
    centre: list[float]
    size: list[float]


def _check(result: Result, depth: np.ndarray, camera: Intrinsics) -> None:
    if not (camera.fx > 0 and camera.fy > 0 and camera.width and camera.height):
        raise FrameError(
            "the CameraInfo has no focal length; calibrate the camera", "no calibration"
        )
    for name, (height, width) in (
        ("depth image", depth.shape),
        ("CameraInfo", (camera.height, camera.width)),
    ):
        if not math.isclose(width / height, result.width / result.height, rel_tol=0.01):
            raise FrameError(
                f"the {name} is {width}x{height} but the image is {result.width}x{result.height}; "
                "use the depth that is aligned to this camera, and this camera's info",
                "depth not aligned",
            )


def locate_in_3d(result: Result, depth: np.ndarray, camera: Intrinsics) -> list[Box3D]:
    """The box around each object's visible surface. One without enough depth gets none."""
    _check(result, depth, camera)
    found = []
    for index, (left, top, right, bottom) in enumerate(pixel_bounds(result.boxes).tolist()):
        step = max(1, math.ceil(math.sqrt((right - left) * (bottom - top) / MAX_POINTS)))
        v, u = np.mgrid[top:bottom:step, left:right:step]
        z = depth[v * depth.shape[0] // result.height, u * depth.shape[1] // result.width]
        usable = np.isfinite(z) & (z > 0)
        if result.instance_mask is not None:
            usable = core = usable & (result.instance_mask[v, u] == index + 1)
        else:
            # Without a mask, the middle of the box is the likeliest to be the object.
            core = usable & (abs(2 * u - left - right) <= (right - left) / 2)
            core &= abs(2 * v - top - bottom) <= (bottom - top) / 2
        if core.sum() < MIN_POINTS:
            continue
        distance = np.sort(z[core])[core.sum() // 2]
        spread = INLIER_DEVIATIONS * np.median(abs(z[core] - distance))
        usable = usable & (abs(z - distance) <= max(spread, MIN_INLIER_SHARE * distance))
        u, v, z = u[usable], v[usable], z[usable]
        x = ((u + 0.5) * camera.width / result.width - 0.5 - camera.cx) / camera.fx * z
        y = ((v + 0.5) * camera.height / result.height - 0.5 - camera.cy) / camera.fy * z
        low, high = np.percentile([x, y, z], EXTENT_PERCENTILES, axis=1)
        found.append(Box3D(index, ((low + high) / 2).tolist(), (high - low).tolist()))
    return found
