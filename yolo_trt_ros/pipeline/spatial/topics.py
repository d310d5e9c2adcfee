"""The stage that publishes 3D: boxes, their markers, and clouds of points, tracks and keypoints."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence

import numpy as np

from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.cdr import CdrWriter, header_bytes, string
from yolo_trt_ros.io.markers import ARROW, CUBE, MARKER_ARRAY, TEXT, MarkerArray
from yolo_trt_ros.io.point_cloud import POINT_CLOUD, write_cloud
from yolo_trt_ros.pipeline.detections import keypoint_cloud
from yolo_trt_ros.pipeline.priority_lock import NUMPY_WORK
from yolo_trt_ros.pipeline.shapes import colour_of
from yolo_trt_ros.pipeline.spatial.locator import Located
from yolo_trt_ros.pipeline.stage import FrameContext, Stage, Topic

MIN_MARKER_SIZE = 0.02
MIN_ARROW_SPEED, ARROW_WIDTHS = 0.1, (0.06, 0.06)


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
    markers, sizes = MarkerArray(header), np.maximum(objects.sizes(), MIN_MARKER_SIZE).tolist()
    for row, (index, pose) in enumerate(zip(objects.detections.tolist(), _poses(located).tolist())):
        track_id = ids[index]
        rgb = [value / 255 for value in colour_of(int(track_id or result.class_ids[index]))]
        markers.add("boxes", index, CUBE, pose, sizes[row], (*rgb, 0.5))
        text = f"{result.labels[index]} {track_id or ''}".strip()
        markers.add("labels", index, TEXT, pose, text=text)
        if speeds[row] >= MIN_ARROW_SPEED:
            arrow = (*pose[:3], *_pointing_along(velocities[row]))
            scale = (speeds[row], *ARROW_WIDTHS)
            markers.add("velocities", index, ARROW, arrow, scale, (*rgb, 1.0))
    return markers.to_bytes()


def _keypoints(result: Result, context: FrameContext) -> bytes:
    assert result.keypoints is not None
    header, objects, *_ = context.located
    scores = result.keypoints[objects.detections, :, 2]
    return keypoint_cloud(header, objects.keypoints(), scores, objects.detections)


def _identities(result: Result, rows: np.ndarray) -> dict[str, np.ndarray]:
    ids = np.array(result.track_id_list(), int)
    return {"class_id": result.class_ids[rows], "id": ids[rows], "detection": rows}


def _object_points(result: Result, context: FrameContext) -> bytes:
    header, objects, *_ = context.located
    points, rows = objects.points()
    return write_cloud(
        header, points, **_identities(result, objects.detections[rows]), **objects.colours()
    )


def _tracks(result: Result, context: FrameContext) -> bytes:
    header, objects, (positions, velocities), *_ = context.located
    columns = dict(zip(("vx", "vy", "vz"), velocities.T))
    return write_cloud(header, positions, **columns, **_identities(result, objects.detections))


def _locked(write: Callable[[Result, FrameContext], bytes]) -> Callable[..., bytes]:
    return NUMPY_WORK.hold(is_urgent=False)(write)


class SpatialTopics(Stage):
    needs = ("3d", "boxes")
    topics = (
        Topic("detections_3d", "vision_msgs/msg/Detection3DArray", _locked(detection_array_3d)),
        Topic("markers", MARKER_ARRAY, _locked(marker_array), ["velocities"]),
        Topic("object_points", POINT_CLOUD, _locked(_object_points)),
        Topic("tracks", POINT_CLOUD, _locked(_tracks), ["track_ids", "velocities"]),
        Topic("keypoints_3d", POINT_CLOUD, _locked(_keypoints), ["keypoints"]),
    )
