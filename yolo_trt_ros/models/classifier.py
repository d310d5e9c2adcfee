"""What a classifier's tensors mean. It says more about the crop of each detection."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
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
_FEED_KEYS = {*_RANGE_KEYS, "color", "resize", "interpolation", "pad", "input_size"}
KEYS = {*_FEED_KEYS, "outputs", "names", "logits", "model", "task"}
CROPS_A_BATCH, APPEARANCES_A_BATCH = 16, 4  # the latter come a few at a time
_VECTORS = re.compile("hidden_state|pool|embed|feat", re.IGNORECASE)


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


@dataclass(frozen=True)
class ClassifierModel:
    input: TensorSpec
    geometry: InputGeometry
    output: TensorSpec
    preprocessing: Preprocessing
    names: tuple[str, ...]
    gives_logits: bool
    gives_vectors: bool = False  # in place of classes

    def on(
        self, inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]
    ) -> ClassifierModel:
        """The same model in another network."""
        image, output = inputs[self.input.name], outputs[self.output.name]
        shape = (image.shape[0], *self.output.shape[1:])
        return replace(
            self, input=image, geometry=InputGeometry.of(image), output=replace(output, shape=shape)
        )

    def vectors(self, stored: np.ndarray) -> np.ndarray:
        """Of a transformer's tokens, the first stands for the whole crop."""
        return unit(self.output.real(stored.reshape(len(stored), -1)[:, : len(self.names)]))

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
    probed: Mapping[str, np.ndarray],
    for_vectors: bool,
) -> ClassifierModel:
    """`probed` are the outputs for some pictures, which show whether they hold logits."""
    if unknown := set(description.outputs or ()) - probed.keys():
        raise InputError(f"it has no output {min(unknown)}; its outputs are {', '.join(probed)}")
    name = min(names := description.outputs or list(probed), key=lambda each: probed[each].ndim)
    gives_vectors = for_vectors or (not description.names and all(map(_VECTORS.search, names)))
    output, count = replace(outputs[name], shape=probed[name].shape), probed[name][0].size
    count = (
        output.shape[2]
        if gives_vectors and len(output.shape) == 3 and _VECTORS.search(name)
        else count
    )
    if (len(names) > 1 and not gives_vectors) or count < 2 or count not in output.shape[1:]:
        raise InputError(
            f"its outputs are {', '.join(map(str, outputs.values()))}, where a classifier gives "
            "a vector, or one score for each of two or more classes; a detector is given as `model`"
        )
    if description.names and len(description.names) != count:
        raise InputError(
            f"it has {count} classes and {len(description.names)} names; correct "
            "`classifier_labels`"
        )
    values = output.real(probed[name])
    are_probabilities = values.min() >= 0 and values.max() <= 1.001
    return ClassifierModel(
        image,
        InputGeometry.of(image),
        output,
        classifier_preprocessing(description, image),
        description.names or tuple(map(str, range(count))),
        not are_probabilities if description.logits is None else description.logits,
        gives_vectors,
    )
