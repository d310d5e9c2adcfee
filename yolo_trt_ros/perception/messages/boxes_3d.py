"""vision_msgs/Detection3DArray, and the same boxes as a visualization_msgs/MarkerArray."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

import numpy as np

from yolo_trt_ros.core.header import Header
from yolo_trt_ros.perception.messages.cdr import Message, header_bytes
from yolo_trt_ros.perception.overlay import colour_of
from yolo_trt_ros.perception.processed import Located

MIN_MARKER_SIZE = 0.02
# x is the width of a space, which rviz2 otherwise makes most of a metre.
LABEL_SCALE = (0.05, 0.0, 0.15)
MIN_ARROW_SPEED, ARROW_WIDTHS = 0.1, (0.06, 0.06)
_ARROW, _CUBE, _TEXT_VIEW_FACING = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3


def _poses(located: Located) -> np.ndarray:
    return np.hstack([located.objects.centres(), located.objects.orientations()])


def detection_array_3d(located: Located) -> bytes:
    """Without tracking, each id is the index of its 2D detection."""
    frame, objects, poses = located.processed, located.objects, _poses(located)
    scores, covariances = (
        frame.result.scores[objects.detections],
        objects.covariances().reshape(-1, 36),
    )
    numbers = np.column_stack([scores, poses, covariances, poses, objects.sizes()]).astype("<f8")
    message, header = Message(located.header), header_bytes(located.header)
    message.words(len(objects))
    for row, index in enumerate(objects.detections.tolist()):
        message.put(4, header)
        message.words(1)
        message.string(frame.class_ids[index])
        message.put(8, numbers[row].tobytes())
        message.string(frame.track_ids[index] or str(index))
    return bytes(message)


def _pointing_along(velocity: Sequence[float]) -> tuple[float, ...]:
    """The quaternion that turns x that way."""
    x, y, z = velocity
    turn = (0.0, -z, y, x + math.hypot(x, y, z))
    length = math.hypot(*turn)
    return tuple(part / length for part in turn) if length > 1e-9 else (0.0, 0.0, 1.0, 0.0)


def marker_array(located: Located) -> bytes:
    """The last frame's markers are deleted. Each box gets a cube and a label, and one that moves an
    arrow as long as its way in one second."""
    header, frame, objects = located.header, located.processed, located.objects
    velocities = located.motion[1] if located.motion else np.zeros((len(objects), 3))
    speeds = np.linalg.norm(velocities, axis=1)
    message, sizes = Message(None), np.maximum(objects.sizes(), MIN_MARKER_SIZE).tolist()
    message.words(1 + 2 * len(objects) + int((speeds >= MIN_ARROW_SPEED).sum()))
    _marker(message, header, action=_DELETE_ALL)
    for row, (index, pose) in enumerate(zip(objects.detections.tolist(), _poses(located).tolist())):
        track_id = frame.track_ids[index]
        rgb = [value / 255 for value in colour_of(int(track_id or frame.result.class_ids[index]))]
        _marker(message, header, "boxes", index, _CUBE, pose, sizes[row], (*rgb, 0.5))
        text, white = f"{frame.result.labels[index]} {track_id}".strip(), (1.0,) * 4
        _marker(message, header, "labels", index, _TEXT_VIEW_FACING, pose, LABEL_SCALE, white, text)
        if speeds[row] >= MIN_ARROW_SPEED:
            arrow, scale = (
                (*pose[:3], *_pointing_along(velocities[row])),
                (speeds[row], *ARROW_WIDTHS),
            )
            _marker(message, header, "velocities", index, _ARROW, arrow, scale, (*rgb, 1.0))
    return bytes(message)


def _marker(
    message: Message,
    header: Header,
    namespace: str = "",
    identity: int = 0,
    shape: int = 0,
    pose: Sequence[float] = (0.0,) * 6 + (1.0,),
    scale: Sequence[float] = (0.0,) * 3,
    rgba: Sequence[float] = (0.0,) * 4,
    text: str = "",
    action: int = _ADD,
) -> None:
    message.header(header)
    message.string(namespace)
    message.words(identity, shape, action)
    message.doubles(*pose, *scale)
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
