"""Draws and publishes overlays on a thread of its own, so that they never delay detections."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class OverlayThread:
    """Keeps only the newest job of each camera."""

    def __init__(self) -> None:
        self._jobs: dict[str, Callable[[], None]] = {}
        self._changed = threading.Condition()
        self._stopping = self._has_failed = False
        self._thread = threading.Thread(target=self._run, name="overlay", daemon=True)
        self._thread.start()

    def offer(self, camera: str, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs[camera] = job
            self._changed.notify()

    def _run(self) -> None:
        while self._draw_next():
            pass

    def _draw_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._stopping)
            if self._stopping:
                return False
            job = self._jobs.pop(next(iter(self._jobs)))
        try:
            job()
        except Exception as error:
            log.log(
                logging.DEBUG if self._has_failed else logging.ERROR, "an overlay failed: %r", error
            )
            self._has_failed = True
        return True

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()
