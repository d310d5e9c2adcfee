"""FP16 graphs: what is kept in FP32, and why."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper

from support.darknet import resized_cfg, seeded_weights
from support.graphs import naive_fp16
from support.reference import agreement, detect_photos, expected_results
from support.rescaled import rescaled
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.checks.engine import disagreement
from yolo_trt_ros.checks.probe import probe_frame
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

SCENE = moving_scene(1)


def output_types(path):
    """For each node, the type that ONNX's own inference gives its output."""
    onnx.checker.check_model(onnx.load(path), full_check=True)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
    return {node.name: (node.op_type, types.get(node.output[0])) for node in graph.node}


def convolution_types(path):
    return {kind for op, kind in output_types(path).values() if op == "Conv"}


def assert_works(detector):
    (result,) = detector.detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


@pytest.mark.parametrize("source_is_half", [False, True])
@pytest.mark.parametrize(
    ("precision", "expected"), [("fp32", TensorProto.FLOAT), ("fp16", TensorProto.FLOAT16)]
)
@pytest.mark.slow
def test_the_graph_has_the_precision_asked_for(
    cli, tmp_path, assert_builds, source_is_half, precision, expected
):
    source = naive_fp16(SAMPLE_MODEL, tmp_path / "half.onnx") if source_is_half else SAMPLE_MODEL
    code, output, _ = cli("convert", source, "--precision", precision, "-o", tmp_path / "out.onnx")
    assert code == 0 and f"100% {precision}" in output
    assert convolution_types(tmp_path / "out.onnx") == {expected}
    box_arithmetic = [
        kind
        for op, kind in output_types(tmp_path / "out.onnx").values()
        if op in ("Exp", "Mul", "Add")
    ]
    assert set(box_arithmetic) == {TensorProto.FLOAT}
    assert_works(Detector(tmp_path / "out.onnx", "onnxruntime"))
    assert_builds(tmp_path / "out.onnx", precision)


@pytest.mark.parametrize(
    ("weight", "verdict", "kept"),
    [
        (1e5, "overflows FP16 (reaches 1e+05): kept in FP32", True),
        (1e-9, "become 0): harmless", False),
    ],
)
def test_one_extreme_weight_is_named_and_kept_where_it_matters(
    cli, tmp_path, weight, verdict, kept
):
    model = onnx.load(SAMPLE_MODEL)
    layer = [node for node in model.graph.node if node.op_type == "Conv"][5]
    tensor = next(t for t in model.graph.initializer if t.name == layer.input[1])
    values = numpy_helper.to_array(tensor).copy()
    values.flat[7] = weight
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    onnx.save(model, tmp_path / "m.onnx")
    (line,) = [
        line
        for line in cli("inspect", tmp_path / "m.onnx")[1].splitlines()
        if f"{tensor.name} of layer {layer.name}" in line
    ]
    assert verdict in line
    assert cli("convert", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx")[0] == 0
    assert (output_types(tmp_path / "out.onnx")[layer.name][1] == TensorProto.FLOAT) == kept


@pytest.mark.parametrize(
    ("factor", "channels"), [(1e7, slice(None)), (1e-8, slice(None)), (1e-8, slice(0, None, 2))]
)
def test_a_rescaled_model_that_naive_fp16_breaks_survives_ours(
    cli, tmp_path, backend, factor, channels
):
    layers = rescaled(SAMPLE_MODEL, tmp_path / "m.onnx", factor, channels)
    assert_works(Detector(tmp_path / "m.onnx", "onnxruntime"))
    with pytest.raises((ValueError, AssertionError)):
        assert_works(
            Detector(naive_fp16(tmp_path / "m.onnx", tmp_path / "naive.onnx"), "onnxruntime")
        )
    code, _, warnings = cli("convert", tmp_path / "m.onnx", "-o", tmp_path / "ours.onnx")
    assert code == 0 and any(layer in warnings for layer in layers)
    types = output_types(tmp_path / "ours.onnx")
    assert [types[layer][1] for layer in layers] == [TensorProto.FLOAT] * 2
    assert sum(kind == ("Conv", TensorProto.FLOAT16) for kind in types.values()) >= 12
    assert_works(Detector(tmp_path / ("m.onnx" if backend == "tensorrt" else "ours.onnx"), backend))


def test_an_activation_that_overflows_is_named_given_pictures(cli, tmp_path, scenes):
    first, _ = rescaled(SAMPLE_MODEL, tmp_path / "m.onnx", 2e4)
    assert "overflows" not in cli("inspect", tmp_path / "m.onnx")[1]
    assert any(
        "activation" in line and f"{first} overflows" in line
        for line in cli("inspect", tmp_path / "m.onnx", scenes)[1].splitlines()
    )
    assert cli("convert", tmp_path / "m.onnx", "-o", tmp_path / "ours.onnx")[0] == 0
    assert output_types(tmp_path / "ours.onnx")[first][1] == TensorProto.FLOAT


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "model",
    [
        "yolov5n.onnx",
        "yolov5n-seg.onnx",
        "yolov8n-seg.onnx",
        "yolo11n.onnx",
        "yolo11n-pose.onnx",
        "yolo26n.onnx",
        "yolox_nano.onnx",
        "yolo-fastest-1.1.cfg",
    ],
)
def test_real_models_convert_keep_their_detections_and_build(
    cli, data, photos, tmp_path, assert_builds, model, precision
):
    code, _, errors = cli(
        "convert", data / "models" / model, "--precision", precision, "-o", tmp_path / "out.onnx"
    )
    assert code == 0 and "kept in FP32" not in errors
    photos = photos[: 12 if precision == "fp16" else 5]
    if model == "yolox_nano.onnx":
        expected = detect_photos(Detector(data / "models" / model, "onnxruntime"), photos)
    else:
        expected = [
            e
            for e in expected_results(data, model.rpartition(".")[0])
            if e["file_name"] <= photos[-1].name
        ]
    assert (
        agreement(
            detect_photos(Detector(tmp_path / "out.onnx", "onnxruntime"), photos), expected
        ).share
        >= 0.97
    )
    assert_builds(tmp_path / "out.onnx", precision)


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny", "yolov4-csp", "yolov7-tiny"])
def test_darknet_graphs_build(cli, data, tmp_path, assert_builds, name):
    text = resized_cfg((data / f"darknet/{name}.cfg").read_text(), 96, 64)
    text = re.sub(r"filters=(1024|512|256|128)\b", lambda m: f"filters={int(m[1]) // 4}", text)
    (tmp_path / "m.cfg").write_text(text)
    (tmp_path / "m.weights").write_bytes(seeded_weights(text))
    assert cli("convert", tmp_path / "m.cfg", "-o", tmp_path / "m.onnx")[0] == 0
    assert_builds(tmp_path / "m.onnx", "fp16")
    for path in tmp_path.glob("m.*"):
        path.unlink()


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda rows, masks: (rows.astype(np.float16), masks.astype(np.float16)), ""),
        (lambda rows, masks: (rows * np.nan, masks), "non-finite"),
        (lambda rows, masks: (rows, masks[:, ::-1]), "'output1' is off"),
        (
            lambda rows, masks: (np.concatenate([rows[:, :4], rows[:, 4:] / 3], 1), masks),
            "scores are typically off",
        ),
        (
            lambda rows, masks: (np.concatenate([rows[:, :4] * 1.5, rows[:, 4:]], 1), masks),
            "boxes are typically off",
        ),
    ],
)
def test_the_engine_check_sees_faults_even_if_the_picture_holds_nothing_known(
    data, damage, problem
):
    path = data / "models/yolov8n-seg.onnx"
    model = Detector(path, "onnxruntime")._loaded.model
    images = input_tensor(probe_frame(), model.preprocessing, model.input)
    rows, masks = onnxruntime.InferenceSession(str(path)).run(None, {"images": images})
    rows[:, 4:84] *= 0.05
    found, expected = (
        dict(zip_equal(model.outputs, pair)) for pair in (damage(rows, masks), (rows, masks))
    )
    verdict = disagreement(model, found, expected)
    assert problem in verdict and bool(verdict) == bool(problem)
