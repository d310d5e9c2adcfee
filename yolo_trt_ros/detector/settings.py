"""The keyword arguments that the Detector, the commands and the node share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from yolo_trt_ros.convert.options import BuildOptions
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.classes.names import class_names
from yolo_trt_ros.models.description import (
    Description,
    description_path,
    parse_description,
    read_description,
)
from yolo_trt_ros.models.source import ModelSource, locate
from yolo_trt_ros.models.views.framing import Framing, framing_of, parse_tiles
from yolo_trt_ros.system.files import default_cache_dir, user_path

MAX_DETECTIONS_LIMIT = 3000
MAX_TRITON_SECONDS = 600
BUFFER_CHOICES = ("auto", "mapped", "copied")
JPEG_DECODERS = ("auto", "cpu", "gpu", "hardware")
BATCH_FOR_TILES = 8


@dataclass(frozen=True)
class LoadOptions:
    """The settings, checked, in the form that a back end takes."""

    backend: str = "auto"
    build: BuildOptions = field(default_factory=BuildOptions)
    max_detections: int = 300
    cache_dir: Path = field(default_factory=default_cache_dir)
    threads: int = 0
    delegate: tuple[str, Mapping[str, str]] | None = None
    # Called often during long waits; it may raise to give up.
    tick: Callable[[], None] = lambda: None
    triton_timeout: float = 2.0
    buffers: str = "auto"
    jpeg_decoder: str = "auto"


@dataclass(frozen=True)
class Settings:
    """docs/python.md explains each."""

    backend: str = "auto"
    precision: str = "fp16"
    description: str | Path | Mapping[str, Any] | None = None
    labels: str | Path | Sequence[str] | None = None
    input_size: int | str | Sequence[int] | None = None
    max_detections: int = 300
    batch: int | None = None
    calibration: str | Path | None = None
    calibration_topic: str | None = None
    workspace_mb: int = 0
    dla_core: int | None = None
    plugin_libraries: Sequence[str] = ()
    delegate: str | None = None
    delegate_options: Mapping[str, object] | None = None
    threads: int = 0
    cache_dir: str | Path | None = None
    triton_timeout: float = 2.0
    while_waiting: Callable[[], None] | None = None
    optimization_level: int | None = None
    buffers: str = "auto"
    mono16_range: str | Sequence[float] | None = None
    tiles: str | None = None
    roi: str | Sequence[int] | None = None
    rotate: int = 0
    ignore_mask: str | Path | None = None
    classifier: str | Path | None = None
    classifier_classes: str | Sequence[str | int] | None = None
    classifier_labels: str | Path | Sequence[str] | None = None
    jpeg_decoder: str = "auto"

    def framing(self) -> Framing:
        return framing_of(self.tiles, self.roi, self.rotate, self.ignore_mask)

    def source(self, model: str | Path) -> ModelSource:
        if isinstance(self.description, Mapping):
            described = parse_description(self.description, "the description", Path())
        elif self.description:
            described = read_description(description_path(self.description))
        else:
            described = Description()
        direct = {"input_size": self.input_size, "plugin_libraries": self.plugin_libraries}
        description = parse_description(
            {k: v for k, v in direct.items() if v}, "the settings", Path()
        )
        if self.labels:
            description = replace(description, names=class_names(self.labels, Path()))
        return locate(model, description.over(described))

    def load_options(self) -> LoadOptions:
        if not 1 <= self.max_detections <= MAX_DETECTIONS_LIMIT:
            raise InputError(
                f"max_detections is {self.max_detections}; use 1 to {MAX_DETECTIONS_LIMIT}"
            )
        if not 0 < self.triton_timeout <= MAX_TRITON_SECONDS:
            raise InputError(
                f"triton_timeout is {self.triton_timeout}; use up to {MAX_TRITON_SECONDS} seconds"
            )
        if self.buffers not in BUFFER_CHOICES:
            raise InputError(f"buffers is {self.buffers!r}; use one of {', '.join(BUFFER_CHOICES)}")
        if self.jpeg_decoder not in JPEG_DECODERS:
            raise InputError(
                f"jpeg_decoder is {self.jpeg_decoder!r}; use one of {', '.join(JPEG_DECODERS)}"
            )
        usual_batch = BATCH_FOR_TILES if parse_tiles(self.tiles) else 1
        build = BuildOptions(
            self.precision,
            str(self.calibration) if self.calibration else None,
            self.calibration_topic or None,
            usual_batch if self.batch is None else self.batch,
            workspace_mb=self.workspace_mb,
            dla_core=self.dla_core,
            optimization_level=self.optimization_level,
        )
        delegate_options = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in (self.delegate_options or {}).items()
        }
        return LoadOptions(
            self.backend,
            build,
            self.max_detections,
            user_path(self.cache_dir) if self.cache_dir else default_cache_dir(),
            self.threads,
            (str(user_path(self.delegate)), delegate_options) if self.delegate else None,
            self.while_waiting or (lambda: None),
            self.triton_timeout,
            self.buffers,
            self.jpeg_decoder,
        )
