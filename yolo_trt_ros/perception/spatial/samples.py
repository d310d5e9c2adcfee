"""The measurements under each detection, in tables with one row for each.

Rows are equally long, so that all objects are worked on at once.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.depth_image import DepthImage
from yolo_trt_ros.perception.spatial.camera_model import CameraModel

SAMPLES_A_FRAME, FEWEST_A_ROW, MOST_A_ROW = 5000, 128, 2000
MIN_DEPTH_PIXELS, MIN_POINTS = 8, 4
REGISTERED_POINTS = 24000
NEAREST_METRES = 0.05
_GOLDEN = (math.sqrt(5) - 1) / 2


class Samples(NamedTuple):
    u: np.ndarray
    v: np.ndarray
    z: np.ndarray  # depth in metres; NaN where a row has nothing


def _row_length(result: Result) -> int:
    return min(max(SAMPLES_A_FRAME // max(len(result), 1), FEWEST_A_ROW), MOST_A_ROW)


@lru_cache(maxsize=64)
def _lattice(count: int) -> np.ndarray:
    """Spread evenly over the unit square, and no two in one row or column: so edges are found more
    finely than by a grid, and a slanted surface shows no steps."""
    steps = np.arange(count) + 0.5
    return np.array([steps * _GOLDEN % 1, steps / count], np.float32)


def _indices(pixels: np.ndarray, side: int, other_side: int) -> np.ndarray:
    return ((pixels + 0.5) * (other_side / side)).astype(np.intp).clip(0, other_side - 1)


def from_aligned_depth(result: Result, depth: DepthImage) -> Samples:
    height, width = depth.values.shape
    if not math.isclose(width / height, result.width / result.height, rel_tol=0.01):
        raise FrameError(
            f"the depth image is {width}x{height} but the image is {result.width}x{result.height}; "
            "use depth that is aligned to this camera, or set depth_camera_info_topic",
            "depth not aligned",
        )
    boxes = result.boxes.astype(np.float32)
    sizes, (across, down) = boxes[:, 2:] - boxes[:, :2], _lattice(_row_length(result))
    u, v = boxes[:, :1] - 0.5 + sizes[:, :1] * across, boxes[:, 1:2] - 0.5 + sizes[:, 1:] * down
    z = depth.metres(_indices(v, result.height, height), _indices(u, result.width, width))
    if (labels := result.instance_mask) is not None:
        under = labels[
            _indices(v, result.height, result.height), _indices(u, result.width, result.width)
        ]
        z[under != np.arange(1, len(result) + 1)[:, None]] = np.nan
    # In a small box, many samples are the same pixel.
    pixels = np.minimum(sizes.prod(1) * (width / result.width) ** 2, z.shape[1])
    z[(z > 0).mean(1) * pixels < MIN_DEPTH_PIXELS] = np.nan
    return Samples(u, v, z)


@lru_cache(maxsize=32)
def _spread_over(camera: CameraModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns, rows = (_lattice(REGISTERED_POINTS) * np.c_[list(camera.size)]).astype(np.intp)
    x, y = camera.rays(columns.astype(np.float32), rows.astype(np.float32))
    return rows, columns, np.array([x, y, np.ones_like(x)], np.float32)


def points_of(depth: DepthImage, camera: CameraModel) -> np.ndarray:
    """3xN, from the camera's origin."""
    rows, columns, rays = _spread_over(camera)
    return np.asarray(rays * depth.metres(rows, columns))


def _in_view(points: np.ndarray, to_camera: np.ndarray, camera: CameraModel) -> Samples:
    # Not a matrix product, for which BLAS would wake a thread on every core.
    x, y, z = np.einsum("ij,jn->in", to_camera[:3, :3].astype(np.float32), points)
    shift = (to_camera[:3, 3] - camera.origin).tolist()
    z += shift[2]
    with np.errstate(all="ignore"):
        u, v = camera.pixels((x + shift[0]) / z, (y + shift[1]) / z)
    width, height = camera.size
    is_seen = (
        (z > NEAREST_METRES) & (u > -0.5) & (u < width - 0.5) & (v > -0.5) & (v < height - 0.5)
    )
    # Drivers put a beam that hit nothing at the sensor's origin.
    seen = np.flatnonzero(is_seen & (z != np.float32(shift[2])))
    return Samples(u.take(seen), v.take(seen), z.take(seen))


def from_points(
    result: Result, points: np.ndarray, to_camera: np.ndarray, camera: CameraModel
) -> Samples:
    """`points` is 3xN, and `to_camera` takes them to the image's frame."""
    u, v, z = seen = _in_view(points, to_camera, camera)
    columns, rows = (u + 0.5).astype(np.int16), (v + 0.5).astype(np.int16)
    if (labels := result.instance_mask) is not None:
        under = labels[rows.clip(0, result.height - 1), columns.clip(0, result.width - 1)]
        groups = [np.flatnonzero(under == label) for label in range(1, len(result) + 1)]
    else:
        groups = [
            np.flatnonzero((columns >= left) & (columns < right) & (rows >= top) & (rows < bottom))
            for left, top, right, bottom in result.boxes.round().astype(int).tolist()
        ]
    length = min(_row_length(result), max([MIN_POINTS, *map(len, groups)]))
    chosen = np.full((len(result), length), len(z))
    for row, group in enumerate(groups):
        if len(group) > length:
            chosen[row] = group[np.sort((_lattice(length)[0] * len(group)).astype(np.intp))]
        elif len(group) >= MIN_POINTS:
            chosen[row, : len(group)] = group
    return Samples(
        *(
            np.append(values, np.float32(np.nan if values is z else 0)).take(chosen)
            for values in seen
        )
    )
