"""Pinned buffers that are lent out as arrays, so that frames and masks need no copy on the host."""

import atexit
import threading
import warnings
import weakref

import numpy as np

from yolo_trt_ros.gpu.context import in_context
from yolo_trt_ros.gpu.memory import PinnedBuffer

# What is still lent at exit may be in use to the last, so it is left for the system to free.
atexit.register(warnings.filterwarnings, "ignore", "pagelocked_host_allocation in out-of-thread")


class PinnedPool:
    """Any thread may use it."""

    def __init__(self) -> None:
        self.lent_bytes = 0
        self._free: list[PinnedBuffer] = []
        self._lent: list[PinnedBuffer] = []
        self._closed = False
        # Reentrant, because the garbage collector may end a loan in the middle of any method.
        self._lock = threading.RLock()

    @property
    def loan_count(self) -> int:
        return len(self._lent)

    def lend(self, size: int) -> np.ndarray:
        """Bytes that come back when the last view of them is gone."""
        buffer = self._take(size)
        # Every view of `flat` keeps `flat` itself alive, since a memoryview ends numpy's base
        # chain.
        flat = np.frombuffer(memoryview(buffer.bytes), np.uint8, size)
        with self._lock:
            self._lent.append(buffer)
            self.lent_bytes += buffer.size
        weakref.finalize(flat, self._end_loan, buffer).atexit = False
        return flat

    def _take(self, size: int) -> PinnedBuffer:
        with self._lock:
            buffer = self._free.pop() if self._free else None
        if buffer and buffer.size >= size:
            return buffer
        if buffer:
            in_context(buffer.free)()
        return in_context(PinnedBuffer)(size)

    def _end_loan(self, buffer: PinnedBuffer) -> None:
        with self._lock:
            self._lent.remove(buffer)
            self.lent_bytes -= buffer.size
            if self._closed:
                in_context(buffer.free)()
            else:
                self._free.append(buffer)

    def device_address(self, array: np.ndarray) -> int | None:
        """Where the GPU finds the array, if it lies in one piece within a loan."""
        if self._lent and array.flags.c_contiguous:
            start = array.ctypes.data
            with self._lock:
                # Backwards, so that a loan which ends meanwhile makes the loop skip no other.
                for buffer in reversed(self._lent):
                    if 0 <= (offset := start - buffer.host_address) < buffer.size:
                        return buffer.address + offset
        return None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._free:
                self._free.pop().free()
