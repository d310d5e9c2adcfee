"""One frame's detections, as they are published."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from yolo_trt_ros.core.header import Header
from yolo_trt_ros.core.result import Result


class Processed(NamedTuple):
    header: Header
    result: Result
    class_ids: Sequence[str]  # names or indices, as `class_id_format` says
    track_ids: Sequence[str]  # each empty without tracking
    class_count: int
