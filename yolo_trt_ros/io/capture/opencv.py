"""A V4L2 device, a network stream or a video file, through OpenCV."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import ExitStack

import cv2

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.core.frame import Frame, NewMemory

TIMEOUT_MILLISECONDS = 3000
_TIMEOUTS = (cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, cv2.CAP_PROP_READ_TIMEOUT_MSEC)


def read_frames(name: str, memory: NewMemory) -> Generator[tuple[Frame, float], None, None]:
    """Each with its seconds: on the monotonic clock for a device, else from the stream's start."""
    with ExitStack() as stack:
        if name.startswith("/dev/"):
            capture = cv2.VideoCapture(name, cv2.CAP_V4L2)
        else:
            options = [each for key in _TIMEOUTS for each in (key, TIMEOUT_MILLISECONDS)]
            if "://" in name and hasattr(cv2, "CAP_PROP_N_THREADS"):
                options += [cv2.CAP_PROP_N_THREADS, 1]  # each further one holds a frame back
            capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, options)
        stack.callback(capture.release)
        if not capture.isOpened():
            raise InputError("it does not open")
        keys = (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
        while capture.grab():
            height, width = (int(capture.get(key)) for key in keys)
            seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            is_read, pixels = capture.retrieve(memory(height * width * 3).reshape(height, width, 3))
            if is_read:
                yield Frame(pixels), seconds


def live_frames(name: str, memory: NewMemory) -> Generator[tuple[Frame, float], None, None]:
    """Each with its age. Only a device's driver tells when a frame was taken."""
    for frame, seconds in read_frames(name, memory):
        age = time.monotonic() - seconds
        yield frame, age if name.startswith("/dev/") and 0 < age < 1 else 0.0
    raise InputError("it has stopped")


def played_frames(name: str, memory: NewMemory) -> Generator[tuple[Frame, float], None, None]:
    """At the file's own speed."""
    started = 0.0
    for frame, seconds in read_frames(name, memory):
        started = started or time.monotonic() - seconds
        time.sleep(min(max(started + seconds - time.monotonic(), 0), 1))
        yield frame, 0.0
