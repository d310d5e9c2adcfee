"""Overlays as picture files, or as a video."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.system.files import replacing, write_atomically

_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}


def _is_whole(path: Path, count: int) -> bool:
    """OpenCV's writer reports no failure, so the last frame is read back."""
    capture = cv2.VideoCapture(str(path))
    try:
        return (
            capture.get(cv2.CAP_PROP_FRAME_COUNT) == count
            and capture.set(cv2.CAP_PROP_POS_FRAMES, count - 1)
            and capture.grab()
        )
    finally:
        capture.release()


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields `write(bgr)`. The first frame sets the size; later ones are scaled to it."""
    if path.suffix.lower() not in _CODECS:
        raise InputError(f"cannot write {path}; end the video's name in {' or '.join(_CODECS)}")
    codec = int.from_bytes(_CODECS[path.suffix.lower()].encode(), "little")
    writer, size, count = cv2.VideoWriter(), (0, 0), 0
    with replacing(path) as scratch:

        def write(bgr: np.ndarray) -> None:
            nonlocal size, count
            if not writer.isOpened():
                size = (bgr.shape[1], bgr.shape[0])
                if not writer.open(str(scratch), codec, rate, size):
                    raise InputError(
                        f"OpenCV cannot write {path}; try an .avi in a writable folder with room"
                    )
            writer.write(cv2.resize(bgr, size))
            count += 1

        try:
            yield write
        finally:
            writer.release()
        if not _is_whole(scratch, count):
            raise InputError(f"{path} is not written: it came out cut short; is the disk full?")


class PictureFolder:
    """Names end in .overlay.jpg and never repeat, so no input and no earlier result is replaced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[str] = set()

    def save(self, name: str, rgb: np.ndarray) -> Path:
        stem = (name.replace("#", "_") if "#" in name else str(Path(name).with_suffix(""))).replace(
            "/", "_"
        )
        while stem.casefold() in self._used:  # as some disks compare names
            stem += f"_{len(self._used)}"
        self._used.add(stem.casefold())
        path = self._folder / f"{stem}.overlay.jpg"
        write_atomically(
            path, cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
        )
        return path
