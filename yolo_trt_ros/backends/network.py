"""What every back end offers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from yolo_trt_ros.models.tensors import TensorSpec


class Network(Protocol):
    inputs: dict[str, TensorSpec]  # no dimension is dynamic
    outputs: dict[str, TensorSpec]
    metadata: dict[str, Any]

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]: ...
