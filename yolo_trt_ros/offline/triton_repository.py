"""One model of a Triton model repository: the graph or plan, its configuration and its labels."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from yolo_trt_ros.backends.triton import triton_type
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import choose_backend, open_engine, probe_source
from yolo_trt_ros.models.metadata import OUR_KEY, combined, embed
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.source import ModelSource
from yolo_trt_ros.models.tensors import TensorSpec
from yolo_trt_ros.settings.config import Config
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import new_folder

_BACKEND_OF_FILE = {"model.onnx": "onnxruntime", "model.plan": "tensorrt"}
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Servable:
    file_name: str
    content: bytes
    model: Model
    outputs: Mapping[str, TensorSpec]  # with -1 for what may vary
    has_dynamic_batch: bool
    metadata: Mapping[str, Any]


def as_onnx(source: ModelSource, config: Config) -> Servable:
    """Without an NMS plugin, which ONNX Runtime lacks; a client's own NMS stands in for it."""
    require("onnx", "export-triton")
    from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
    from yolo_trt_ros.convert.conversion import convert

    if config.optimization_level is not None or config.dla_core is not None:
        raise InputError("--dla-core and --optimization-level apply to engines; add --format plan")
    converted = convert(source, config)
    if converted.reference.model is None:
        raise InputError(f"{source} ends in a TensorRT plugin; export it with --format plan")
    content = converted.body.SerializeToString()
    network = OnnxRuntimeNetwork(content, source.description.input_size)
    model = probe_source(network, source)
    (image,) = (value for value in converted.body.graph.input if value.name == model.input.name)
    is_dynamic = not image.type.tensor_type.shape.dim[0].dim_value
    return Servable("model.onnx", content, model, network.outputs, is_dynamic, network.metadata)


def as_plan(source: ModelSource, config: Config) -> Servable:
    choose_backend("tensorrt", source)
    network, file = open_engine(source, replace(config, is_for_export=True))
    try:
        model = probe_source(network, source)
    finally:
        network.close()
    is_dynamic = network.has_dynamic_batch
    return Servable("model.plan", file.plan, model, network.outputs, is_dynamic, file.metadata)


def folder_for(repository: Path, name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} is no name for a model; use letters, digits, _ . and - in --name"
        )
    if (folder := repository / name).exists():
        raise InputError(f"{folder} exists already and is left as it is; choose another --name")
    return folder


def write_model(folder: Path, servable: Servable, source: ModelSource, batch: int) -> None:
    """It appears only once it is whole, since a server may be polling the repository."""
    metadata = {**servable.metadata, **embed(combined(source.description, servable.metadata))}
    metadata["imgsz"] = str(list(servable.model.input_size[::-1]))
    description = yaml.safe_dump(
        json.loads(metadata[OUR_KEY]), allow_unicode=True, sort_keys=False, default_flow_style=None
    )
    files = {
        "config.pbtxt": _config(folder.name, servable, metadata, batch).encode(),
        "labels.txt": "".join(f"{name}\n" for name in servable.model.names).encode(),
        "description.yaml": description.encode(),
        f"1/{servable.file_name}": servable.content,
    }
    with new_folder(folder) as new:
        (new / "1").mkdir(parents=True)
        for name, content in files.items():
            (new / name).write_bytes(content)


def _quoted(text: str) -> str:
    """JSON's escapes are a part of protobuf's."""
    return json.dumps(text, ensure_ascii=False)


def _config(name: str, servable: Servable, metadata: Mapping[str, Any], batch: int) -> str:
    model = servable.model
    # Triton can split a batch's answer only if every output has a row for each image.
    is_batched = servable.has_dynamic_batch and not model.layout.mixes_images
    # An export may leave an output's rank open; the probe showed it.
    outputs = [
        declared if declared.shape else replace(declared, shape=(-1,) * len(model.outputs[k].shape))
        for k, declared in servable.outputs.items()
    ]
    is_batched &= all(len(tensor.shape) > 1 for tensor in outputs)

    def tensors(side: str, specs: Iterable[TensorSpec]) -> list[str]:
        return [
            f"{side} {{ name: {_quoted(spec.name)} data_type: TYPE_{triton_type(spec.dtype)} "
            f"dims: {list(spec.shape[is_batched:])} }}"
            for spec in specs
        ]

    lines = [
        f"name: {_quoted(name)}",
        f"backend: {_quoted(_BACKEND_OF_FILE[servable.file_name])}",
        f"max_batch_size: {batch if is_batched else 0}",
        *(["dynamic_batching { }"] if is_batched else []),
        *tensors("input", [model.input]),
        *tensors("output", outputs),
        *(
            f"parameters {{ key: {_quoted(key)} value {{ string_value: {_quoted(str(value))} }} }}"
            for key, value in metadata.items()
        ),
    ]
    return "\n".join(lines) + "\n"
