"""A Locator whose messages and faults are kept."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from support.bags import serialised
from support.sensor_messages import info_message, tf_message
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.bags.message_types import typestore
from yolo_trt_ros.pipeline.pipeline import TOPICS, Pipeline
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.pipeline.stage import FrameContext
from yolo_trt_ros.settings.config import from_parameters


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


class Locating:
    def __init__(self, info=None, names=("crate",), **given):
        sensor = {} if "cloud_topic" in given else {"depth_topic": "/depth"}
        values = from_parameters({"camera_info_topic": "/info", **sensor, **given})
        self.transforms, self.names, self.is_tracking = TransformBuffer(), names, values.tracking
        self.pipeline = Pipeline(values, self, self.transforms)
        self.locator = self.pipeline.locator
        self.messages, self.faults = defaultdict(list), []
        self.locator.add_camera_info("camera_info_topic", info or info_message())

    def wanted(self, topic):
        return True

    def publish(self, topic, message):
        self.messages[topic].append(typestore().deserialize_cdr(message, TOPICS[topic].type))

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
        result = (
            replace(result, track_ids=7 + np.arange(len(result))) if self.is_tracking else result
        )
        layout = SimpleNamespace(task="detect" if result.keypoints is None else "pose")
        model = SimpleNamespace(names=self.names, layout=layout)
        self.locator.run(
            result, FrameContext(header, model, None, work=self.pipeline._work(model)[0])
        )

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
