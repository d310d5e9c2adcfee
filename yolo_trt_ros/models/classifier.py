"""What a classifier's tensors mean. It says more about the crop of each detection."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.layout import CLASSIFY
from yolo_trt_ros.models.metadata import described_by
from yolo_trt_ros.models.model import preprocessing_for
from yolo_trt_ros.models.preprocessing import Preprocessing
from yolo_trt_ros.models.tensors import InputGeometry, TensorSpec

_RANGE_KEYS = {"preprocessing", "scale", "mean", "std"}
KEYS = {*_RANGE_KEYS, "color", "resize", "pad", "input_size", "names", "logits", "model", "task"}


@dataclass(frozen=True)
class ClassifierModel:
    input: TensorSpec
    geometry: InputGeometry
    output: TensorSpec
    preprocessing: Preprocessing
    names: tuple[str, ...]
    gives_logits: bool

    def probabilities(self, stored: np.ndarray) -> np.ndarray:
        values = self.output.real(stored).reshape(len(stored), -1)
        if not self.gives_logits:
            return values
        weights = np.exp(values - values.max(1, keepdims=True))
        return np.asarray(weights / weights.sum(1, keepdims=True))


def classifier_description(description: Description, metadata: Mapping[str, Any]) -> Description:
    """The user's word over the exporter's. Ultralytics' exports, which alone name their author,
    take 0..1; timm's and torchvision's take ImageNet's normalisation."""
    stated = described_by(metadata)
    if stated.task not in (None, CLASSIFY):
        raise InputError(
            f"it is a model for {stated.task}; give it as `model`, not as `classifier`"
        )
    is_ultralytics = metadata.get("task") == CLASSIFY
    usual = Description(preprocessing="stretched" if is_ultralytics else "imagenet")
    return description.over(stated).over(usual)


def classifier_preprocessing(description: Description, image: TensorSpec) -> Preprocessing:
    preprocessing = preprocessing_for(description, "imagenet", image)
    if preprocessing.pad == "mean":
        raise InputError("a classifier's crops cannot be padded with their mean; set `pad`")
    return preprocessing


def classifier_of(
    description: Description,
    image: TensorSpec,
    outputs: Mapping[str, TensorSpec],
    probed: np.ndarray,
) -> ClassifierModel:
    """`probed` is the first output for some pictures, which shows whether it holds logits."""
    output, count = next(iter(outputs.values())), probed[0].size
    if len(outputs) > 1 or count < 2 or count not in probed.shape[1:]:
        raise InputError(
            f"its outputs are {', '.join(map(str, outputs.values()))}, where a classifier gives "
            "one score for each of two or more classes; a detector is given as `model`"
        )
    if description.names and len(description.names) != count:
        raise InputError(
            f"it has {count} classes and {len(description.names)} names; correct "
            "`classifier_labels`"
        )
    values = output.real(probed)
    are_probabilities = values.min() >= 0 and values.max() <= 1.001
    return ClassifierModel(
        image,
        InputGeometry.of(image),
        output,
        classifier_preprocessing(description, image),
        description.names or tuple(map(str, range(count))),
        not are_probabilities if description.logits is None else description.logits,
    )
