"""JPEG decoding on the GPU, through nvJPEG's C interface."""

from __future__ import annotations

import ctypes
import logging
import sys
from contextlib import closing
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.errors import DeviceError
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.gpu.memory import Memory

log = logging.getLogger(__name__)
# From nvjpeg.h.
_DEFAULT_BACKEND, _HUFFMAN_ON_GPU, _HARDWARE, _INTERLEAVED_BGR = 0, 2, 3, 6
_STRICT, _INTERPOLATED_CHROMA = 1 << 2, 1 << 5


class _Image(ctypes.Structure):
    _fields_ = (("channels", c_void_p * 4), ("pitches", c_size_t * 4))


def _candidates() -> list[str]:
    """By its versioned name: a Jetson's plain libnvjpeg.so is another library, a libjpeg."""
    name = f"libnvjpeg.so.{the_gpu().driver.get_driver_version() // 1000}"
    from_pip = (path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}"))
    return [name, f"/usr/local/cuda/lib64/{name}", *map(str, from_pip)]


@cached
@in_context
def nvjpeg(in_hardware: bool = False) -> tuple[Any, c_void_p] | None:
    """The library and its handle, which live as long as the process. None if it is missing."""
    backend = _HARDWARE if in_hardware else _DEFAULT_BACKEND
    for name in _candidates():
        try:
            library, handle = ctypes.CDLL(name), c_void_p()
            # An older one lacks the last flag, with which it upsamples colour as libjpeg does.
            for flags in (_STRICT | _INTERPOLATED_CHROMA, _STRICT):
                if not library.nvjpegCreateEx(backend, None, None, flags, byref(handle)):
                    return library, handle
        except (OSError, AttributeError):
            continue
    if not in_hardware:
        log.info("JPEGs are decoded on the CPU, since nvJPEG (%s) does not load", _candidates()[0])
    return None


class JpegDecoder:
    """For one picture at a time. The context must be current."""

    def __init__(self, in_hardware: bool) -> None:
        self._made: list[tuple[str, c_void_p]] = []
        self.is_usable = False
        if not (loaded := nvjpeg(in_hardware)):
            return
        self._library, self._handle = loaded
        try:
            self._set_up(_HARDWARE if in_hardware else _HUFFMAN_ON_GPU)
            self.is_usable = True
            self._try_out()
        except DeviceError as error:
            self._give_up(error)

    def _give_up(self, error: DeviceError) -> None:
        self.is_usable = False
        log.info("JPEGs are decoded on the CPU, since %s", error)

    def _try_out(self) -> None:
        """On some boards nvJPEG loads and parses, and then fails in its half on the device."""
        picture = np.full((64, 64, 3), (40, 120, 200), np.uint8)
        data, found = cv2.imencode(".jpg", picture)[1].tobytes(), np.zeros_like(picture)
        with closing(Memory()) as memory:
            address, stream = memory.device(picture.size).address, the_gpu().new_stream()
            if self.read(data) and self.decode_into(address, picture[0].size, stream):
                the_gpu().driver.memcpy_dtoh_async(found, address, stream)
                stream.synchronize()
                if cv2.absdiff(found, picture).max() > 8:
                    raise DeviceError("nvJPEG gives wrong pixels here")

    def _set_up(self, backend: int) -> None:
        self._decoder = self._new("Decoder", backend)
        self._state = self._new("DecoderState", self._decoder, destroyed_as="JpegState")
        self._call("StateAttachPinnedBuffer", self._state, self._new("BufferPinned", None))
        self._call("StateAttachDeviceBuffer", self._state, self._new("BufferDevice", None))
        self._parsed, self._options = self._new("JpegStream"), self._new("DecodeParams")
        self._call("DecodeParamsSetOutputFormat", self._options, _INTERLEAVED_BGR)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"nvjpeg{name}")(*arguments):
            raise DeviceError(f"nvjpeg{name} failed with status {status}")

    def _new(self, kind: str, *arguments: Any, destroyed_as: str = "") -> c_void_p:
        self._call(f"{kind}Create", self._handle, *arguments, byref(made := c_void_p()))
        self._made.append((destroyed_as or kind, made))
        return made

    def read(self, data: bytes) -> bool:
        """The host's part. False for a file that it does not take. `data` must outlive the rest."""
        if not self.is_usable:
            return False
        handle, decoder, parsed, refusal = self._handle, self._decoder, self._parsed, c_int(1)
        try:
            self._call("JpegStreamParse", handle, data, c_size_t(len(data)), 0, 0, parsed)
            self._call("DecoderJpegSupported", decoder, parsed, self._options, byref(refusal))
            if not refusal:
                self._call("DecodeJpegHost", handle, decoder, self._state, self._options, parsed)
        except DeviceError:
            return False
        return not refusal

    def decode_into(self, address: int, step: int, stream: Any) -> bool:
        """What `read` took, as BGR. After a failure, it takes nothing more."""
        common, on = (self._handle, self._decoder, self._state), c_void_p(stream.handle)
        image = _Image((c_void_p * 4)(address), (c_size_t * 4)(step))
        try:
            self._call("DecodeJpegTransferToDevice", *common, self._parsed, on)
            self._call("DecodeJpegDevice", *common, byref(image), on)
        except DeviceError as error:
            self._give_up(error)
        return self.is_usable

    def close(self) -> None:
        self.is_usable = False
        while self._made:
            kind, made = self._made.pop()
            getattr(self._library, f"nvjpeg{kind}Destroy")(made)
