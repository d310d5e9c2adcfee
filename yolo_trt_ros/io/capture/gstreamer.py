"""A GStreamer pipeline, such as a Jetson's CSI camera, through the system's Python bindings."""

from __future__ import annotations

import ctypes
import re
import time
from collections.abc import Generator
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.core.frame import Frame, NewMemory

SILENT_SECONDS, POLL_SECONDS = 5.0, 0.1
_RGB = {"BGRx": "bgra8", "BGRA": "bgra8", "RGBx": "rgba8", "RGBA": "rgba8", "BGR": "bgr8"}
_YUV = {"NV12": "nv12", "YUY2": "yuyv", "UYVY": "uyvy"}
_ENCODINGS = {**_RGB, "RGB": "rgb8", "GRAY8": "mono8", "GRAY16_LE": "mono16", **_YUV}
# These pass unconverted. Our own conversion of YUV is BT.601's.
_CAPS = "video/x-raw,format={{{}}};video/x-raw,colorimetry=bt601,format={{{}}}".format(
    ",".join(name for name in _ENCODINGS if name not in _YUV), ",".join(_YUV)
)
_OWN_SINK = re.compile(r"!\s*(appsink|autovideosink|fakesink)\b[^!]*$")


def _gst() -> Any:
    # Otherwise GStreamer's libunwind takes this one's place, and the next C++ exception aborts.
    ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    try:
        import gi

        gi.require_version("Gst", "1.0")
        from gi.repository import Gst
    except (ImportError, ValueError) as error:
        raise InputError(
            f"a pipeline needs GStreamer's Python bindings ({one_line(error)}); run `sudo apt "
            "install python3-gst-1.0 gstreamer1.0-plugins-base`"
        ) from None
    Gst.init(None)
    return Gst


def parsed(text: str) -> Any:
    gst = _gst()
    whole = f'{_OWN_SINK.sub("", text)} ! videoconvert ! appsink name=ours caps="{_CAPS}"'
    try:
        return gst.parse_launch_full(whole, None, gst.ParseFlags.FATAL_ERRORS)
    except RuntimeError as error:  # GLib's errors are these
        cause = getattr(error, "message", error)
        raise InputError(f"{cause}; try it with gst-launch-1.0") from None


def _frame_of(gst: Any, sample: Any, memory: NewMemory) -> Frame:
    caps, buffer = sample.get_caps().get_structure(0), sample.get_buffer()
    (_, width), (_, height) = caps.get_int("width"), caps.get_int("height")
    encoding, (_, mapped) = _ENCODINGS[caps.get_string("format")], buffer.map(gst.MapFlags.READ)
    try:
        pixels = memory(mapped.size)
        pixels[:] = np.frombuffer(mapped.data, np.uint8)
    finally:
        buffer.unmap(mapped)
    rows = height * 3 // 2 if encoding == "nv12" else height
    return Frame(pixels, encoding, width, height, len(pixels) // rows)


def pipeline_frames(text: str, memory: NewMemory) -> Generator[tuple[Frame, float], None, None]:
    """Each with its age. One that is not live plays at its own speed, and ends."""
    gst, pipeline = _gst(), parsed(text)
    sink = pipeline.get_by_name("ours")
    try:
        is_live = pipeline.set_state(gst.State.PAUSED) == gst.StateChangeReturn.NO_PREROLL
        sink.set_property("sync", not is_live)
        sink.set_property("max-buffers", 1)
        pipeline.set_state(gst.State.PLAYING)
        last = time.monotonic()
        while time.monotonic() - last < SILENT_SECONDS:
            if sample := sink.emit("try-pull-sample", int(POLL_SECONDS * gst.SECOND)):
                frame = _frame_of(gst, sample, memory)
                taken = sample.get_segment().to_running_time(
                    gst.Format.TIME, sample.get_buffer().pts
                )
                clock = pipeline.get_clock()
                now = clock.get_time() - pipeline.get_base_time() if clock and is_live else 0
                yield frame, max(now - taken, 0) / gst.SECOND
                last = time.monotonic()
            elif message := pipeline.get_bus().pop_filtered(gst.MessageType.ERROR):
                raise InputError(one_line(message.parse_error()[0].message).rstrip("."))
            elif sink.get_property("eos") and not is_live:
                return
            elif sink.get_property("eos"):
                break
        raise InputError("it has stopped")
    finally:
        pipeline.set_state(gst.State.NULL)
