"""One camera's results become its messages. The node and the replay both go through here."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from yolo_trt_ros.core.header import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.selection import Selection
from yolo_trt_ros.perception.messages import detections, images
from yolo_trt_ros.perception.tracking import Tracker

MAX_MONO8_CLASSES = 254
MESSAGE_TYPES = {
    "detections": "vision_msgs/msg/Detection2DArray",
    "instance_mask": "sensor_msgs/msg/Image",
    "class_mask": "sensor_msgs/msg/Image",
    "keypoints": "sensor_msgs/msg/PointCloud2",
}


def class_mask(result: Result, labels: np.ndarray, class_count: int) -> np.ndarray:
    dtype = np.uint8 if class_count <= MAX_MONO8_CLASSES else np.uint16
    table = np.zeros(max(256, len(result.class_ids) + 1), dtype)
    table[1 : len(result.class_ids) + 1] = result.class_ids + 1
    # OpenCV's table look-up is several times as fast as numpy's, but takes only bytes.
    return (
        np.asarray(cv2.LUT(labels.astype(np.uint8), table)) if len(table) == 256 else table[labels]
    )


@dataclass(frozen=True)
class Processed:
    header: Header
    result: Result
    class_ids: Sequence[str]
    track_ids: Sequence[str]
    class_count: int

    def message(self, topic: str) -> bytes | None:
        """None for a mask that was not asked for when the frame was submitted."""
        header, result = self.header, self.result
        if topic == "detections":
            return detections.detection_array(header, result, self.class_ids, self.track_ids)
        if topic == "keypoints" and result.keypoints is not None:
            return detections.keypoint_cloud(header, result.keypoints)
        labels = result.instance_mask
        if labels is None:
            return None
        if topic == "class_mask":
            labels = class_mask(result, labels, self.class_count)
        return images.image(header, labels)


class Pipeline:
    def __init__(self, class_id_format: str = "name", tracker: Tracker | None = None) -> None:
        self._by_index = class_id_format == "index"
        self._tracker = tracker
        self._last_source: tuple[int, int, int] | None = None

    def process(
        self, header: Header, found: Result, model: Model, selection: Selection
    ) -> Processed:
        result = selection.without_weak(found)
        track_ids = [""] * len(result)
        if self._tracker:
            source = (result.width, result.height, hash(model.names))
            if source != self._last_source:
                self._tracker.reset()
            self._last_source = source
            identities = self._tracker.update(
                header.nanoseconds, found.boxes, found.class_ids, len(result)
            )
            track_ids = list(map(str, identities))
        class_ids = list(map(str, result.class_ids.tolist())) if self._by_index else result.labels
        return Processed(header, result, class_ids, track_ids, len(model.names))
