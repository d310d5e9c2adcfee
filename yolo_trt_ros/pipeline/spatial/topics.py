"""The stage that publishes 3D: boxes, their markers, and clouds of points, tracks and keypoints."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.cdr import CdrWriter, header_bytes, string
from yolo_trt_ros.io.point_cloud import POINT_CLOUD, write_cloud
from yolo_trt_ros.pipeline.detections import keypoint_cloud
from yolo_trt_ros.pipeline.overlay import colour_of
from yolo_trt_ros.pipeline.priority_lock import NUMPY_WORK
from yolo_trt_ros.pipeline.spatial.locator import Located
from yolo_trt_ros.pipeline.stage import FrameContext, Stage, Topic

MIN_MARKER_SIZE = 0.02
# x is the width of a space, which rviz2 otherwise makes most of a metre.
LABEL_SCALE = (0.05, 0.0, 0.15)
MIN_ARROW_SPEED, ARROW_WIDTHS = 0.1, (0.06, 0.06)
_ARROW, _CUBE, _TEXT_VIEW_FACING = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3
# A Marker's fields that stay empty, in words; an empty string is a 1 and a 0. Before its text:
# lifetime, frame_locked, points, colors, texture_resource, texture and uv_coordinates.
_BEFORE_TEXT = struct.pack("<15I", 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0)
# After it: mesh_resource, mesh_file and mesh_use_embedded_materials.
_AFTER_TEXT = struct.pack("<5I?", 1, 0, 1, 0, 0, False)


def _poses(located: Located) -> np.ndarray:
    return np.hstack([located.objects.centres(), located.objects.orientations()])


def detection_array_3d(result: Result, context: FrameContext) -> bytes:
    """Without tracking, each id is the index of its 2D detection."""
    located, ids, class_ids = context.located, result.track_id_list(), context.class_ids(result)
    objects, poses = located.objects, _poses(located)
    scores = result.scores[objects.detections]
    covariances = objects.covariances().reshape(-1, 36)
    numbers = np.column_stack([scores, poses, covariances, poses, objects.sizes()]).astype("<f8")
    message, start = CdrWriter(located.header), header_bytes(located.header) + struct.pack("<I", 1)
    message.words(len(objects))
    for row, index in enumerate(objects.detections.tolist()):
        identity = str(ids[index] or index)
        message.put(4, start + string(class_ids[index].encode()))
        message.put(8, numbers[row].tobytes() + string(identity.encode()))
    return bytes(message)


def _pointing_along(velocity: Sequence[float]) -> tuple[float, ...]:
    """The quaternion that turns x that way."""
    x, y, z = velocity
    rotation = (0.0, -z, y, x + math.hypot(x, y, z))
    length = math.hypot(*rotation)
    return tuple(part / length for part in rotation) if length > 1e-9 else (0.0, 0.0, 1.0, 0.0)


def marker_array(result: Result, context: FrameContext) -> bytes:
    """The last frame's markers are deleted. Each box gets a cube and a label, and one that moves an
    arrow for its velocity."""
    located, ids = context.located, result.track_id_list()
    header, objects = located.header, located.objects
    velocities = located.motion[1] if located.motion else np.zeros((len(objects), 3))
    speeds = np.linalg.norm(velocities, axis=1)
    message, sizes = CdrWriter(None), np.maximum(objects.sizes(), MIN_MARKER_SIZE).tolist()
    message.words(1 + 2 * len(objects) + int((speeds >= MIN_ARROW_SPEED).sum()))
    _marker(message, header, action=_DELETE_ALL)
    for row, (index, pose) in enumerate(zip(objects.detections.tolist(), _poses(located).tolist())):
        track_id = ids[index]
        rgb = [value / 255 for value in colour_of(int(track_id or result.class_ids[index]))]
        _marker(message, header, "boxes", index, _CUBE, pose, sizes[row], (*rgb, 0.5))
        text, white = f"{result.labels[index]} {track_id or ''}".strip(), (1.0,) * 4
        _marker(message, header, "labels", index, _TEXT_VIEW_FACING, pose, LABEL_SCALE, white, text)
        if speeds[row] >= MIN_ARROW_SPEED:
            arrow = (*pose[:3], *_pointing_along(velocities[row]))
            scale = (speeds[row], *ARROW_WIDTHS)
            _marker(message, header, "velocities", index, _ARROW, arrow, scale, (*rgb, 1.0))
    return bytes(message)


@lru_cache(maxsize=4)
def _marker_start(header: Header, namespace: str) -> bytes:
    return header_bytes(header) + string(namespace.encode())


def _marker(
    message: CdrWriter,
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
    message.put(4, _marker_start(header, namespace))
    message.words(identity, shape, action)
    message.put(
        8, struct.pack("<10d4f", *pose, *scale, *rgba) + _BEFORE_TEXT + string(text.encode())
    )
    message.put(4, _AFTER_TEXT)


def _keypoints(result: Result, context: FrameContext) -> bytes:
    assert result.keypoints is not None
    header, objects, _ = context.located
    scores = result.keypoints[objects.detections, :, 2]
    return keypoint_cloud(header, objects.keypoints(), scores, objects.detections)


def _identities(result: Result, rows: np.ndarray) -> dict[str, np.ndarray]:
    ids = np.array(result.track_id_list(), int)
    return {"class_id": result.class_ids[rows], "id": ids[rows], "detection": rows}


def _object_points(result: Result, context: FrameContext) -> bytes:
    header, objects, _ = context.located
    points, rows = objects.points()
    return write_cloud(header, points, **_identities(result, objects.detections[rows]))


def _tracks(result: Result, context: FrameContext) -> bytes:
    header, objects, (positions, velocities) = context.located
    columns = dict(zip(("vx", "vy", "vz"), velocities.T))
    return write_cloud(header, positions, **columns, **_identities(result, objects.detections))


def _locked(write: Callable[[Result, FrameContext], bytes]) -> Callable[..., bytes]:
    return NUMPY_WORK.hold(is_urgent=False)(write)


class SpatialTopics(Stage):
    needs = ("3d",)
    topics = (
        Topic("detections_3d", "vision_msgs/msg/Detection3DArray", _locked(detection_array_3d)),
        Topic("markers", "visualization_msgs/msg/MarkerArray", _locked(marker_array)),
        Topic("object_points", POINT_CLOUD, _locked(_object_points)),
        Topic("tracks", POINT_CLOUD, _locked(_tracks), ["track_ids"]),
        Topic("keypoints_3d", POINT_CLOUD, _locked(_keypoints), ["keypoints"]),
    )
