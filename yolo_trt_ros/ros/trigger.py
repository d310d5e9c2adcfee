"""~/trigger: with `on_demand`, each camera runs one fresh frame for each call."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from yolo_trt_ros.ros.camera import Camera
from yolo_trt_ros.ros.inbox import is_before

PATIENCE_SECONDS = 5.0
MAX_CALLS = 100


def _has_published_since(camera: Camera, since: float, stamp: int) -> bool:
    arrived, header = camera.worker.last_published
    return arrived >= since and not is_before(header.nanoseconds, stamp)


class OnDemand:
    """A call waits without holding the executor. `why_not` says why no frame can run."""

    def __init__(self, node: Node, cameras: Sequence[Camera], why_not: Callable[[], str]) -> None:
        self._cameras, self._why_not = cameras, why_not
        self._clock = node.get_clock()
        self._calls: list[tuple[float, int, Future]] = []  # on the steady clock, and on ROS's
        wake = node.create_guard_condition(self.settle)
        for camera in cameras:
            camera.worker.on_published = lambda: wake.trigger() if self._calls else None
        node.create_service(
            Trigger, "~/trigger", self._on_call, callback_group=ReentrantCallbackGroup()
        )

    async def _on_call(self, request: Any, response: Any) -> Any:
        refusal = self._why_not() or "too many calls are waiting" * (len(self._calls) >= MAX_CALLS)
        response.success, response.message = (False, refusal) if refusal else await self._ask()
        return response

    def _ask(self) -> Future:
        self._calls.append((time.monotonic(), self._clock.now().nanoseconds, answer := Future()))
        for camera in self._cameras:
            camera.inbox.not_before, camera.inbox.has_refused_old = self._calls[0][1] or 1, False
            camera.inbox.wants_a_frame = True
        return answer

    def settle(self) -> None:
        """Answers the calls that can be answered. It must also be called often."""
        for called, stamp, answer in self._calls:
            if outcome := self._outcome(called, stamp):
                answer.set_result(outcome)
        self._calls = [call for call in self._calls if not call[2].done()]
        for camera in self._cameras:
            camera.inbox.not_before = self._calls[0][1] or 1 if self._calls else 0
            if not self._calls:
                camera.inbox.wants_a_frame = False

    def _outcome(self, called: float, stamp: int) -> tuple[bool, str] | None:
        late = [each for each in self._cameras if not _has_published_since(each, called, stamp)]
        is_overdue = time.monotonic() - called > PATIENCE_SECONDS
        if not late:
            locators = [each.locator for each in self._cameras if each.locator]
            if not is_overdue and any(locator.is_waiting for locator in locators):
                return None
            lack = "; ".join(filter(None, (locator.lack() for locator in locators)))
            return not lack, lack or self._stamps()
        if refusal := self._why_not():
            return False, refusal
        if is_overdue and not any(each.worker.is_busy for each in late):
            topics, cause = ", ".join(each.topic for each in late), "see /diagnostics"
            if any(each.inbox.has_refused_old for each in late):
                cause = "all were stamped before the call, so the camera or its clock is late"
            return False, f"no usable image came on {topics} within {PATIENCE_SECONDS:g} s; {cause}"
        for each in late:
            with each.inbox.lock:
                if not (each.worker.is_busy or _has_published_since(each, called, stamp)):
                    each.inbox.wants_a_frame = True  # its frame was a bad one
        return None

    def _stamps(self) -> str:
        headers = {each.name: each.worker.last_published[1] for each in self._cameras}
        return ", ".join(
            f"{name} {header.sec}.{header.nanosec:09}".strip() for name, header in headers.items()
        )
