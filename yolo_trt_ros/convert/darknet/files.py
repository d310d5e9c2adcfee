"""Darknet's files. Sections repeat in a .cfg, so it is no INI file. A .weights file is a short
header, then each convolution's float32 values."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from yolo_trt_ros.core.errors import InputError

_BATCH_NORM_EPSILON = 1e-5
MAX_LAYERS = 2000
MAX_NUMBER = 1 << 16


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


@dataclass
class Section:
    kind: str
    origin: str
    line: int
    options: dict[str, tuple[str, int]] = field(default_factory=dict)

    def error(self, problem: str, key: str = "") -> InputError:
        line = self.options[key][1] if key in self.options else self.line
        return InputError(f"{self.origin} line {line}: [{self.kind}] {problem}")

    def text(self, key: str, default: str | None = None) -> str:
        if key in self.options:
            return self.options[key][0]
        if default is None:
            raise self.error(f"lacks `{key}`; add it")
        return default

    def numbers(self, key: str, default: str | None = None) -> list[float]:
        try:
            values = [float(item) for item in self.text(key, default).strip(",").split(",")]
        except InputError:
            raise
        except ValueError:
            values = [math.nan]
        if not all(abs(value) <= MAX_NUMBER for value in values):
            raise self.error(f"`{key}` must be numbers up to {MAX_NUMBER}, parted by commas", key)
        return values

    def integers(self, key: str, default: str | None = None) -> list[int]:
        values = self.numbers(key, default)
        if any(value % 1 for value in values):
            raise self.error(f"`{key}` must be whole numbers", key)
        return [int(value) for value in values]

    def integer(self, key: str, default: int | None = None, lowest: int = 0) -> int:
        values = self.integers(key, None if default is None else str(default))
        if len(values) != 1 or values[0] < lowest:
            raise self.error(f"`{key}` must be one number, {lowest} or more", key)
        return values[0]


def parse_cfg(text: str, origin: str) -> list[Section]:
    sections: list[Section] = []
    for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = "".join(re.split("[#;]", raw, maxsplit=1)[0].split())
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1], origin, number))
        elif equals and sections:
            # As in Darknet, the first of two settings wins.
            sections[-1].options.setdefault(key, (value, number))
        elif line:
            raise InputError(
                f"{origin} line {number} is neither a [section] nor key=value within one; "
                "mend it, or give a Darknet .cfg file"
            )
        if len(sections) > MAX_LAYERS:
            raise InputError(f"{origin} has more than the limit of {MAX_LAYERS} layers")
    if not sections or sections[0].kind not in ("net", "network"):
        raise InputError(f"{origin} does not start with [net]; give a Darknet .cfg file")
    return sections
