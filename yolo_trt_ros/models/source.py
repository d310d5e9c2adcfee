"""From what the user typed as MODEL to a file of a known kind."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from yolo_trt_ros.core.errors import InputError, one_line, suggestion
from yolo_trt_ros.models.classes import class_names, read_labels
from yolo_trt_ros.models.description import (
    TRITON,
    Description,
    description_path,
    parse_description,
    read_description,
)
from yolo_trt_ros.settings.groups import ModelSettings
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import user_path

log = logging.getLogger(__name__)
KIND_OF_SUFFIX = {
    ".onnx": "onnx",
    ".engine": "engine",
    ".trt": "engine",
    ".plan": "engine",
    ".tflite": "tflite",
    ".cfg": "darknet",
}
_ON_THE_HUB = re.compile(r"hf://([^/@]+/[^/@]+)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?/(.+)")
_PYTORCH = (
    "a PyTorch checkpoint; export it first: `yolo export model={name} format=onnx` (Ultralytics), "
    "`python export.py --weights {name} --include onnx` (YOLOv5) or tools/export_onnx.py (YOLOX)"
)
_NOT_LOADABLE = {
    ".pt": _PYTORCH,
    ".pth": _PYTORCH,
    ".weights": "Darknet weights; give the .cfg file, with these weights beside it",
    ".etlt": "an encrypted TAO model; export it as ONNX, or build an engine with TAO Deploy",
}


@dataclass(frozen=True)
class ModelSource:
    path: Path
    kind: str
    description: Description
    address: str = ""  # of a served model, whose `path` is only its name

    def __str__(self) -> str:
        return self.address or str(self.path)

    @property
    def weights(self) -> Path:
        return Path(self.description.weights or self.path.with_suffix(".weights"))


def locate(model: str | Path, overrides: Description) -> ModelSource:
    description = overrides
    name = str(model).strip() or overrides.model
    if not name:
        raise InputError(
            "no model is given; set `model` to an .onnx, .engine, .tflite or .cfg file"
        )
    if not name.startswith(TRITON) and name.lower().endswith((".yaml", ".yml")):
        described = read_description(path := _local_file(name))
        if described.model is None:
            raise InputError(
                f"{path} has no `model:` line; add one, or give the network as `model` and this "
                "file as `description`"
            )
        description, name = overrides.over(described), described.model
    if name.startswith(TRITON):
        return ModelSource(Path(name.rpartition("/")[2]), "triton", description, name)
    path = _local_file(name)
    suffix = path.suffix.lower()
    if suffix not in KIND_OF_SUFFIX:
        what = _NOT_LOADABLE.get(suffix, "no model file; give an .onnx, .engine, .tflite or .cfg")
        raise InputError(f"{path} is {what.format(name=path.name)}")
    if suffix == ".cfg":
        weights = description.weights or re.sub(r"(?i)\.cfg$", ".weights", name)
        description = replace(description, weights=str(_local_file(weights)))
        if description.names is None and path.with_suffix(".names").is_file():
            description = replace(description, names=read_labels(path.with_suffix(".names")))
    elif description.weights:
        log.warning(
            "the description's `weights` has no effect: it is for a Darknet .cfg; remove it"
        )
    return ModelSource(path, KIND_OF_SUFFIX[suffix], description)


def _local_file(name: str) -> Path:
    path = _download(name) if name.startswith("hf://") else user_path(name)
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        siblings = [entry.name for entry in path.parent.glob(f"*{path.suffix}")]
        hint = "" if path.exists() else suggestion(path.name, siblings)
        raise InputError(f"cannot read {path}: {error.strerror}{hint}; check the path") from error
    if not start:
        raise InputError(f"{path} is empty; copy or download it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the model; run `git lfs pull`")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page, not the model; download the raw file")
    if start.startswith(b"PK\x03\x04") and path.suffix.lower() in KIND_OF_SUFFIX:
        raise InputError(f"{path} is a zip archive or {_PYTORCH.format(name='MODEL.pt')}")
    return path


def _download(name: str) -> Path:
    if not (found := _ON_THE_HUB.fullmatch(name)):
        raise InputError(f"{name} is incomplete; write hf://owner/repository[@REVISION]/file")
    repository, revision, file = found.groups()
    hub = require("huggingface_hub", "an hf:// model")
    try:
        return Path(hub.hf_hub_download(repository, file, revision=revision and unquote(revision)))
    except Exception as error:  # the hub's errors come from several HTTP libraries
        raise InputError(
            f"cannot download {name} ({one_line(error, 200)}); check the name and the network"
        ) from error


def source_of(settings: ModelSettings) -> ModelSource:
    """What a setting gives goes before the description's word."""
    if isinstance(settings.description, Mapping):
        described = parse_description(settings.description, "the description", Path())
    elif settings.description:
        described = read_description(description_path(settings.description))
    else:
        described = Description()
    size = "" if str(settings.input_size).lower() == "model" else settings.input_size
    direct = {"input_size": size, "plugin_libraries": settings.plugin_libraries}
    given = parse_description({k: v for k, v in direct.items() if v}, "the settings", Path())
    if settings.labels:
        given = replace(given, names=class_names(settings.labels, Path()))
    return locate(settings.model, given.over(described))
