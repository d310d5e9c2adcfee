"""A video as a swaying camera would have taken it."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np


def video_frames(path: Path, count: int) -> list[np.ndarray]:
    capture = cv2.VideoCapture(str(path))
    return [capture.read()[1] for _ in range(count)]


def sway(seconds: float, size: tuple[int, ...]) -> np.ndarray:
    """The 3x3 from the still picture's pixels: 50 px and 2 degrees at about 1 Hz."""
    phases = 2 * np.pi * seconds * np.array([1.0, 0.8, 1.1]) + (0, 1, 2)
    x, y, degrees = np.sin(phases) * (50, 50, 2)
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1)
    return np.vstack([turn + [[0, 0, x], [0, 0, y]], [0, 0, 1]])


def swayed(picture: np.ndarray, seconds: float) -> np.ndarray:
    size = picture.shape[1::-1]
    return cv2.warpAffine(picture, sway(seconds, size)[:2], size, borderMode=cv2.BORDER_REPLICATE)
