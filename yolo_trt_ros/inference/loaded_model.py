"""Chooses the back end, and opens a model on it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from yolo_trt_ros.backends.litert import LiteRtNetwork, open_with_delegate
from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.backends.tensorrt.engine_file import EngineFile, read_engine
from yolo_trt_ros.backends.tensorrt.log import load_plugins
from yolo_trt_ros.backends.tensorrt.network import EngineLoadError, TensorRtNetwork
from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, version_text
from yolo_trt_ros.convert.options import BuildOptions
from yolo_trt_ros.core.errors import InputError, suggestion
from yolo_trt_ros.engines.cache import cached_engine
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.gpu.presence import has_nvidia_gpu
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.source import ModelSource
from yolo_trt_ros.runners.cpu.runner import CpuRunner
from yolo_trt_ros.runners.cuda.runner import CudaRunner
from yolo_trt_ros.runners.probe import probe_model
from yolo_trt_ros.runners.runner import Runner
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import default_cache_dir

log = logging.getLogger(__name__)
BACKENDS = ("auto", "tensorrt", "onnxruntime", "litert")
_BACKENDS_OF_KIND = {
    "onnx": ("tensorrt", "onnxruntime"),
    "darknet": ("tensorrt", "onnxruntime"),
    "engine": ("tensorrt",),
    "tflite": ("litert",),
}


@dataclass(frozen=True)
class LoadOptions:
    backend: str = "auto"
    build: BuildOptions = field(default_factory=BuildOptions)
    max_detections: int = 300
    cache_dir: Path = field(default_factory=default_cache_dir)
    threads: int = 0
    delegate: tuple[str, Mapping[str, str]] | None = None
    # Called often during long waits; it may raise to give up.
    tick: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Loaded:
    model: Model
    runner: Runner
    backend: str
    precision: str


def require_gpu_stack() -> None:
    import_tensorrt()
    the_gpu()
    require("cuda.bindings.driver", "the TensorRT back end")


def choose_backend(asked: str, source: ModelSource) -> tuple[str, str]:
    """The back end and the reason for it."""
    if asked not in BACKENDS:
        raise InputError(
            f"backend is {asked!r}{suggestion(asked, BACKENDS)}; use one of {', '.join(BACKENDS)}"
        )
    possible = _BACKENDS_OF_KIND[source.kind]
    if asked not in ("auto", *possible):
        raise InputError(f"{asked} cannot run {source.path}; use backend {' or '.join(possible)}")
    if source.kind == "tflite":
        return "litert", "the model is a TFLite file"
    if asked == "onnxruntime":
        return asked, "it was asked for"
    if not has_nvidia_gpu():
        if asked == "auto" and "onnxruntime" in possible:
            return "onnxruntime", "there is no NVIDIA GPU"
        raise InputError(
            f"TensorRT needs an NVIDIA GPU to run {source.path.name}, and there is none here; "
            "give the .onnx file with backend auto to run on the CPU"
        )
    try:
        require_gpu_stack()
    except InputError as error:
        raise InputError(
            f"there is an NVIDIA GPU, but {error}; or set backend onnxruntime to run on the CPU"
        ) from error
    return "tensorrt", f"{version_text(import_tensorrt())} on {the_gpu().name}"


def open_cpu_network(source: ModelSource, options: LoadOptions) -> Network:
    size = source.description.input_size
    if source.kind == "tflite" and options.delegate:
        return open_with_delegate(
            source.path, size, options.threads, options.delegate, options.tick
        )
    if source.kind == "tflite":
        return LiteRtNetwork(source.path, size, options.threads)
    require("onnx", "reading an ONNX or Darknet model")
    from yolo_trt_ros.convert.graph.plugin_tail import without_plugin
    from yolo_trt_ros.convert.reading import read_graph

    graph = without_plugin(read_graph(source))
    return OnnxRuntimeNetwork(graph.SerializeToString(), size, options.threads)


def open_engine(source: ModelSource, options: LoadOptions) -> tuple[TensorRtNetwork, EngineFile]:
    load_plugins(source.description.plugin_libraries or ())
    build = options.build

    def opened(file: EngineFile) -> tuple[TensorRtNetwork, EngineFile]:
        dla_core = file.record.get("options", {}).get("dla_core", build.dla_core)
        size = source.description.input_size
        return TensorRtNetwork(file, size, build.batch, dla_core, options.cache_dir), file

    if source.kind == "engine":
        file = read_engine(source.path)
        try:
            return opened(file)
        except EngineLoadError as error:
            raise InputError(
                f"{source.path} does not load: {error}; {_rebuild_advice(file)}"
            ) from error
    file = cached_engine(source, build, options.cache_dir, options.tick)
    try:
        return opened(file)
    except EngineLoadError:
        return opened(cached_engine(source, build, options.cache_dir, options.tick, unless=file))


def _rebuild_advice(file: EngineFile) -> str:
    record = file.record
    origin = f"it was built with {record['tensorrt']} on {record['gpu']}; " if record else ""
    precision = record.get("options", {}).get("precision", "fp16")
    return (
        f"{origin}build it on this machine with `yolo_trt build "
        f"{record.get('source', 'MODEL.onnx')} --precision {precision} -o NEW.engine`"
    )


def probe_source(network: Network, source: ModelSource) -> Model:
    try:
        return probe_model(network, source.description)
    except InputError as error:
        raise InputError(f"{source.path}: {error}") from error


def load(source: ModelSource, options: LoadOptions) -> Loaded:
    backend, reason = choose_backend(options.backend, source)
    log.info("back end %s: %s", backend, reason)
    runner: Runner
    if backend == "tensorrt":
        engine, file = open_engine(source, options)
        try:
            model = probe_source(engine, source)
        except BaseException:
            engine.close()
            raise
        runner = CudaRunner(model, engine, options.max_detections, options.cache_dir)
        precision = file.record.get("options", {}).get("precision", "as built")
    else:
        network = open_cpu_network(source, options)
        model = probe_source(network, source)
        runner, precision = CpuRunner(model, network, options.max_detections), "as stored"
    log.info(
        "%s: %s at %dx%d, fed %s",
        source.path.name,
        model.layout,
        *model.input_size,
        model.preprocessing,
    )
    if model.names[0] == "0" and model.names[-1] == str(len(model.names) - 1):
        log.info("the model has no class names, so indices stand in; `labels` gives it some")
    return Loaded(model, runner, backend, precision)
