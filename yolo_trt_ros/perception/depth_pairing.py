"""Pairs results with depth images, whichever comes first, and publishes 3D boxes."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.camera_info import Intrinsics, read_intrinsics
from yolo_trt_ros.io.image_message import read_depth, read_header
from yolo_trt_ros.perception.depth import locate_in_3d
from yolo_trt_ros.perception.messages.boxes_3d import detection_array_3d, marker_array
from yolo_trt_ros.perception.outputs import WITHOUT_3D, Outputs
from yolo_trt_ros.perception.processed import Processed

DEPTH_HISTORY = 30
RESULT_HISTORY = 5


class DepthPairing:
    """`backlog` is how many frames the results may lag behind the depth images."""

    def __init__(self, values: Mapping[str, Any], outputs: Outputs, backlog: int) -> None:
        self._outputs = outputs
        self._depth_topic, self._info_topic = values["depth_topic"], values["camera_info_topic"]
        self._tolerance = values["depth_tolerance"] * 1e9
        self._depths: deque[tuple[int, bytes | memoryview]] = deque(maxlen=DEPTH_HISTORY + backlog)
        self._results: deque[Processed] = deque()
        self._intrinsics: Intrinsics | None = None

    def add_camera_info(self, message: bytes | memoryview) -> None:
        try:
            self._intrinsics = read_intrinsics(message)
        except FrameError as error:
            self._fault(error)
        self._publish_pairs()

    def add_depth(self, message: bytes | memoryview) -> None:
        try:
            stamp = read_header(message).nanoseconds
        except FrameError as error:
            self._fault(error)
            return
        if self._depths and stamp < self._depths[-1][0]:
            self._depths.clear()
        self._depths.append((stamp, message))
        self._publish_pairs()

    def add_result(self, processed: Processed) -> None:
        self._results.append(processed)
        self._publish_pairs()
        self._give_up(keeping=RESULT_HISTORY)

    def end(self) -> None:
        """No more depth will come, so the nearest that there is must serve."""
        self._publish_pairs(has_ended=True)
        self._give_up(keeping=0)

    def _give_up(self, keeping: int) -> None:
        while len(self._results) > keeping:
            self._results.popleft()
            lacking = f"depth image within depth_tolerance of the image on {self._depth_topic}"
            lacking = lacking if self._intrinsics else f"CameraInfo on {self._info_topic}"
            self._fault(FrameError(f"there is no {lacking}", lacking))

    def _fault(self, error: FrameError) -> None:
        self._outputs.report(WITHOUT_3D, FrameError(f"no 3D: {error}", error.kind))

    def _publish_pairs(self, has_ended: bool = False) -> None:
        if not (self._depths and self._intrinsics):
            return
        for _ in range(len(self._results)):
            processed = self._results.popleft()
            stamp = processed.header.nanoseconds
            depth_stamp, depth = min(self._depths, key=lambda entry: abs(entry[0] - stamp))
            # A depth image that is still to come may be nearer, unless this one is very near.
            settled = self._depths[-1][0] >= stamp or stamp - depth_stamp <= self._tolerance / 4
            if abs(depth_stamp - stamp) > self._tolerance or not (settled or has_ended):
                self._results.append(processed)
                continue
            try:
                boxes = locate_in_3d(processed.result, read_depth(depth), self._intrinsics)
            except FrameError as error:
                self._fault(error)
                continue
            self._outputs.publish("detections_3d", detection_array_3d(processed, boxes))
            if self._outputs.wanted("markers"):
                self._outputs.publish("markers", marker_array(processed, boxes))
