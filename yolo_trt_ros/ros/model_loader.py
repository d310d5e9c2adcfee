"""Loads a model in the background, where a build of minutes holds nothing up."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.models.classes.selection import select
from yolo_trt_ros.pipeline.parameters.table import RELOADING
from yolo_trt_ros.pipeline.parameters.values import settings_for

# A cancelled load that takes longer, as from a dead network drive, holds no other up.
STUCK_SECONDS = 30


class _Cancelled(Exception):
    pass


class ModelLoader:
    """It starts once the cancelled loaders in `after` have ended, so that memory holds one load."""

    def __init__(self, values: Mapping[str, Any], after: Sequence[ModelLoader] = ()) -> None:
        self.parameters = {name: values[name] for name in RELOADING}
        self.started = time.monotonic()
        self.error: Exception | None = None
        self._loaded: LoadedModel | None = None
        self._cancelled = False
        self._lock = threading.Lock()
        self._thread = threading.Thread(
            target=self._load, args=(dict(values), list(after)), name="loader", daemon=True
        )
        self._thread.start()

    def _check(self) -> None:
        if self._cancelled:
            raise _Cancelled

    def _load(self, values: dict[str, Any], after: list[ModelLoader]) -> None:
        try:
            while after and time.monotonic() - self.started < STUCK_SECONDS:
                self._check()
                after[:] = [loader for loader in after if not loader.finished(0.05)]
            self._check()
            settings = replace(settings_for(values), while_waiting=self._check)
            # The thresholds may change meanwhile, so the host selects again when it takes over.
            loaded = LoadedModel(values["model"], settings, lambda names: select(names, 1, 1))
        except Exception as error:
            self.error = error
            return
        with self._lock:
            if self._cancelled:
                loaded.close()
            else:
                self._loaded = loaded

    def finished(self, timeout: float = 0.0) -> bool:
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def take(self) -> LoadedModel:
        """The model, which is then the caller's to close; or the failure."""
        loaded, self._loaded = self._loaded, None
        if loaded is None:
            raise self.error or _Cancelled()
        return loaded

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._loaded:
                self._loaded.close()
