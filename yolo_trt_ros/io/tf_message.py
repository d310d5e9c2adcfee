"""A serialised tf2_msgs/TFMessage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from yolo_trt_ros.io.cdr_reader import CdrReader

TF_MESSAGE = "tf2_msgs/msg/TFMessage"


class StampedTransform(NamedTuple):
    nanoseconds: int
    parent: str
    child: str
    pose: tuple[float, ...]  # the child's in the parent: x, y, z, and a quaternion's x, y, z, w


def frame_name(frame_id: bytes) -> str:
    """tf2 drops the leading slash that ROS 1 allowed."""
    return frame_id.decode(errors="replace").lstrip("/")


def read_transforms(message: bytes | memoryview) -> Iterator[StampedTransform]:
    reader = CdrReader(message)
    for _ in range(*reader.words("I")):
        header, child = reader.header(), frame_name(reader.string())
        yield StampedTransform(
            header.nanoseconds, frame_name(header.frame_id), child, reader.doubles(7)
        )
