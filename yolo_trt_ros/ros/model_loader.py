"""Loads a model in the background, where a build of minutes holds nothing up."""

import threading
import time
from collections.abc import Mapping
from typing import Any

from yolo_trt_ros.inference.detector import Detector
from yolo_trt_ros.ros.parameters import RELOADING, detector_settings


class _Cancelled(Exception):
    pass


class ModelLoader:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.parameters = {name: values[name] for name in RELOADING}
        self.started = time.monotonic()
        self.error: Exception | None = None
        self._detector: Detector | None = None
        self._cancelled = False
        self._lock = threading.Lock()
        self._thread = threading.Thread(
            target=self._load, args=(detector_settings(values),), name="loader", daemon=True
        )
        self._thread.start()

    def _check(self) -> None:
        if self._cancelled:
            raise _Cancelled

    def _load(self, settings: dict[str, Any]) -> None:
        try:
            detector = Detector(**settings, while_waiting=self._check)
        except Exception as error:
            self.error = error
            return
        with self._lock:
            if self._cancelled:
                detector.close()
            else:
                self._detector = detector

    def finished(self, timeout: float = 0.0) -> bool:
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def take(self) -> Detector:
        """The detector, which is then the caller's to close; or the failure."""
        detector, self._detector = self._detector, None
        if detector is None:
            raise self.error or _Cancelled()
        return detector

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._detector:
                self._detector.close()
