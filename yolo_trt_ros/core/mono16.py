"""Turns 16-bit grey into 8 bits. Thermal and 12-bit cameras use little of the range."""

from __future__ import annotations

import re

import cv2
import numpy as np

from yolo_trt_ros.core.errors import InputError

FULL_RANGE = (0.0, 65535.0)
DIM_SPAN = 1 << 14
# One count is never stretched over several grey levels, which would only show noise.
LEAST_SPAN = 255
# What lies this many times the span of most pixels away from them is an outlier.
OUTLIER_SPANS = 6
_SAMPLES_A_SIDE = 128


def range_in_use(counts: np.ndarray) -> tuple[float, float]:
    """FULL_RANGE unless the picture is dim. Dead or hot pixels, or a flame, do not count."""
    down, across = (max(side // _SAMPLES_A_SIDE, 1) for side in counts.shape)
    samples = counts[::down, ::across]
    low, bulk_low, bulk_high, high = np.percentile(samples, (0.1, 5, 95, 99.9))
    reach = OUTLIER_SPANS * max(bulk_high - bulk_low, LEAST_SPAN)
    # Against a background that is quite flat, whatever stands out is the picture.
    if bulk_high > bulk_low and (low < bulk_low - reach or high > bulk_high + reach):
        is_near = (samples >= bulk_low - reach) & (samples <= bulk_high + reach)
        low, high = np.percentile(samples[is_near], (0.1, 99.9))
    if high - low >= DIM_SPAN:
        return FULL_RANGE
    span = max(high - low, LEAST_SPAN)
    low = max((low + high - span) / 2, 0)
    return float(low), float(low + span)


def to_8_bits(counts: np.ndarray, low: float, high: float) -> np.ndarray:
    gain = 255 / (high - low)
    return cv2.addWeighted(counts, gain, counts, 0, -low * gain, dtype=cv2.CV_8U)


def parse_range(given: object) -> tuple[float, float] | None:
    """Two numbers, as a list or as text. None if it is empty."""
    words = re.findall(r"[^\s,\[\]()'\"]+", "" if given is None else str(given))
    try:
        low, high = map(float, words) if words else FULL_RANGE
    except ValueError:
        low = high = 0
    if not FULL_RANGE[0] <= low < high <= FULL_RANGE[1]:
        raise InputError(
            f"mono16_range is {str(given)[:80]}; give the values for black and for white, from 0 "
            "to 65535, such as 0,4095"
        )
    return (low, high) if words else None
