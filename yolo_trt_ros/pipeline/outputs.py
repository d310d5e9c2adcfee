"""Where a camera's pipeline sends what it makes: the node's publishers, or a bag."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Header

OVERLAY = "overlay"
# Faults that leave the frame's detections standing.
TRUNCATED, WITHOUT_3D = "at max_detections", "without 3D"


class Outputs(Protocol):
    def wanted(self, topic: str) -> bool:
        """Of a name in MESSAGE_TYPES, or OVERLAY. What nobody wants is not made."""

    def publish(self, topic: str, message: bytes | memoryview) -> None: ...

    def show(self, header: Header, draw: Callable[[], np.ndarray]) -> None:
        """`draw` makes the RGB overlay. It may be called later, on any thread, or never."""

    def report(self, event: str, fault: FrameError) -> None: ...
