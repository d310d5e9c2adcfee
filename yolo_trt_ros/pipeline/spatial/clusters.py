"""Which of the depths under a detection are the object: the nearest substantial cluster."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.pipeline.spatial.samples import Samples

# A gap parts two clusters if it is more than each of: these metres, this share of the distance,
# and this share of the object's narrower side.
GAP_METRES, GAP_OF_DISTANCE, GAP_OF_SIDE = 0.05, 0.02, 0.25
# Fewer of the samples than this do not bridge a gap. Blurred edges of depth images would.
STRAY_SHARE = 0.03
SUBSTANTIAL_SHARE = 0.5  # of the largest cluster
# Without a mask, the middle of the box is the likeliest to be the object.
RIM_WEIGHT = 0.25
NEAR_TRIM, FAR_TRIM = 0.01, 0.02


def _sorted_depths(
    samples: Samples, boxes: np.ndarray, has_masks: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row in order, its holes last and infinite; and the samples' weights."""
    z = np.fmin(samples.z, np.float32(np.inf))
    if has_masks:
        z.sort()
        return z, z < np.inf
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    is_middle = abs(samples.u - centres[:, :1]) < sizes[:, :1] / 4
    is_middle &= abs(samples.v - centres[:, 1:]) < sizes[:, 1:] / 4
    # Positive floats sort as their bits do, so the flag can ride along; argsort is much slower.
    keys = z.view(np.uint32) << 1 | is_middle
    keys.sort()
    z = (keys >> 1).view(np.float32)
    return z, (z < np.inf) * (RIM_WEIGHT + (1 - RIM_WEIGHT) * (keys & 1))


def depth_ranges(
    samples: Samples, boxes: np.ndarray, focal_length: float, has_masks: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's nearest and furthest depth, as columns. Every row must have a sample."""
    count, length = samples.z.shape
    starts, places = np.arange(count)[:, None] * length, np.arange(length)
    z, weights = _sorted_depths(samples, boxes, has_masks)
    last = (z < np.inf).sum(1, keepdims=True) - 1
    z = np.minimum(z, z.take(last + starts))
    reach = (last * STRAY_SHARE).astype(np.intp) + 1
    ahead = z.ravel()[np.minimum(places[:-1] + reach, last) + starts] - z[:, :-1]
    behind = z[:, 1:] - z.ravel()[np.maximum(places[1:] - reach, 0) + starts]
    side = (boxes[:, 2:] - boxes[:, :2]).min(1, keepdims=True) / focal_length
    gap = np.maximum(z[:, :-1] * np.maximum(GAP_OF_SIDE * side, GAP_OF_DISTANCE), GAP_METRES)
    labels = np.zeros((count, length), np.intp)
    np.cumsum(np.minimum(ahead, behind) > gap, 1, out=labels[:, 1:])
    totals = np.bincount((labels + starts).ravel(), weights.ravel(), count * length).reshape(
        count, length
    )
    nearest = (totals >= SUBSTANTIAL_SHARE * totals.max(1, keepdims=True)).argmax(1)[:, None]
    is_object = (labels == nearest) & (places <= last)
    first, members = is_object.argmax(1)[:, None] + starts, is_object.sum(1, keepdims=True)
    near, far = ((members * share).astype(np.intp) for share in (NEAR_TRIM, FAR_TRIM))
    return z.take(first + near), z.take(first + members - 1 - far)
