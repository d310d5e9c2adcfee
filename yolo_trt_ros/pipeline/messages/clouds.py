"""Tables of named fields as sensor_msgs/PointCloud2: keypoints, objects' points and tracks."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.cdr import CdrWriter
from yolo_trt_ros.pipeline.processed import Located

_FLOAT32, _UINT32 = 7, 6


def cloud(header: Header, xyz: np.ndarray, **others: np.ndarray) -> bytes:
    """Whole numbers become uint32, and the others float32."""
    columns = {**dict(zip("xyz", xyz.T)), **others}
    kinds = {name: "<f4" if values.dtype.kind == "f" else "<u4" for name, values in columns.items()}
    points = np.zeros(len(xyz), list(kinds.items()))
    message = CdrWriter(header)
    message.words(1, len(points), len(columns))
    for index, (name, values) in enumerate(columns.items()):
        points[name] = values
        message.string(name)
        message.words(4 * index)
        message.append(_FLOAT32 if kinds[name] == "<f4" else _UINT32)
        message.words(1)
    message.append(False)  # is_bigendian
    message.words(points.itemsize, points.nbytes, points.nbytes)
    is_dense = bool(np.isfinite(xyz).all())
    return b"".join((message, points.tobytes(), bytes([is_dense])))


def _keypoints(
    header: Header, xyz: np.ndarray, scores: np.ndarray, detections: np.ndarray
) -> bytes:
    rows, keypoints = np.indices(scores.shape).reshape(2, -1)
    return cloud(
        header,
        xyz.reshape(-1, 3),
        score=scores.ravel(),
        detection=detections[rows],
        keypoint=keypoints,
    )


def keypoint_cloud(header: Header, keypoints: np.ndarray) -> bytes:
    """z is 0; it is there because point cloud tools expect it."""
    return _keypoints(header, keypoints * (1, 1, 0), keypoints[..., 2], np.arange(len(keypoints)))


def keypoints_3d(located: Located) -> bytes:
    objects = located.objects
    assert objects.result.keypoints is not None
    scores = objects.result.keypoints[objects.detections, :, 2]
    return _keypoints(located.header, objects.keypoints(), scores, objects.detections)


def _identities(located: Located) -> dict[str, np.ndarray]:
    detections = located.objects.detections
    class_ids = located.processed.result.class_ids[detections]
    return {"class_id": class_ids, "id": located.track_ids(), "detection": detections}


def object_points(located: Located) -> bytes:
    points, rows = located.objects.points()
    return cloud(located.header, points, **{k: v[rows] for k, v in _identities(located).items()})


def tracks(located: Located) -> bytes:
    assert located.motion
    positions, (vx, vy, vz) = located.motion[0], located.motion[1].T
    return cloud(located.header, positions, vx=vx, vy=vy, vz=vz, **_identities(located))
