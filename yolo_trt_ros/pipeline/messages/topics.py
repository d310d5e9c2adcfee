"""A camera's data topics: their types, and how each is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.pipeline.messages import boxes_3d, clouds, detections, images
from yolo_trt_ros.pipeline.processed import Located, Processed

MAX_MONO8_CLASSES = 254
# For more pixels OpenCV wakes its threads, which then spin for longer than the work takes.
LUT_ON_ONE_THREAD = (1 << 18) - 1
MESSAGE_TYPES = {
    "detections": "vision_msgs/msg/Detection2DArray",
    "instance_mask": "sensor_msgs/msg/Image",
    "class_mask": "sensor_msgs/msg/Image",
    "keypoints": "sensor_msgs/msg/PointCloud2",
    "detections_3d": "vision_msgs/msg/Detection3DArray",
    "markers": "visualization_msgs/msg/MarkerArray",
    "object_points": "sensor_msgs/msg/PointCloud2",
    "tracks": "sensor_msgs/msg/PointCloud2",
    "keypoints_3d": "sensor_msgs/msg/PointCloud2",
}
MASK_TOPICS = ("instance_mask", "class_mask")
MASK_LABELS = "class_mask/label_info"


def class_mask(result: Result, labels: np.ndarray, class_count: int) -> np.ndarray:
    dtype = np.uint8 if class_count <= MAX_MONO8_CLASSES else np.uint16
    table = np.zeros(max(256, len(result.class_ids) + 1), dtype)
    table[1 : len(result.class_ids) + 1] = result.class_ids + 1
    if len(table) > 256:
        return np.asarray(table[labels])
    # OpenCV's table look-up is several times as fast as numpy's, but takes only bytes.
    mask, rows = np.empty(labels.shape, dtype), LUT_ON_ONE_THREAD // labels.shape[1]
    for top in range(0, len(labels), rows):
        cv2.LUT(labels[top : top + rows].astype(np.uint8), table, mask[top : top + rows])
    return mask


def mask_label_info(header: Header, names: Sequence[str], threshold: float) -> bytes:
    return detections.label_info(header, ["background", *names], threshold)


def _detections(frame: Processed) -> bytes:
    return detections.detection_array(
        frame.header, frame.result, frame.class_ids, frame.track_ids, frame.refined
    )


def _instance_mask(frame: Processed) -> memoryview | None:
    labels = frame.result.instance_mask
    return None if labels is None else images.mask(frame.header, labels)


def _class_mask(frame: Processed) -> memoryview | None:
    if (labels := frame.result.instance_mask) is None:
        return None
    return images.mask(frame.header, class_mask(frame.result, labels, len(frame.names)))


def _keypoints(frame: Processed) -> bytes | None:
    points = frame.result.keypoints
    return None if points is None else clouds.keypoint_cloud(frame.header, points)


# A mask is None if nobody wanted it yet when its frame was submitted.
WRITERS: dict[str, Callable[[Processed], bytes | memoryview | None]] = {
    "detections": _detections,
    "instance_mask": _instance_mask,
    "class_mask": _class_mask,
    "keypoints": _keypoints,
}
WRITERS_3D: dict[str, Callable[[Located], bytes]] = {
    "detections_3d": boxes_3d.detection_array_3d,
    "object_points": clouds.object_points,
    "tracks": clouds.tracks,
    "keypoints_3d": clouds.keypoints_3d,
    "markers": boxes_3d.marker_array,
}
