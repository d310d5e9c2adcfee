"""The INT8 engine that TensorRT 8 or 10 makes by itself: its flags, its calibrator, no pins."""

from __future__ import annotations

from pathlib import Path

from yolo_trt_ros.backends.tensorrt.engine_file import EngineFile, new_engine
from yolo_trt_ros.backends.tensorrt.log import take_errors, tensorrt_logger
from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, new_network
from yolo_trt_ros.convert.conversion import FloatGraph
from yolo_trt_ros.convert.graph.editing import metadata_of
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.models.source import ModelSource


@in_context
def calibrated_engine(
    source: ModelSource, pictures: Path, level: int | None, cache: Path
) -> EngineFile:
    trt, driver, graph = import_tensorrt(), the_gpu().driver, FloatGraph(source)
    inputs, buffer = graph.inputs(graph.pictures([pictures])), driver.mem_alloc(graph.image.nbytes)

    class Calibrator(trt.IInt8MinMaxCalibrator):
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: list[str]) -> list[int] | None:
            if (images := next(inputs, None)) is None:
                return None
            driver.memcpy_htod(buffer, images)
            return [int(buffer)]

        def read_calibration_cache(self) -> bytes | None:
            return cache.read_bytes() if cache.exists() else None

        def write_calibration_cache(self, content: bytes) -> None:
            cache.write_bytes(content)

    builder = trt.Builder(tensorrt_logger())
    network = new_network(trt, builder, strongly_typed=False)
    parser = trt.OnnxParser(network, tensorrt_logger())
    assert parser.parse(graph.body.SerializeToString()), take_errors()
    config = builder.create_builder_config()
    config.set_flag(trt.BuilderFlag.FP16)
    config.set_flag(trt.BuilderFlag.INT8)
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    config.int8_calibrator = calibrator = Calibrator()
    if level is not None:
        config.builder_optimization_level = level
    plan = builder.build_serialized_network(network, config)
    assert plan is not None, take_errors()
    del calibrator
    buffer.free()
    return new_engine(bytes(plan), metadata_of(graph.body), {})
