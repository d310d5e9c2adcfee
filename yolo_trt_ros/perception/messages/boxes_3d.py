"""vision_msgs/Detection3DArray, and the same boxes as a visualization_msgs/MarkerArray."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from yolo_trt_ros.core.header import Header
from yolo_trt_ros.perception.depth import Box3D
from yolo_trt_ros.perception.messages.cdr import Message
from yolo_trt_ros.perception.overlay import colour_of
from yolo_trt_ros.perception.processed import Processed

MIN_MARKER_SIZE = 0.02
# x is the width of a space, which rviz2 otherwise makes most of a metre.
LABEL_SCALE = (0.05, 0.0, 0.15)
_UNTURNED = (0.0, 0.0, 0.0, 1.0)
_NO_COVARIANCE = (0.0,) * 36
_CUBE, _TEXT_VIEW_FACING = 1, 9
_ADD, _DELETE_ALL = 0, 3


def detection_array_3d(frame: Processed, boxes: Sequence[Box3D]) -> bytes:
    message = Message(frame.header)
    message.words(len(boxes))
    for index, centre, size in boxes:
        message.header(frame.header)
        message.words(1)
        message.string(frame.class_ids[index])
        message.doubles(frame.result.scores[index], *centre, *_UNTURNED, *_NO_COVARIANCE)
        message.doubles(*centre, *_UNTURNED, *size)
        message.string(frame.track_ids[index])
    return bytes(message)


def marker_array(frame: Processed, boxes: Sequence[Box3D]) -> bytes:
    """The last frame's markers are deleted; then each box gets a cube and a label."""
    message, header, result = Message(None), frame.header, frame.result
    message.words(1 + 2 * len(boxes))
    _marker(message, header, action=_DELETE_ALL)
    for index, centre, size in boxes:
        track_id = frame.track_ids[index]
        rgb = [value / 255 for value in colour_of(int(track_id or result.class_ids[index]))]
        scale = [max(side, MIN_MARKER_SIZE) for side in size]
        _marker(message, header, "boxes", index, _CUBE, centre, scale, (*rgb, 0.5))
        text, white = f"{result.labels[index]} {track_id}".strip(), (1.0,) * 4
        _marker(
            message, header, "labels", index, _TEXT_VIEW_FACING, centre, LABEL_SCALE, white, text
        )
    return bytes(message)


def _marker(
    message: Message,
    header: Header,
    namespace: str = "",
    identity: int = 0,
    shape: int = 0,
    position: Sequence[float] = (0.0,) * 3,
    scale: Sequence[float] = (0.0,) * 3,
    rgba: Sequence[float] = (0.0,) * 4,
    text: str = "",
    action: int = _ADD,
) -> None:
    message.header(header)
    message.string(namespace)
    message.words(identity, shape, action)
    message.doubles(*position, *_UNTURNED, *scale)
    message.put(4, struct.pack("<4f", *rgba))
    message.words(0, 0)  # lifetime
    message.append(False)  # frame_locked
    message.words(0, 0)  # points, colors
    message.string("")  # texture_resource
    message.header(Header(0, 0, b""))  # texture: its header, format and data
    message.string("")
    message.words(0, 0)  # ... and uv_coordinates
    message.string(text)
    message.string("")  # mesh_resource
    message.string("")  # mesh_file: its name and data
    message.words(0)
    message.append(False)  # mesh_use_embedded_materials
