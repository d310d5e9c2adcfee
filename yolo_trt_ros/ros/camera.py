"""One camera of the node: its subscriptions, wired through its worker to its publishers."""

from __future__ import annotations

import posixpath
import time
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from rclpy.node import Node

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.io.bags.snapshots import Recording
from yolo_trt_ros.pipeline.health.stage import Health
from yolo_trt_ros.pipeline.pipeline import Pipeline
from yolo_trt_ros.pipeline.spatial.rig import BESIDE_DEPTH, topics_for_3d
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.pipeline.stage import Shell
from yolo_trt_ros.ros.camera_worker import CameraWorker
from yolo_trt_ros.ros.heartbeat import NodeClock
from yolo_trt_ros.ros.inbox import Inbox
from yolo_trt_ros.ros.inputs_3d import INPUT_DEPTH, Inputs3D
from yolo_trt_ros.ros.publishers import Publishers, annotation_writer
from yolo_trt_ros.ros.source_input import SourceInput
from yolo_trt_ros.ros.statistics import Statistics
from yolo_trt_ros.ros.transport.following import ImageInput
from yolo_trt_ros.ros.transport.qos import resolved
from yolo_trt_ros.settings.config import Config


class Camera:
    def __init__(
        self,
        node: Node,
        name: str,
        config: Config,
        later: Executor,
        transforms: TransformBuffer,
        clock: NodeClock,
        recording: Recording | None,
    ) -> None:
        prefix = f"~/{name}" if name else "~"
        # A source's pictures and CameraInfo are ours to publish, and 3D reads the latter there.
        topic = f"{prefix}/image_raw" if config.source else config.topic
        self.name, self.topic = name, resolved(node, topic)
        self.statistics = statistics = Statistics(self.topic)
        self.inbox = inbox = Inbox(config, statistics)
        self._publishers = Publishers(
            node, prefix, inbox.backlog, later, statistics, clock, recording
        )
        for_3d = topics_for_3d(config, self.topic)
        named: dict[str, Any] = {
            k: resolved(node, v) for k, v in for_3d.items() if k != BESIDE_DEPTH
        }
        own = replace(config, topic=self.topic, **named)
        self.topics = {"topic": without_suffix(self.topic, "/compressed"), **named}
        shell = Shell(
            posixpath.join(node.get_fully_qualified_name(), name),
            inbox.backlog,
            annotations=annotation_writer(),
            recording=recording,
        )
        self.pipeline = Pipeline(own, self._publishers, transforms, shell)
        statistics.on_bad = self.pipeline.stage(Health).note_bad
        self.worker = worker = CameraWorker(self.pipeline, inbox, statistics)
        self.source = (
            SourceInput(node, prefix, config, inbox, worker.frame_memory) if config.source else None
        )
        self._images = self.source or ImageInput(
            node,
            config.topic,
            "/compressed",
            INPUT_DEPTH + inbox.backlog,
            inbox.receive,
            config.transport,
            worker.frame_memory,
            statistics.count_lost,
            inbox.note_loss,
        )
        self.locator = locator = self.pipeline.locator
        self.inputs_3d = (
            Inputs3D(node, for_3d, locator, worker, statistics, inbox.backlog, recording)
            if locator
            else None
        )
        self.use(None)

    def follow(self, active: bool) -> None:
        if isinstance(self._images, ImageInput):
            self._images.look()
        self._images.follow(active)
        if self.inputs_3d:
            self.inputs_3d.follow(active)
        if self.pipeline.reload():
            self.advertise()
        if not active:
            self.statistics.last_arrival = time.monotonic()

    def use(self, loaded: LoadedModel | None) -> None:
        """After this, no frame of ours is with the model before."""
        self._model = loaded.model if loaded else None
        self.worker.between_frames(self.advertise, loaded)

    def advertise(self) -> None:
        self._publishers.advertise(self.pipeline.topics(self._model))

    def discard_waiting(self) -> None:
        self.worker.between_frames(self.inbox.discard, self.worker.loaded)
