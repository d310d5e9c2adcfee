"""Saves overlays under names that come from the pictures."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from yolo_trt_ros.system.files import write_atomically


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
