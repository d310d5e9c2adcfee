"""How an engine is to be built."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.system.files import user_path

AUTO = "auto"
PRECISIONS = ("fp32", "fp16", "int8", AUTO)
MAX_BATCH = 64
MAX_OPTIMIZATION_LEVEL = 5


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
    optimization_level: int | None = None  # None leaves it to TensorRT

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InputError(f"precision is {self.precision!r}; use one of {', '.join(PRECISIONS)}")
        if not 1 <= self.batch <= MAX_BATCH:
            raise InputError(f"batch is {self.batch}; use 1 to {MAX_BATCH}")
        if self.workspace_mb < 0:
            raise InputError("the workspace is negative; give megabytes, or 0 for no limit")
        if self.dla_core is not None and self.precision == "fp32":
            raise InputError("a DLA cannot run fp32; use precision fp16 or int8")
        if self.optimization_level not in (None, *range(MAX_OPTIMIZATION_LEVEL + 1)):
            raise InputError(
                f"optimization_level is {self.optimization_level!r}; use 0 to "
                f"{MAX_OPTIMIZATION_LEVEL}"
            )

    @property
    def calibration_path(self) -> Path | None:
        return user_path(self.calibration) if self.calibration else None


def shares_of(precisions: Iterable[str]) -> dict[str, float]:
    counts = Counter(precisions)
    return {name: round(count / sum(counts.values()), 3) for name, count in sorted(counts.items())}
