"""Takes and publishes serialised messages through rcl's C interface.

rclpy holds the GIL through all the middleware's copies, which stalls the model's thread, and its
`bytes` would cost two copies more on the way to the GPU. These structs and functions are the same
in Humble and Jazzy.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from rclpy.impl.implementation_singleton import rclpy_implementation

from yolo_trt_ros.core.frame import NewMemory, plain_memory

_Deallocate = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_Reallocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
_UNNUMBERED = (0, (1 << 64) - 1)
_NOTHING_TO_TAKE = 401  # RCL_RET_SUBSCRIPTION_TAKE_FAILED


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
