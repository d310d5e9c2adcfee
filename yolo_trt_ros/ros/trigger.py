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

PATIENCE_SECONDS = 5.0
MAX_CALLS = 100


class OnDemand:
    """A call waits without holding the executor. `why_not` says why no frame can run."""

    def __init__(self, node: Node, cameras: Sequence[Camera], why_not: Callable[[], str]) -> None:
        self._cameras, self._why_not = cameras, why_not
        self._calls: list[tuple[float, Future]] = []
        wake = node.create_guard_condition(self.settle)
        for camera in cameras:
            camera.thread.on_published = wake.trigger
        node.create_service(
            Trigger, "~/trigger", self._on_call, callback_group=ReentrantCallbackGroup()
        )

    async def _on_call(self, request: Any, response: Any) -> Any:
        refusal = self._why_not() or "too many calls are waiting" * (len(self._calls) >= MAX_CALLS)
        response.success, response.message = (False, refusal) if refusal else await self._ask()
        return response

    def _ask(self) -> Future:
        self._calls.append((time.monotonic(), answer := Future()))
        for camera in self._cameras:
            camera.inbox.wants_a_frame = True
        return answer

    def settle(self) -> None:
        """Answers the calls that can be answered. It must also be called often."""
        for called, answer in self._calls:
            late = [each for each in self._cameras if each.thread.last_published[0] < called]
            is_busy = any(each.thread.is_busy for each in late)
            if not late:
                answer.set_result((True, self._stamps()))
            elif refusal := self._why_not():
                answer.set_result((False, refusal))
            elif not is_busy and time.monotonic() - called > PATIENCE_SECONDS:
                topics = ", ".join(each.topic for each in late)
                problem = f"no usable image came on {topics} within {PATIENCE_SECONDS:g} s"
                answer.set_result((False, f"{problem}; see /diagnostics"))
            else:
                for each in late:
                    # Its frame was a bad one, so it takes another.
                    each.thread.want_a_frame_since(called)
        self._calls = [call for call in self._calls if not call[1].done()]
        for camera in () if self._calls else self._cameras:
            camera.inbox.wants_a_frame = False

    def _stamps(self) -> str:
        headers = {each.name: each.thread.last_published[1] for each in self._cameras}
        return ", ".join(
            f"{name} {header.sec}.{header.nanosec:09}".strip() for name, header in headers.items()
        )
