"""Darknet's .weights format: a short header, then each convolution's float32 values."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yolo_trt_ros.core.errors import InputError

_BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class ConvolutionShape:
    name: str
    kernel: tuple[int, int, int, int]
    normalised: bool

    @property
    def value_count(self) -> int:
        filters, channels, height, width = self.kernel
        return filters * (channels * height * width + (4 if self.normalised else 1))


def read_weights(path: Path, shapes: list[ConvolutionShape]) -> dict[str, np.ndarray]:
    """Each convolution's kernel and bias, with its batch normalisation folded in."""
    with path.open("rb") as file:
        major, minor = np.frombuffer(file.read(8).ljust(8, b"\0"), "<i4").tolist()
    header = 20 if major * 10 + minor >= 2 else 16
    needed, present = sum(shape.value_count for shape in shapes), path.stat().st_size - header
    if present != 4 * needed:
        raise InputError(
            f"{path} holds {max(present, 0) // 4} weights but the cfg needs {needed}: it is too "
            f"{'short' if present < 4 * needed else 'long'}; use the cfg that it was trained with, "
            "or download it again"
        )
    values, arrays = np.fromfile(path, "<f4", offset=header), {}
    for shape in shapes:
        own, values = values[: shape.value_count], values[shape.value_count :]
        filters = shape.kernel[0]
        bias, kernel = own[:filters], own[(4 if shape.normalised else 1) * filters :]
        kernel = kernel.reshape(shape.kernel)
        if shape.normalised:
            scale, mean, variance = own[filters : 4 * filters].reshape(3, filters)
            with np.errstate(invalid="ignore"):
                gain = scale / np.sqrt(variance + np.float32(_BATCH_NORM_EPSILON))
            kernel, bias = kernel * gain[:, None, None, None], bias - mean * gain
        if not (np.isfinite(kernel).all() and np.isfinite(bias).all()):
            raise InputError(
                f"{path} gives layer {shape.name} non-finite weights; the training diverged, or "
                "the cfg is not the one that it was trained with"
            )
        arrays[f"{shape.name}_conv_weights"], arrays[f"{shape.name}_conv_bias"] = kernel, bias
    return arrays
