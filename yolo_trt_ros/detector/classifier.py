"""Loads a model for crops beside the detector, on the same kind of device."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.checks.probe import probe_frame
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import Backend, CpuBackend, backends_for, open_engine
from yolo_trt_ros.models import classifier as classifiers
from yolo_trt_ros.models.classes import class_indices, class_names
from yolo_trt_ros.models.classifier import APPEARANCES_A_BATCH, CROPS_A_BATCH, ClassifierModel
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.layout import CLASSIFY
from yolo_trt_ros.models.source import ModelSource, locate
from yolo_trt_ros.models.tensors import image_input
from yolo_trt_ros.runners.classifier import Classifier, CpuCrops
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.runners.cuda.crops import CudaCrops
from yolo_trt_ros.settings.config import Config

log = logging.getLogger(__name__)


def _source(name: str, labels: Any = None) -> ModelSource:
    names = class_names(labels, Path()) if labels else None
    source = locate(name, Description(task=CLASSIFY, names=names))
    if unused := sorted(source.description.as_dict().keys() - classifiers.KEYS):
        raise InputError(f"`{unused[0]}` does not apply to {source}, a model for crops; remove it")
    return source


def classifier_source(config: Config) -> ModelSource | None:
    return _source(config.classifier, config.classifier_labels) if config.classifier else None


def appearance_source(config: Config) -> ModelSource | None:
    return _source(config.appearance) if config.appearance and config.tracking else None


def chosen_classes(config: Config, names: Sequence[str]) -> np.ndarray:
    wanted = config.classifier_classes
    is_chosen = np.full(len(names), not wanted)
    for name in wanted:
        try:
            is_chosen[class_indices(name, names)] = True
        except InputError as error:
            raise InputError(f"classifier_classes names the detector's classes: {error}") from None
    return is_chosen


def _probed(
    network: Network, source: ModelSource, config: Config, for_vectors: bool
) -> ClassifierModel:
    description = classifiers.classifier_description(source.description, network.metadata)
    image = image_input(network.inputs)
    picture = input_tensor(
        probe_frame(), classifiers.classifier_preprocessing(description, image), image
    )
    probed = network.run({image.name: picture})
    for_vectors = for_vectors or (bool(config.examples) and not description.names)
    classifier = classifiers.classifier_of(description, image, network.outputs, probed, for_vectors)
    what = "vectors of %d values" if classifier.gives_vectors else "a classifier of %d classes"
    log.info(
        f"%s: {what}, fed %s; a description in its place changes that",
        *(source.path.name, len(classifier.names), classifier.preprocessing),
    )
    if not (description.names or classifier.gives_vectors):
        log.info("the classifier has no class names; `classifier_labels` gives it some")
    return classifier


def _on_gpu(source: ModelSource, config: Config, for_vectors: bool) -> Classifier:
    if source.kind not in ("onnx", "engine"):
        raise InputError("beside TensorRT it must be an .onnx or .engine file")
    # INT8 would need pictures of crops, and the DLA is the detector's.
    build = replace(
        config,
        precision="fp32" if config.precision == "fp32" else "fp16",
        calibration="",
        calibration_topic="",
        batch=APPEARANCES_A_BATCH if for_vectors else CROPS_A_BATCH,
        dla_core=None,
        optimization_level=None if source.kind == "engine" else config.optimization_level,
    )
    network, _ = open_engine(source, build)
    try:
        classifier = _probed(network, source, config, for_vectors)
        return Classifier(classifier, CudaCrops(classifier, network, config.cache_path))
    except BaseException:
        network.close()
        raise


def load_classifier(
    source: ModelSource, beside: Backend, config: Config, for_vectors: bool = False
) -> Classifier:
    try:
        if beside.needs_gpu:
            return _on_gpu(source, config, for_vectors)
        for backend in backends_for(source):
            if isinstance(backend, CpuBackend):
                classifier = _probed(
                    network := backend.open(source, config), source, config, for_vectors
                )
                return Classifier(classifier, CpuCrops(classifier, network))
        raise InputError(f"it is an engine, and the detector runs on {beside.name}; give its .onnx")
    except InputError as error:
        raise InputError(
            f"the {'appearance model' if for_vectors else 'classifier'} {source}: {error}"
        ) from error
