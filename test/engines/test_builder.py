"""What the builder really made of a graph."""

import json
from dataclasses import replace

import numpy as np
import pytest

from support.graphs import planted_model
from support.rescaled import rescaled
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.backends.tensorrt import versions
from yolo_trt_ros.backends.tensorrt.engine_file import new_engine, write_engine
from yolo_trt_ros.backends.tensorrt.weak_typing import built_layers, convolution_precisions
from yolo_trt_ros.convert.conversion import convert, shares_of
from yolo_trt_ros.convert.graph.editing import metadata_of
from yolo_trt_ros.convert.precision.calibration_cache import CalibrationCache, read_cache
from yolo_trt_ros.engines.builder import build_plan
from yolo_trt_ros.gpu.context import in_context
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.groups import BuildSettings, ModelSettings

pytestmark = pytest.mark.gpu
SCENE = moving_scene(0.4)


@pytest.fixture
def weakly_typed():
    if not versions.takes_scales_on_tensors(versions.import_tensorrt()):
        pytest.skip("this TensorRT takes every precision from the graph")


def built(cli, model, engine, *flags):
    """The engine's record, and the types that each convolution reads by the builder's own word."""
    code, _, errors = cli("build", model, "-o", engine, *flags)
    assert code == 0 and "disagrees" not in errors, errors
    (result,) = Detector(engine).detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)
    layers = in_context(built_layers)(versions.import_tensorrt(), engine.read_bytes())
    convolutions = [layer for layer in layers if layer.get("ParameterType") == "Convolution"]
    record = json.loads(engine.with_suffix(".engine.json").read_text())
    return record, {c["Name"]: c["Inputs"][0]["Format/Datatype"].upper() for c in convolutions}


def test_an_int8_engine_reports_the_precisions_that_it_has(cli, tmp_path, scenes, weakly_typed):
    flags = ["--precision", "int8", "--calibration", scenes]
    record, types = built(cli, SAMPLE_MODEL, tmp_path / "m.engine", *flags)
    share = np.mean(["INT8" in text for text in types.values()])
    assert share > 0.7 and record["convolutions"]["int8"] == pytest.approx(share, abs=0.001)


def test_scales_on_tensors_give_int8_without_qdq(tmp_path, scenes, weakly_typed):
    """What a DLA gets, built for the GPU."""
    options = BuildSettings("int8", str(scenes), dla_core=0)
    converted = convert(source_of(ModelSettings(SAMPLE_MODEL)), options)
    plan = in_context(build_plan)(
        converted.body.SerializeToString(),
        converted.reference.network.inputs,
        replace(options, dla_core=None),
        fp32_layers=converted.fp32_layers,
        int8_scales=converted.int8_scales,
    )
    layers = in_context(built_layers)(versions.import_tensorrt(), plan)
    assert shares_of(convolution_precisions(layers))["int8"] > 0.7
    write_engine(tmp_path / "m.engine", new_engine(plan, metadata_of(converted.body), {}))
    (result,) = Detector(tmp_path / "m.engine").detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


def test_layers_that_need_fp32_keep_it_beside_int8(cli, tmp_path, scenes, weakly_typed):
    extreme = rescaled(SAMPLE_MODEL, tmp_path / "m.onnx", 1e7, slice(None))
    flags = ("--precision", "int8", "--calibration", scenes)
    record, types = built(cli, tmp_path / "m.onnx", tmp_path / "m.engine", *flags)
    theirs = [text for name, text in types.items() if set(extreme) & set(name.split())]
    assert len(theirs) == 2 and all("FP32" in text or "FLOAT" in text for text in theirs)
    assert record["convolutions"]["fp32"] >= 2 / len(types) - 0.001


def test_the_optimization_level_reaches_the_builder(tmp_path, monkeypatch):
    trt, levels = versions.import_tensorrt(), []
    build = trt.Builder.build_serialized_network

    def watched(builder, network, config):
        levels.append(config.builder_optimization_level)
        return build(builder, network, config)

    monkeypatch.setattr(trt.Builder, "build_serialized_network", watched)
    graph = planted_model(
        tmp_path / "m.onnx", {"output0": np.ones((1, 4), np.float32)}, (1, 3, 8, 8)
    ).read_bytes()
    arguments = (graph, OnnxRuntimeNetwork(graph).inputs, BuildSettings(optimization_level=2))
    if trt.__version__.startswith("8.5"):
        with pytest.raises(ValueError, match="has no optimization level"):
            in_context(build_plan)(*arguments)
    else:
        assert in_context(build_plan)(*arguments) and levels == [2]


def test_an_int8_engine_that_finds_other_things_is_refused(cli, tmp_path, scenes, weakly_typed):
    flags = ("--precision", "int8", "--calibration", scenes, "--write-cache", tmp_path / "good")
    assert cli("convert", SAMPLE_MODEL, *flags, "-o", tmp_path / "m.onnx")[0] == 0
    scales = {name: scale / 200 for name, scale in read_cache(tmp_path / "good").scales.items()}
    (tmp_path / "bad").write_bytes(CalibrationCache.of_scales(scales).to_bytes())
    code, _, errors = cli(
        "build", SAMPLE_MODEL, "--precision", "int8", "--calibration", tmp_path / "bad"
    )
    assert code == 2 and "detections agree; it is refused" in errors
