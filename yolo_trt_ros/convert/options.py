"""How an engine is to be built."""

from __future__ import annotations

from dataclasses import dataclass

from yolo_trt_ros.core.errors import InputError

PRECISIONS = ("fp32", "fp16", "int8")
MAX_BATCH = 64


@dataclass(frozen=True)
class BuildOptions:
    precision: str = "fp16"
    calibration: str | None = None  # pictures, a video, a bag or a calibration cache
    calibration_topic: str | None = None
    batch: int = 1
    min_size: tuple[int, int] | None = None
    max_size: tuple[int, int] | None = None
    workspace_mb: int = 0  # 0 leaves it to TensorRT
    dla_core: int | None = None

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InputError(f"precision is {self.precision!r}; use one of {', '.join(PRECISIONS)}")
        if not 1 <= self.batch <= MAX_BATCH:
            raise InputError(f"batch is {self.batch}; use 1 to {MAX_BATCH}")
        if self.workspace_mb < 0:
            raise InputError("the workspace is negative; give megabytes, or 0 for no limit")
        if self.dla_core is not None and self.precision == "fp32":
            raise InputError("a DLA cannot run fp32; use precision fp16 or int8")
