"""The settings that change nothing for a model on its back end."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.detector.settings import Settings
from yolo_trt_ros.models.source import ModelSource

WITH_THREADS = ("onnxruntime", "litert")
_FOR_BUILDING = ("calibration", "workspace_mb")
_BACKENDS_OF_SETTING = {
    **dict.fromkeys(
        (*_FOR_BUILDING, "dla_core", "plugin_libraries", "jpeg_decoder"), ("tensorrt",)
    ),
    "delegate": ("litert",),
    "threads": WITH_THREADS,
    "triton_timeout": ("triton",),
}


def idle_settings(
    settings: Settings, source: ModelSource, backend: str, precision: str
) -> Iterator[str]:
    """A warning for each. `precision` is what the model turned out to run at."""
    reasons = {
        name: f"it is for {' and '.join(backends)}, and this model runs on {backend}"
        for name, backends in _BACKENDS_OF_SETTING.items()
        if backend not in backends
    }
    if source.kind == "engine":
        reasons.update(dict.fromkeys(_FOR_BUILDING, "the engine is built already"))
        if settings.precision != precision:
            reasons["precision"] = f"the engine is built already, and runs {precision}"
    elif backend != "tensorrt" and settings.precision != "fp32":
        reasons["precision"] = f"it is for engines, and {backend} runs the model as stored"
    elif settings.precision == "fp32":
        reasons.setdefault("calibration", "precision fp32 needs none")
    if not settings.delegate:
        reasons["delegate_options"] = "no delegate is set"
    if not settings.classifier:
        reasons["classifier_classes"] = reasons["classifier_labels"] = "no classifier is set"
    for name, reason in sorted(reasons.items()):
        value = getattr(settings, name)
        if value not in (getattr(Settings(), name), "", [], {}):
            yield f"`{name}` has no effect: {reason}"
