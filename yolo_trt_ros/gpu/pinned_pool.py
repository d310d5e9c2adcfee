"""Pinned buffers that are lent out as arrays, so that frames and masks need no copy on the host."""

import atexit
import threading
import warnings
import weakref

import numpy as np

from yolo_trt_ros.gpu.context import PinnedBuffer, in_context

# What is still lent at exit may be in use to the last, so it is left for the system to free.
atexit.register(warnings.filterwarnings, "ignore", "pagelocked_host_allocation in out-of-thread")


class PinnedPool:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._free: list[PinnedBuffer] = []
        self._lent: set[PinnedBuffer] = set()
        self._closed = False
        # Reentrant, because the garbage collector may end a loan in the middle of any method.
        self._lock = threading.RLock()

    @property
    def lent(self) -> set[PinnedBuffer]:
        return self._lent.copy()

    def take(self, size: int) -> PinnedBuffer:
        with self._lock:
            buffer = self._free.pop() if self._free else None
        if buffer and buffer.size >= size:
            return buffer
        if buffer:
            in_context(buffer.free)()
        return in_context(PinnedBuffer)(size)

    def put_back(self, buffer: PinnedBuffer) -> None:
        with self._lock:
            if self._closed:
                in_context(buffer.free)()
            else:
                self._free.append(buffer)

    def lend(self, buffer: PinnedBuffer, size: int) -> np.ndarray:
        """Its first bytes. It comes back when the last view of them is gone."""
        # Every view of `flat` keeps `flat` itself alive, since a memoryview ends numpy's base
        # chain.
        flat = np.frombuffer(memoryview(buffer.bytes), np.uint8, size)
        self._lent.add(buffer)
        weakref.finalize(flat, self._end_loan, buffer).atexit = False
        return flat

    def _end_loan(self, buffer: PinnedBuffer) -> None:
        self._lent.remove(buffer)
        self.put_back(buffer)

    def device_address(self, array: np.ndarray) -> int | None:
        """Where the GPU finds the array, if it lies in one piece within a loan."""
        if self._lent and array.flags.c_contiguous:
            start = array.ctypes.data
            for buffer in self.lent:
                if 0 <= (offset := start - buffer.host_address) < buffer.size:
                    return buffer.address + offset
        return None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._free:
                self._free.pop().free()
