"""Our own calls into rcl: serialised messages in and out without copies, outside the GIL.

rclpy holds the GIL through all the middleware's copies, which stalls the model's thread, and its
`bytes` would cost two copies more on the way to the GPU. These structs and functions are the same
in Humble and Jazzy.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation

from yolo_trt_ros.core.frame import NewMemory, plain_memory

_Deallocate = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_Reallocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
_UNNUMBERED = (0, (1 << 64) - 1)
_NOTHING_TO_TAKE = 401  # RCL_RET_SUBSCRIPTION_TAKE_FAILED
_FOREVER = -1


class _Allocator(ctypes.Structure):
    _fields_ = (
        ("allocate", ctypes.c_void_p),
        ("deallocate", _Deallocate),
        ("reallocate", _Reallocate),
        ("zero_allocate", ctypes.c_void_p),
        ("state", ctypes.c_void_p),
    )


class _Serialised(ctypes.Structure):
    _fields_ = (
        ("buffer", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("allocator", _Allocator),
    )


class _MessageInfo(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("publication_number", ctypes.c_uint64),
        ("reception_number", ctypes.c_uint64),
        ("implementation", ctypes.c_void_p),
        ("publisher", ctypes.c_uint64 * 2),
        ("rest", ctypes.c_uint64 * 4),  # Humble's publisher is longer
    )


class _ErrorText(ctypes.Structure):
    _fields_ = (("text", ctypes.c_char * 1024),)


# Looking symbols up through rclpy's own module finds the very libraries that it uses.
_library = ctypes.CDLL(rclpy_implementation.__file__)
_library.rcutils_get_default_allocator.restype = _Allocator
_library.rcutils_get_error_string.restype = _ErrorText
_ALLOCATOR = _library.rcutils_get_default_allocator()


def _failure(action: str) -> RuntimeError:
    text = _library.rcutils_get_error_string().text.decode(errors="replace")
    _library.rcutils_reset_error()
    return RuntimeError(f"ROS could not {action}: {text}")


class Taker:
    """Has the middleware write each message into bytes that `new_memory` gives it."""

    def __init__(self, subscription: Any, new_memory: NewMemory) -> None:
        self._subscription, self._new_memory = subscription, new_memory
        self._memory = plain_memory(0)
        self._failure: Exception | None = None
        self._info = _MessageInfo()
        self._last = (0, 0, 0)  # the publisher, and its number for the message
        self.follows_a_gap = False  # of the message that was taken last
        self._allocator = _library.rcutils_get_default_allocator()
        self._allocator.reallocate = _Reallocate(self._reallocate)
        self._allocator.deallocate = _Deallocate(lambda address, state: None)

    def _reallocate(self, address: int | None, size: int, state: int | None) -> int | None:
        try:
            previous, self._memory = self._memory[:size], self._new_memory(size)
        except Exception as error:  # it cannot pass through C
            self._failure = error
            return None
        self._memory[: len(previous)] = previous
        return int(self._memory.ctypes.data)

    def take(self) -> memoryview | None:
        """The next message, if there is one."""
        message, handle = _Serialised(allocator=self._allocator), self._subscription.handle
        with handle:
            code = _library.rcl_take_serialized_message(
                ctypes.c_void_p(handle.pointer),
                ctypes.byref(message),
                ctypes.byref(self._info),
                None,
            )
        memory, self._memory = self._memory, plain_memory(0)
        if code == _NOTHING_TO_TAKE:
            return None
        if code:
            raise _failure(f"read {self._subscription.topic_name}") from self._failure
        (first, second), number = self._info.publisher, self._info.publication_number
        is_same = (first, second) == self._last[:2] and number not in _UNNUMBERED
        self.follows_a_gap = is_same and number > self._last[2] + 1
        self._last = (first, second, number)
        return memory.data[: message.length]


def publish(publisher: Any, data: bytes | bytearray | memoryview) -> None:
    address = np.frombuffer(data, np.uint8).ctypes.data
    message = _Serialised(address, len(data), len(data), _ALLOCATOR)
    with publisher.handle:
        code = _library.rcl_publish_serialized_message(
            ctypes.c_void_p(publisher.handle.pointer), ctypes.byref(message), None
        )
    if code:
        raise _failure(f"publish on {publisher.topic_name}")


class NotForTheExecutor(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Receiver:
    """A thread for one subscription, whose callback group must be a NotForTheExecutor. rclpy's
    executor would gather all of the node's services and timers anew, twice, for every frame."""

    def __init__(
        self,
        context: Any,
        subscription: Any,
        callback: Callable[[memoryview], None],
        new_memory: NewMemory,
        on_gap: Callable[[], None],
    ) -> None:
        self._taker = Taker(subscription, new_memory)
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
