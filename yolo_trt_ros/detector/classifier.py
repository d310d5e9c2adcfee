"""Loads the classifier beside the detector, on the same kind of device."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.checks.probe import probe_frame
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import Backend, CpuBackend, backends_for, open_engine
from yolo_trt_ros.detector.settings import LoadOptions, Settings
from yolo_trt_ros.models import classifier as classifiers
from yolo_trt_ros.models.classes.names import class_names
from yolo_trt_ros.models.classes.selection import class_indices
from yolo_trt_ros.models.classifier import ClassifierModel
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.source import ModelSource, locate
from yolo_trt_ros.models.tasks import CLASSIFY
from yolo_trt_ros.models.tensors import image_input
from yolo_trt_ros.runners.classifier import Classifier, CpuCrops
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.runners.cuda.crops import CudaCrops

log = logging.getLogger(__name__)
CROPS_A_BATCH = 16


def classifier_source(settings: Settings) -> ModelSource | None:
    if not settings.classifier:
        return None
    labels = settings.classifier_labels
    names = class_names(labels, Path()) if labels else None
    source = locate(settings.classifier, Description(task=CLASSIFY, names=names))
    if unused := sorted(source.description.as_dict().keys() - classifiers.KEYS):
        raise InputError(f"`{unused[0]}` does not apply to the classifier {source}; remove it")
    return source


def chosen_classes(settings: Settings, names: Sequence[str]) -> np.ndarray:
    wanted = settings.classifier_classes or ()
    is_chosen = np.full(len(names), not wanted)
    for name in wanted.split(",") if isinstance(wanted, str) else wanted:
        try:
            is_chosen[class_indices(name, names)] = True
        except InputError as error:
            raise InputError(f"classifier_classes names the detector's classes: {error}") from None
    return is_chosen


def _probed(network: Network, source: ModelSource) -> ClassifierModel:
    description = classifiers.classifier_description(source.description, network.metadata)
    image = image_input(network.inputs)
    picture = input_tensor(
        probe_frame(), classifiers.classifier_preprocessing(description, image), image
    )
    probed = network.run({image.name: picture})[next(iter(network.outputs))]
    classifier = classifiers.classifier_of(description, image, network.outputs, probed)
    log.info(
        "%s: a classifier of %d classes, fed %s; a description as `classifier` changes that",
        *(source.path.name, len(classifier.names), classifier.preprocessing),
    )
    if not description.names:
        log.info("the classifier has no class names; `classifier_labels` gives it some")
    return classifier


def _on_gpu(source: ModelSource, is_chosen: np.ndarray, options: LoadOptions) -> Classifier:
    if source.kind not in ("onnx", "engine"):
        raise InputError("beside TensorRT it must be an .onnx or .engine file")
    # INT8 would need pictures of crops, and the DLA is the detector's.
    build = replace(
        options.build,
        precision="fp32" if options.build.precision == "fp32" else "fp16",
        calibration=None,
        calibration_topic=None,
        batch=CROPS_A_BATCH,
        dla_core=None,
        optimization_level=None if source.kind == "engine" else options.build.optimization_level,
    )
    network, _ = open_engine(source, replace(options, build=build))
    try:
        classifier = _probed(network, source)
        return Classifier(classifier, CudaCrops(classifier, network, options.cache_dir), is_chosen)
    except BaseException:
        network.close()
        raise


def load_classifier(
    source: ModelSource, is_chosen: np.ndarray, beside: Backend, options: LoadOptions
) -> Classifier:
    try:
        if beside.needs_gpu:
            return _on_gpu(source, is_chosen, options)
        for backend in backends_for(source):
            if isinstance(backend, CpuBackend):
                classifier = _probed(network := backend.open(source, options), source)
                return Classifier(classifier, CpuCrops(classifier, network), is_chosen)
        raise InputError(f"it is an engine, and the detector runs on {beside.name}; give its .onnx")
    except InputError as error:
        raise InputError(f"the classifier {source}: {error}") from error
