"""vision_msgs/Detection2DArray and LabelInfo, and keypoints as a PointCloud2."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.perception.messages.cdr import Message, header_bytes, string

# The score; an identity pose with a zero covariance; then centre, theta and size.
_HYPOTHESIS_AND_BOX = struct.Struct(f"<d{6 * 8}xd{36 * 8}x5d")
_FLOAT32, _UINT32 = 7, 6
_KEYPOINT_FIELDS = (
    *((name, _FLOAT32) for name in ("x", "y", "z", "score")),
    ("detection", _UINT32),
    ("keypoint", _UINT32),
)


@functools.lru_cache(maxsize=4096)
def _before_score(class_id: str, offset: int) -> bytes:
    """One result and its class, from that offset within 8 bytes up to the next multiple of 8."""
    fields = struct.pack("<I", 1) + string(class_id.encode())
    return fields + bytes(-(offset + len(fields)) % 8)


@functools.lru_cache(maxsize=1024)
def _padded_id(track_id: str) -> bytes:
    field = string(track_id.encode())
    return field + bytes(-len(field) % 4)


def detection_array(
    header: Header, result: Result, class_ids: Sequence[str], track_ids: Sequence[str]
) -> bytes:
    if result.oriented_boxes is None:
        corners = result.boxes.tolist()
        boxes = [((a + c) / 2, (b + d) / 2, c - a, d - b, 0.0) for a, b, c, d in corners]
    else:
        boxes = result.oriented_boxes.tolist()
    message, own_header = Message(header), header_bytes(header)
    message.words(len(boxes))
    parts: list[bytes | bytearray] = [message]
    offset, pack = len(own_header) + 4, _HYPOTHESIS_AND_BOX.pack
    rows = zip_equal(boxes, result.scores.tolist(), class_ids, track_ids)
    for (x, y, width, height, theta), score, class_id, track_id in rows:
        before, after = (
            _before_score(class_id, (offset + len(own_header)) % 8),
            _padded_id(track_id),
        )
        parts += (own_header, before, pack(score, 1.0, x, y, theta, width, height), after)
        offset = len(after)
    return b"".join(parts)


def label_info(header: Header, names: Sequence[str], threshold: float) -> bytes:
    message = Message(header)
    message.words(len(names))
    for index, name in enumerate(names):
        message.put(2, struct.pack("<H", index))
        message.string(name)
    message.put(4, struct.pack("<f", threshold))
    return bytes(message)


def keypoint_cloud(header: Header, keypoints: np.ndarray) -> bytes:
    """z is 0; it is there because point cloud tools expect it."""
    dtype = np.dtype(
        [(name, "<f4" if kind == _FLOAT32 else "<u4") for name, kind in _KEYPOINT_FIELDS]
    )
    points = np.zeros(keypoints.shape[:2], dtype)
    points["x"], points["y"], points["score"] = np.moveaxis(keypoints, 2, 0)
    points["detection"], points["keypoint"] = np.indices(points.shape)
    message = Message(header)
    message.words(1, points.size, len(_KEYPOINT_FIELDS))
    for index, (name, kind) in enumerate(_KEYPOINT_FIELDS):
        message.string(name)
        message.words(4 * index)
        message.append(kind)
        message.words(1)
    message.append(False)  # is_bigendian
    message.words(dtype.itemsize, points.nbytes, points.nbytes)
    return b"".join((message, points.tobytes(), b"\1"))  # is_dense
