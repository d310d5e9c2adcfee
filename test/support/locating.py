"""A Locator whose messages and faults are kept."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from support import world
from support.bags import serialised
from support.sensor_messages import info_message, tf_message
from yolo_trt_ros import Frame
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
        sensor = {} if given.keys() & {"cloud_topic", "ground_frame"} else {"depth_topic": "/depth"}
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

    def image(self, result, stamp=1.0, frame=None):
        header = Header(*divmod(round(stamp * 1e9), 10**9), b"camera")
        result = (
            replace(result, track_ids=7 + np.arange(len(result))) if self.is_tracking else result
        )
        layout = SimpleNamespace(heads=(), task="detect" if result.keypoints is None else "pose")
        model = SimpleNamespace(names=self.names, layout=layout)
        work, needed = self.pipeline._work(model)
        context = FrameContext(header, model, None, work=work, frame=frame, needed=needed)
        self.locator.run(result, context)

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


def picked(turn, size=(0.3, 0.12, 0.08), registered=False, hidden=None):
    """A block that is turned so before the camera. `world` turns the camera about it instead."""
    block, in_camera = world.Block((0, 0, 5), size), np.eye(4)
    in_camera[:3] = np.column_stack([turn, (0.05, -0.03, 0.8)])
    depth, labels = world.cast(
        [block], world.pose(z=5) @ np.linalg.inv(in_camera), world.camera_rays()
    )
    given = {"depth_camera_info_topic": "/own"} if registered else {}
    locating, picture = Locating(full_objects=True, **given), np.zeros((480, 640, 3), np.uint8)
    locating.locator.add_camera_info("depth_camera_info_topic", info_message())
    picture[..., 2], picture[:, 350:, 0] = 200, 50
    locating.depth(
        np.where(labels == 1, depth + np.random.default_rng(0).normal(0, 0.001, depth.shape), 3)
    )
    locating.image(replace(world.result_of(labels, 1), hidden=hidden), frame=Frame(picture))
    return locating, np.count_nonzero(labels == 1)
