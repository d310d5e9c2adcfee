"""A Locator whose messages and faults are kept."""

from collections import defaultdict

import numpy as np

from support.bags import serialised
from support.sensor_messages import info_message, tf_message
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.bags.message_types import typestore
from yolo_trt_ros.pipeline.messages.topics import MESSAGE_TYPES
from yolo_trt_ros.pipeline.processed import Processed
from yolo_trt_ros.pipeline.spatial.locator import Locator
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.settings.config import from_parameters


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


class Locating:
    def __init__(self, info=None, names=("crate",), **given):
        sensor = {} if "cloud_topic" in given else {"depth_topic": "/depth"}
        values = from_parameters({"camera_info_topic": "/info", **sensor, **given})
        self.transforms, self.names, self.is_tracking = TransformBuffer(), names, values.tracking
        self.locator = Locator(values, self, self.transforms, 0)
        self.messages, self.faults = defaultdict(list), []
        self.locator.add_camera_info("camera_info_topic", info or info_message())

    def wanted(self, topic):
        return True

    def publish(self, topic, message):
        self.messages[topic].append(typestore().deserialize_cdr(message, MESSAGE_TYPES[topic]))

    def report(self, event, fault):
        self.faults.append(str(fault))

    def tf(self, *links, stamp=None):
        """Static without a stamp."""
        self.transforms.add_message(stamp is None, tf_message(stamp or 0, *links))
        self.locator.publish_ready()

    def depth(self, metres, stamp=1.0, frame="camera"):
        message = serialised(np.float32(metres), stamp, encoding="32FC1", frame_id=frame)
        self.locator.add_measurement(False, message)

    def image(self, result, stamp=1.0):
        header = Header(*divmod(round(stamp * 1e9), 10**9), b"camera")
        ids = [str(k + 7) if self.is_tracking else "" for k in range(len(result))]
        self.locator.add_result(Processed(header, result, result.labels, ids, self.names))

    @property
    def arrays(self):
        return self.messages["detections_3d"]

    @property
    def boxes(self):
        assert self.arrays, self.faults
        return [detection.bbox for detection in self.arrays[-1].detections]

    @property
    def centres(self):
        return np.array([xyz(box.center.position) for box in self.boxes])
