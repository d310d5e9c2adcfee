"""Between a picture's pixels and rays, by the whole CameraInfo (REP 104)."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.geometry_messages import CameraInfo

FISHEYE_MODELS = ("equidistant", "fisheye")
_POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial", "")
_TABLE_CELLS = 256
MAX_OFF_CENTRE = 0.095  # as a share of the picture


class CameraModel:
    """A ray is the x and y of its point at depth 1. `origin` is where all rays start, which is
    not the frame's origin for the second camera of a stereo pair."""

    def __init__(self, info: CameraInfo, is_rectified: bool, size: tuple[int, int]) -> None:
        self.size, self.origin = size, np.zeros(3)
        matrix, projection = np.reshape(info.k, (3, 3)), np.reshape(info.p, (3, 4))
        if (is_rectified or not matrix[0, 0] > 0) and projection[0, 0] > 0:
            matrix = projection[:, :3]
        is_finite = np.isfinite([*info.k, *info.p, *info.d]).all()
        if not (is_finite and matrix[0, 0] > 0 and matrix[1, 1] > 0 and all(info.size)):
            raise FrameError(
                "the CameraInfo has no focal length; calibrate the camera", "no calibration"
            )
        _check_centre(info)
        focal, centre = matrix.diagonal()[:2], matrix[:2, 2]
        if is_rectified and projection[0, 0] > 0:
            depth = projection[2, 3]
            self.origin = -np.append((projection[:2, 3] - centre * depth) / focal, depth)
        corner, scale = _window(info, size)
        self._focal = (focal / info.binning * scale).tolist()
        self._centre = (((centre - corner) / info.binning + 0.5) * scale - 0.5).tolist()
        self._is_fisheye = not is_rectified and info.distortion_model in FISHEYE_MODELS
        self._d = () if is_rectified else _coefficients(info)
        self._is_distorted = self._is_fisheye or any(self._d)

    def _distorted(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        r2 = x * x + y * y
        if self._is_fisheye:
            (k1, k2, k3, k4), radius = self._d[:4], np.sqrt(r2) + 1e-12
            angle = np.arctan(radius)
            a2 = angle * angle
            gain = angle / radius * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))
            return x * gain, y * gain
        k1, k2, p1, p2, k3, k4, k5, k6 = self._d
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        gain += 2 * (p1 * y + p2 * x)
        return x * gain + p2 * r2, y * gain + p1 * r2

    def _undistorted(self, seen: np.ndarray) -> np.ndarray:
        """By Newton's method. NaN where the model folds back before it reaches the pixel."""
        rays, step = seen.copy(), 1e-6
        for _ in range(20):
            now = np.array(self._distorted(*rays))
            a, c = (self._distorted(rays[0] + step, rays[1]) - now) / step
            b, d = (self._distorted(rays[0], rays[1] + step) - now) / step
            (dx, dy), determinant = seen - now, a * d - b * c
            rays += np.array([d * dx - b * dy, a * dy - c * dx]) / determinant
        is_sound = (np.hypot(dx, dy) < 1e-5) & (determinant > 0) & (a + d > 0)
        return np.where(is_sound, rays, np.nan)

    @cached_property
    def _table(self) -> np.ndarray:
        """The rays at the corners of a grid over the picture, as x + iy."""
        u, v = np.meshgrid(*(np.linspace(-1, side, _TABLE_CELLS + 1) for side in self.size))
        with np.errstate(all="ignore"):
            x, y = self._undistorted(np.array(self._pinhole_rays(u, v)))
        return np.asarray(x + 1j * y, np.complex64).ravel()

    @cached_property
    def _widest_square(self) -> float:
        return float(np.nan_to_num(abs(self._table)).max()) ** 2

    @cached_property
    def widest(self) -> float:
        """No ray of the picture has a larger x, to either side."""
        if self._is_distorted:
            return float(np.nan_to_num(abs(self._table.real)).max())
        return float(max(self._centre[0] + 1, self.size[0] - self._centre[0]) / self._focal[0])

    def _pinhole_rays(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (u - self._centre[0]) / self._focal[0], (v - self._centre[1]) / self._focal[1]

    def rays(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._is_distorted:
            return self._pinhole_rays(u, v)
        (across, column), (down, row) = (
            np.modf(((values + 1) * (_TABLE_CELLS / (side + 1))).clip(0, _TABLE_CELLS - 1e-3))
            for values, side in zip((u, v), self.size)
        )
        cell = (row * (_TABLE_CELLS + 1) + column).astype(np.intp)
        a, b, c, d = (
            self._table[k:].take(cell) for k in (0, 1, _TABLE_CELLS + 1, _TABLE_CELLS + 2)
        )
        rays = a + (b - a) * across + (c - a + (d - c - b + a) * across) * down
        return rays.real, rays.imag

    def pixels(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """NaN for a ray so far outside that the distortion would fold it back into the picture."""
        if self._is_distorted:
            x, y = self._distorted(np.where(x * x + y * y <= self._widest_square, x, np.nan), y)
        return x * self._focal[0] + self._centre[0], y * self._focal[1] + self._centre[1]

    @property
    def focal_length(self) -> float:
        return float(self._focal[0])


def _check_centre(info: CameraInfo) -> None:
    """Intrinsics of another resolution are off along both axes alike. A crop seldom is."""
    centre = (info.k[2], info.k[5]) if info.k[0] > 0 else (info.p[2], info.p[6])
    shares = np.divide(centre, info.size)
    is_off = (shares < 0.5 - MAX_OFF_CENTRE).all() or (shares > 0.5 + MAX_OFF_CENTRE).all()
    if is_off and shares.max() <= 1.4 * shares.min():
        raise FrameError(
            f"the CameraInfo is for {info.size[0]}x{info.size[1]} pixels, but its intrinsics for "
            f"about {2 * centre[0]:.0f}x{2 * centre[1]:.0f}; calibrate at this size, or for a crop "
            "give the whole sensor's size and intrinsics with the crop as its roi",
            "intrinsics of another size",
        )


def _coefficients(info: CameraInfo) -> tuple[float, ...]:
    is_known = info.distortion_model in (*_POLYNOMIAL_MODELS, *FISHEYE_MODELS)
    if any(info.d[8:]) or (any(info.d) and not is_known):
        raise FrameError(
            f"the distortion model {info.distortion_model[:40]!r} with {len(info.d)} coefficients "
            "is not plumb_bob, rational_polynomial or equidistant; use the rectified topic",
            "distortion model",
        )
    return (*info.d, *(0.0,) * 8)[:8]


def _window(info: CameraInfo, size: tuple[int, int]) -> tuple[tuple[int, ...], np.ndarray]:
    """The ROI's corner; and the picture's size over the one that the CameraInfo implies."""
    has_roi = all(info.roi[2:]) and tuple(np.multiply(size, info.binning)) != info.size
    corner, window = (info.roi[:2], info.roi[2:]) if has_roi else ((0, 0), info.size)
    width, height = implied = np.maximum(np.floor_divide(window, info.binning), 1)
    if not math.isclose(width / height, size[0] / size[1], rel_tol=0.01):
        raise FrameError(
            f"the CameraInfo describes {width}x{height} pixels but its image has "
            f"{size[0]}x{size[1]}; give that camera's own CameraInfo",
            "another camera's info",
        )
    return corner, size / implied


camera_model = lru_cache(maxsize=64)(CameraModel)
