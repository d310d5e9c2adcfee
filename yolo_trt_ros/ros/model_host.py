"""The model in use, and the one being loaded to replace it."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from rclpy.node import Node
from vision_msgs.msg import LabelInfo

from yolo_trt_ros.core.header import Header
from yolo_trt_ros.inference.detector import Detector, loaded_of
from yolo_trt_ros.perception.messages.detections import label_info
from yolo_trt_ros.ros.model_loader import ModelLoader
from yolo_trt_ros.ros.parameters import selection_for
from yolo_trt_ros.ros.transport.qos import reliable_publisher
from yolo_trt_ros.ros.worker import Worker
from yolo_trt_ros.system.allocator import return_freed_memory

log = logging.getLogger(__name__)
PROGRESS_LOG_SECONDS = 5.0


class ModelHost:
    def __init__(self, node: Node, worker: Worker) -> None:
        self._node, self._worker = node, worker
        self._label_info = reliable_publisher(node, LabelInfo, "~/label_info", 1, latched=True)
        self.detector: Detector | None = None
        self.parameters: dict[str, Any] = {}  # those that the model in use was loaded with
        self.loader: ModelLoader | None = None
        self._cancelled: list[ModelLoader] = []
        self._progress = ""
        self._progress_logged = 0.0

    def start_loading(self, values: Mapping[str, Any]) -> None:
        self.cancel_loading()
        self._progress, self._progress_logged = "", time.monotonic()
        self.loader = ModelLoader(values)

    def cancel_loading(self) -> None:
        self._cancelled = [loader for loader in self._cancelled if not loader.finished()]
        if self.loader:
            self.loader.cancel()
            self._cancelled.append(self.loader)
        self.loader = None

    def note_progress(self, task: str, share: float) -> None:
        self._progress = f": {task}, {share:.0%}"

    def loading_text(self) -> str:
        """Also logs it now and then."""
        if self.loader is None:
            return ""
        now = time.monotonic()
        text = (
            f"loading {self.loader.parameters['model']} for {now - self.loader.started:.0f} "
            f"s{self._progress}"
        )
        if now - self._progress_logged >= PROGRESS_LOG_SECONDS:
            self._progress_logged = now
            log.info("%s", text)
        return text

    def adopt_loaded(self, values: Mapping[str, Any]) -> None:
        """Put the finished loader's model to work. If this raises, the old model goes on."""
        assert self.loader
        loader, self.loader = self.loader, None
        detector = loader.take()
        try:
            selection = selection_for(values, detector.class_names)
        except Exception:
            detector.close()
            raise
        with self._worker.paused():
            self._worker.loaded, self._worker.selection = loaded_of(detector), selection
            for camera in self._worker.cameras:
                camera.advertise(self._worker.loaded.model)
        previous, self.detector, self.parameters = self.detector, detector, loader.parameters
        self._announce(values)
        if previous:
            previous.close()
        del previous
        return_freed_memory()

    def reselect(self, values: Mapping[str, Any]) -> None:
        if self.detector:
            self._worker.selection = selection_for(values, self.detector.class_names)
            self._announce(values)

    def _announce(self, values: Mapping[str, Any]) -> None:
        assert self.detector
        sec, nanosec = self._node.get_clock().now().seconds_nanoseconds()
        message = label_info(
            Header(sec, nanosec, b""), self.detector.class_names, values["score_threshold"]
        )
        self._label_info.publish(message)

    def facts(self) -> dict[str, str]:
        if self.detector is None:
            return {}
        loaded = loaded_of(self.detector)
        return {
            "model": self.parameters["model"],
            "layout": str(loaded.model.layout),
            "backend": loaded.backend,
            "precision": loaded.precision,
        }

    def unload(self) -> None:
        self.cancel_loading()
        with self._worker.paused():
            self._worker.loaded = None
            for camera in self._worker.cameras:
                camera.advertise(None)
        if self.detector:
            self.detector.close()
        self.detector = None

    def loaders_have_ended(self, timeout: float) -> bool:
        return all(loader.finished(timeout) for loader in self._cancelled)
