"""Each track's position and velocity in 3D, under a constant-velocity Kalman filter."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.pipeline.tracking.tracks import NOMINAL_FRAME_SECONDS

# For an object up to a metre long. A longer one, as a car is, moves faster and is placed less well.
POSITION_NOISE, FIRST_SPEED, SPEED_DRIFT = 0.1, 1.0, 0.3  # m, m/s, and m/s within a second
OUTLIER_DEVIATIONS = 4
# A centre wanders as the view changes. So an object stands until it has gone this far, and the way
# that it has gone fades in this time; the slowest speed that shows is their ratio.
STANDING_METRES, WAY_SECONDS = 0.15, 1.5
MAX_TRACKS = 6000
_STATE = np.dtype(
    [(name, float, 3) for name in ("position", "velocity", "way")]
    + [(name, float) for name in ("stamp", "position_variance", "covariance", "velocity_variance")]
    + [("id", int), ("was_outlier", bool), ("cut", float, (2, 3))]
)


class Velocities:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._states = np.zeros(0, _STATE)

    def update(
        self,
        ids: np.ndarray,
        centres: np.ndarray,
        lengths: np.ndarray,
        cut: np.ndarray,
        stamp: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The positions and velocities at `stamp`. For `cut`, see Objects.cut_directions."""
        kept = self._states[abs(stamp - self._states["stamp"]) <= self._timeout][-MAX_TRACKS:]
        scales = np.maximum(lengths, 1) ** 2
        now = np.zeros(len(ids), _STATE)
        now["id"], now["position"], now["stamp"] = ids, centres, stamp
        now["position_variance"] = POSITION_NOISE**2 * scales
        now["velocity_variance"] = FIRST_SPEED**2 * scales**2
        _, ours, theirs = np.intersect1d(ids, kept["id"], assume_unique=True, return_indices=True)
        now[ours] = _advanced(kept[theirs], centres[ours], scales[ours], cut[ours], stamp)
        now["cut"] = cut
        self._states = np.concatenate([np.delete(kept, theirs), now])
        is_moving = (now["way"] ** 2).sum(1) > STANDING_METRES**2 * scales
        return now["position"], now["velocity"] * is_moving[:, None] + 0.0


def _advanced(
    states: np.ndarray, centres: np.ndarray, scales: np.ndarray, cut: np.ndarray, stamp: float
) -> np.ndarray:
    # A sensor that does not stamp its messages counts as 30 Hz.
    seconds = (
        np.maximum(stamp - states["stamp"], 0)
        if stamp
        else np.full(len(states), NOMINAL_FRAME_SECONDS)
    )
    drift, speed_variance = SPEED_DRIFT**2 * scales * seconds, states["velocity_variance"]
    variance = states["position_variance"] + seconds * (
        2 * states["covariance"] + seconds * (speed_variance + drift / 3)
    )
    covariance = states["covariance"] + seconds * (speed_variance + drift / 2)
    position = states["position"] + seconds[:, None] * states["velocity"]
    # Where the object is cut off, or was, the position follows and the velocity stands.
    blind = np.where(cut.any(2, keepdims=True), cut, states["cut"])
    position += np.einsum("nki,nkj,nj->ni", blind, blind, centres - position)
    surprise, expected = centres - position, variance + POSITION_NOISE**2 * scales
    is_outlier = (surprise**2).sum(1) > OUTLIER_DEVIATIONS**2 * expected
    # One outlier is skipped, as when something passes in front. After a second, it is the truth.
    has_jumped = is_outlier & states["was_outlier"]
    counts = (seconds > 0) & ~is_outlier
    gain, velocity_gain = counts * variance / expected, counts * covariance / expected
    states["position"] = position + np.where(has_jumped, 1, gain)[:, None] * surprise
    way = states["way"] + seconds[:, None] * states["velocity"] + gain[:, None] * surprise
    longest = 2 * STANDING_METRES * np.sqrt(scales)  # so that one that stops soon stands
    kept = np.exp(-seconds / WAY_SECONDS) / np.maximum(np.linalg.norm(way, axis=1) / longest, 1)
    states["way"] = way * kept[:, None]
    states["velocity"] += velocity_gain[:, None] * surprise
    states["velocity_variance"] += (
        drift - velocity_gain * covariance + has_jumped * FIRST_SPEED**2 * scales
    )
    states["position_variance"] = variance * (1 - gain)
    states["covariance"] = covariance * (1 - gain)
    states["stamp"] = np.maximum(stamp, states["stamp"])
    states["was_outlier"] = is_outlier & ~has_jumped
    return states
