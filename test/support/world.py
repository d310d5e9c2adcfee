"""Blocks in a room, as cameras and a lidar see them. The lenses are OpenCV's."""

from types import SimpleNamespace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from yolo_trt_ros.core.result import Result


def pose(x=0.0, y=0.0, z=0.0, yaw=0.0, pitch=0.0):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("ZY", (yaw, pitch), degrees=True).as_matrix()
    matrix[:3, 3] = x, y, z
    return matrix


# The pose of an optical frame in its camera's body, by REP 103.
OPTICAL = np.array([(0, 0, 1, 0), (-1, 0, 0, 0), (0, -1, 0, 0), (0, 0, 0, 1.0)])


class Block(NamedTuple):
    centre: tuple
    size: tuple
    yaw: float = 0.0


ROOM = (Block((0, 0, -0.5), (80, 80, 1)), Block((12.5, 0, 0), (1, 80, 40)))  # floor and wall


def cast(blocks, sensor, rays):
    """How far along each ray the first block is, in its lengths, and which block, from 1."""
    nearest, labels = np.full(rays.shape[:-1], np.inf), np.zeros(rays.shape[:-1], np.uint16)
    for label, block in enumerate((*blocks, *ROOM), 1):
        inside = np.linalg.inv(pose(*block.centre, block.yaw)) @ sensor
        directions, half = (
            np.einsum("ij,...j->i...", inside[:3, :3], rays),
            np.divide(block.size, 2),
        )
        with np.errstate(all="ignore"):
            ends = np.array(
                [
                    [(side * half[k] - inside[k, 3]) / directions[k] for k in range(3)]
                    for side in (-1, 1)
                ]
            )
        enters, leaves = ends.min(0).max(0), ends.max(0).min(0)
        is_hit = (enters > 0) & (enters < leaves) & (enters < nearest)
        nearest[is_hit], labels[is_hit] = enters[is_hit], label
    return nearest, labels


def camera_rays(size=(640, 480), k=(500, 500, 320, 240), d=(), model="plumb_bob"):
    fx, fy, cx, cy = k
    matrix = np.array([(fx, 0, cx), (0, fy, cy), (0, 0, 1.0)])
    pixels = np.dstack(np.meshgrid(*map(np.arange, size))).reshape(-1, 1, 2).astype(float)
    if model == "equidistant":
        rays = cv2.fisheye.undistortPoints(pixels, matrix, np.array(d, float))
    elif any(d):
        until = (cv2.TERM_CRITERIA_COUNT, 50, 0)
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        rays = undistort(pixels, matrix, np.array(d, float), R=None, P=None, criteria=until)
    else:
        rays = (pixels - (cx, cy)) / (fx, fy)
    return np.dstack([rays.reshape(size[1], size[0], 2), np.ones(size[::-1])])


def sweep(blocks, sensor, rings=64, steps=1875):
    """A spinning lidar's points, in its own frame. A beam that hits nothing is NaN."""
    turn, tilt = np.meshgrid(
        np.linspace(-np.pi, np.pi, steps), np.radians(np.linspace(-20, 12, rings))
    )
    rays = np.dstack([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)])
    lengths, _ = cast(blocks, sensor, rays)
    return (rays * np.where(np.isfinite(lengths), lengths, np.nan)[..., None]).reshape(-1, 3)


def result_of(labels, count, masks=True, spill=0):
    """What a perfect model finds of the first `count` blocks. Masks spill over by some pixels."""
    instances, boxes = np.zeros_like(labels), []
    for label in range(1, count + 1):
        mask = cv2.dilate(np.uint8(labels == label), np.ones((2 * spill + 1,) * 2, np.uint8))
        instances[(mask > 0) & (instances == 0)] = label
        left, top, width, height = cv2.boundingRect(mask)
        boxes.append((left, top, left + width, top + height))
    return Result(
        *labels.shape[::-1],
        np.array(boxes, np.float32).reshape(-1, 4),
        np.full(count, 0.9, np.float32),
        np.zeros(count, int),
        ["crate"] * count,
        mask_source=SimpleNamespace(label_image=lambda: instances) if masks else None,
    )
