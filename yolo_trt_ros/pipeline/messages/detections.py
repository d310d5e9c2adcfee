"""vision_msgs/Detection2DArray and LabelInfo."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.cdr import CdrWriter, header_bytes, string

# The score, and an identity pose with a zero covariance. After the last: centre, theta and size.
_HYPOTHESIS = struct.Struct(f"<d{6 * 8}xd{36 * 8}x")
_HYPOTHESIS_AND_BOX = struct.Struct(f"{_HYPOTHESIS.format}5d")


@functools.lru_cache(maxsize=4096)
def _before_score(class_id: str, offset: int, count: int) -> bytes:
    """The count of results, unless it is 0, and a class; from that offset within 8 bytes up to
    the next multiple of 8."""
    fields = struct.pack("<I", count) * bool(count) + string(class_id.encode())
    return fields + bytes(-(offset + len(fields)) % 8)


@functools.lru_cache(maxsize=1024)
def _padded_id(track_id: str) -> bytes:
    field = string(track_id.encode())
    return field + bytes(-len(field) % 4)


def detection_array(
    header: Header,
    result: Result,
    class_ids: Sequence[str],
    track_ids: Sequence[str],
    refined: Sequence[str] = (),
) -> bytes:
    if result.oriented_boxes is None:
        corners = result.boxes.tolist()
        boxes = [((a + c) / 2, (b + d) / 2, c - a, d - b, 0.0) for a, b, c, d in corners]
    else:
        boxes = result.oriented_boxes.tolist()
    message, own_header = CdrWriter(header), header_bytes(header)
    message.words(len(boxes))
    parts: list[bytes | bytearray] = [message]
    offset, pack = len(own_header) + 4, _HYPOTHESIS_AND_BOX.pack
    rows = zip_equal(boxes, result.scores.tolist(), class_ids, track_ids)
    for row, ((x, y, width, height, theta), score, class_id, track_id) in enumerate(rows):
        second, after = refined[row] if refined else "", _padded_id(track_id)
        before = _before_score(class_id, (offset + len(own_header)) % 8, 2 if second else 1)
        if second and result.refined_scores is not None:
            before += _HYPOTHESIS.pack(score, 1.0) + _before_score(second, 0, 0)
            score = result.refined_scores[row]
        parts += (own_header, before, pack(score, 1.0, x, y, theta, width, height), after)
        offset = len(after)
    return b"".join(parts)


def label_info(header: Header, names: Sequence[str], threshold: float) -> bytes:
    message = CdrWriter(header)
    message.words(len(names))
    for index, name in enumerate(names):
        message.put(2, struct.pack("<H", index))
        message.string(name)
    message.put(4, struct.pack("<f", threshold))
    return bytes(message)
