"""Which of the depths under a detection are the object: the nearest substantial cluster."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.perception.spatial.samples import Samples

# A gap parts two clusters if it is more than each of: these metres, this share of the distance,
# and this share of the object's narrower side.
GAP_METRES, GAP_OF_DISTANCE, GAP_OF_SIDE = 0.05, 0.02, 0.25
# Fewer of the samples than this do not bridge a gap. Blurred edges of depth images would.
STRAY_SHARE = 0.03
SUBSTANTIAL_SHARE = 0.5  # of the largest cluster
# Without a mask, the middle of the box is the likeliest to be the object.
RIM_WEIGHT = 0.25
NEAR_TRIM, FAR_TRIM = 0.01, 0.02


def _weights(samples: Samples, boxes: np.ndarray) -> np.ndarray:
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    is_middle = abs(samples.u - centres[:, :1]) < sizes[:, :1] / 4
    is_middle &= abs(samples.v - centres[:, 1:]) < sizes[:, 1:] / 4
    return np.where(is_middle, 1, RIM_WEIGHT)


def depth_ranges(
    samples: Samples, boxes: np.ndarray, focal_length: float, has_masks: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's nearest and furthest depth, as columns. Every row must have a sample."""
    count, length = samples.z.shape
    starts, places = np.arange(count)[:, None] * length, np.arange(length)
    filled = np.nan_to_num(samples.z, nan=np.inf)
    order = filled.argsort(1) + starts
    last = np.isfinite(filled).sum(1, keepdims=True) - 1
    z = filled.take(order.take(np.minimum(places, last) + starts))
    reach = (last * STRAY_SHARE).astype(np.intp) + 1
    ahead = z.take(np.minimum(places[:-1] + reach, last) + starts) - z[:, :-1]
    behind = z[:, 1:] - z.take(np.maximum(places[1:] - reach, 0) + starts)
    side = (boxes[:, 2:] - boxes[:, :2]).min(1, keepdims=True) / focal_length
    gap = np.maximum(z[:, :-1] * np.maximum(GAP_OF_SIDE * side, GAP_OF_DISTANCE), GAP_METRES)
    labels = np.zeros((count, length), np.intp)
    np.cumsum(np.minimum(ahead, behind) > gap, 1, out=labels[:, 1:])
    is_real = places <= last
    weights = is_real if has_masks else is_real * _weights(samples, boxes).take(order)
    totals = np.bincount((labels + starts).ravel(), weights.ravel(), count * length).reshape(
        count, length
    )
    nearest = (totals >= SUBSTANTIAL_SHARE * totals.max(1, keepdims=True)).argmax(1)[:, None]
    is_object = (labels == nearest) & is_real
    first, members = is_object.argmax(1)[:, None] + starts, is_object.sum(1, keepdims=True)
    near, far = ((members * share).astype(np.intp) for share in (NEAR_TRIM, FAR_TRIM))
    return z.take(first + near), z.take(first + members - 1 - far)
