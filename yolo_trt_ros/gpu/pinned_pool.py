"""Pinned buffers that are lent out as arrays, so that frames and masks need no copy on the host."""

from __future__ import annotations

import atexit
import threading
import warnings
import weakref
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.gpu.context import in_context
from yolo_trt_ros.gpu.memory import PinnedBuffer

# What is still lent at exit may be in use to the last, so it is left for the system to free.
atexit.register(warnings.filterwarnings, "ignore", "pagelocked_host_allocation in out-of-thread")


class Loans(NamedTuple):
    buffers: int
    size: int


class PinnedPool:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._free: list[PinnedBuffer] = []
        self._lent: dict[int, tuple[weakref.ref[np.ndarray], PinnedBuffer]] = {}  # by the ref's id
        self._lent_bytes = 0
        # The end of a loan only appends here. In Python code there, a Ctrl-C would be lost.
        self._ended: list[weakref.ref[np.ndarray]] = []
        self._closed = False
        self._lock = threading.RLock()

    def loans(self) -> Loans:
        with self._lock:
            self._take_back()
            return Loans(len(self._lent), self._lent_bytes)

    def lend(self, size: int) -> np.ndarray:
        """Bytes that come back when the last view of them is gone."""
        buffer = self._take(size)
        # Every view of `flat` keeps `flat` itself alive, since a memoryview ends numpy's base
        # chain.
        flat = np.frombuffer(memoryview(buffer.bytes), np.uint8, size)
        with self._lock:
            if self._closed:
                _free_after(flat, buffer)
            else:
                loan = weakref.ref(flat, self._ended.append)
                self._lent[id(loan)] = loan, buffer
                self._lent_bytes += buffer.size
        return flat

    def _take(self, size: int) -> PinnedBuffer:
        with self._lock:
            self._take_back()
            buffer = self._free.pop() if self._free else None
        if buffer and buffer.size >= size:
            return buffer
        if buffer:
            in_context(buffer.free)()
        return in_context(PinnedBuffer)(size)

    def _take_back(self) -> None:
        while self._ended and not self._closed:
            _, buffer = self._lent.pop(id(self._ended.pop(0)))
            self._lent_bytes -= buffer.size
            self._free.append(buffer)

    def device_address(self, array: np.ndarray) -> int | None:
        """Where the GPU finds the array, if it lies in one piece within a loan."""
        if self._lent and array.flags.c_contiguous:
            start = array.ctypes.data
            with self._lock:
                for _, buffer in self._lent.values():
                    if 0 <= (offset := start - buffer.host_address) < buffer.size:
                        return buffer.address + offset
        return None

    def close(self) -> None:
        """The context must be current. What is still lent is freed when its loan ends."""
        with self._lock:
            self._closed = True
            while self._lent:
                loan, buffer = self._lent.popitem()[1]
                if (flat := loan()) is None:
                    buffer.free()
                else:
                    _free_after(flat, buffer)
            while self._free:
                self._free.pop().free()


def _free_after(flat: np.ndarray, buffer: PinnedBuffer) -> None:
    weakref.finalize(flat, in_context(buffer.free)).atexit = False
