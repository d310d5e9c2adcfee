"""Takes and publishes serialised messages through rcl's C interface.

rclpy would copy each image once more, and hold the GIL through that and all the middleware's
copies, which stalls the model's thread. These structs and functions are the same in Humble and
Jazzy.
"""

import ctypes
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np
from rclpy.impl.implementation_singleton import rclpy_implementation

_NOTHING_TO_TAKE = 401  # RCL_RET_SUBSCRIPTION_TAKE_FAILED


class _Allocator(ctypes.Structure):
    _fields_ = (("functions_and_state", ctypes.c_void_p * 5),)


class _Serialised(ctypes.Structure):
    _fields_ = (
        ("buffer", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("allocator", _Allocator),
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


def take(subscription: Any) -> memoryview | None:
    """The next message, if any. Its memory is freed with the last view of it."""
    message = _Serialised(allocator=_ALLOCATOR)
    with subscription.handle:
        code = _library.rcl_take_serialized_message(
            ctypes.c_void_p(subscription.handle.pointer), ctypes.byref(message), None, None
        )
    if code == _NOTHING_TO_TAKE:
        return None
    if code:
        raise _failure(f"take a message from {subscription.topic_name}")
    layout = {"data": (message.buffer, True), "shape": (message.length,), "typestr": "|u1"}
    data = np.asarray(SimpleNamespace(__array_interface__=layout))
    weakref.finalize(data, _library.rcutils_uint8_array_fini, ctypes.byref(message)).atexit = False
    return data.data


def publish(publisher: Any, data: bytes) -> None:
    address = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p)
    message = _Serialised(address, len(data), len(data), _ALLOCATOR)
    with publisher.handle:
        code = _library.rcl_publish_serialized_message(
            ctypes.c_void_p(publisher.handle.pointer), ctypes.byref(message), None
        )
    if code:
        raise _failure(f"publish on {publisher.topic_name}")
