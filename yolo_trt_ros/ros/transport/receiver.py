"""A thread that waits for one subscription's images. rclpy's executor would gather all of the
node's services and timers anew, twice, for every frame."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation

from yolo_trt_ros.core.frame import NewMemory
from yolo_trt_ros.ros.transport import rcl

_FOREVER = -1


class NotForTheExecutor(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Receiver:
    """The subscription's callback group must be a NotForTheExecutor."""

    def __init__(
        self,
        context: Any,
        subscription: Any,
        callback: Callable[[memoryview], None],
        new_memory: NewMemory,
        on_gap: Callable[[], None],
    ) -> None:
        self._taker = rcl.Taker(subscription, new_memory)
        self._subscription, self._callback, self._on_gap = subscription, callback, on_gap
        self._wake = GuardCondition(None, None, context)
        self._wait_set = rclpy_implementation.WaitSet(
            1, 1, 0, 0, 0, len(subscription.event_handlers), context.handle
        )
        self._stopping = False
        self.failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="receive", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            while not self._stopping:
                self._receive()
        except Exception as error:
            self.failure = error

    def _receive(self) -> None:
        self._wait_set.clear_entities()
        self._wait_set.add_subscription(self._subscription.handle)
        self._wait_set.add_guard_condition(self._wake.handle)
        for event in self._subscription.event_handlers:
            event.add_to_wait_set(self._wait_set)
        self._wait_set.wait(_FOREVER)
        for event in self._subscription.event_handlers:
            if event.is_ready(self._wait_set) and (info := event.take_data()):
                event.callback(info)
        if (message := self._taker.take()) is not None:
            if self._taker.follows_a_gap:
                self._on_gap()
            self._callback(message)

    def stop(self) -> None:
        """No callback runs after this."""
        self._stopping = True
        self._wake.trigger()
        self._thread.join()
        self._wait_set.destroy_when_not_in_use()
        self._wake.destroy()
