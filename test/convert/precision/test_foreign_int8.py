"""Files that ONNX Runtime's quantiser wrote with its own defaults."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession, quantization

from support.int8 import quantisers
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

SCENE = moving_scene(0.4)
FORMS = {
    "defaults": {},
    "uint8": {"activation_type": quantization.QuantType.QUInt8, "per_channel": True},
}


def network_input(seconds):
    picture = moving_scene(seconds, 256, 192).picture
    return {"images": picture[None, ..., ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 255}


class Scenes(quantization.CalibrationDataReader):
    def __init__(self):
        self._inputs = (network_input(1.3 * k) for k in range(8))

    def get_next(self):
        return next(self._inputs, None)


def quantised(source, path, **options):
    """Up to the heads, as guides advise: one scale cannot hold both boxes and scores."""
    nodes = onnx.load(source).graph.node
    body = [node.name for node in nodes if node.op_type in ("Conv", "Relu", "Clip")]
    quantization.quantize_static(source, path, Scenes(), nodes_to_quantize=body, **options)
    return path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("precision", ["int8", "fp16"])
@pytest.mark.slow
def test_they_become_graphs_that_find_the_scene_and_build(
    cli, tmp_path, assert_builds, form, precision
):
    theirs, ours = quantised(SAMPLE_MODEL, tmp_path / "q.onnx", **FORMS[form]), tmp_path / "m.onnx"
    assert "Relu" not in {node.op_type for node in onnx.load(theirs).graph.node}
    code, _, errors = cli("convert", theirs, "--precision", precision, "-o", ours)
    assert code == 0 and ("only symmetric int8" in errors) == (precision == "int8")
    assert (len(quantisers(ours)) > 10) == (precision == "int8")
    (result,) = Detector(ours, "onnxruntime").detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)
    assert_builds(ours, precision)


def test_a_relu6_that_the_quantiser_removed_comes_back(cli, tmp_path):
    model = onnx.load(SAMPLE_MODEL)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(v), f"limit{v}") for v in (0, 6)
    )
    for node in (node for node in model.graph.node if node.op_type == "Relu"):
        node.CopyFrom(
            helper.make_node("Clip", [*node.input, "limit0", "limit6"], node.output, node.name)
        )
    onnx.save(model, source := tmp_path / "six.onnx")
    theirs, ours = quantised(source, tmp_path / "q.onnx", per_channel=True), tmp_path / "m.onnx"
    assert cli("convert", theirs, "--precision", "fp32", "-o", ours)[0] == 0
    expected, found = (
        InferenceSession(str(p)).run(None, network_input(2))[1] for p in (source, ours)
    )
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)


def test_integer_operators_are_refused_with_the_reason(cli, tmp_path):
    path = quantised(
        SAMPLE_MODEL, tmp_path / "q.onnx", quant_format=quantization.QuantFormat.QOperator
    )
    code, _, errors = cli("convert", path, "--precision", "int8", "-o", tmp_path / "m.onnx")
    assert code == 2 and "QLinearConv), which TensorRT lacks" in errors


def test_the_standard_domain_may_be_spelt_out(cli, tmp_path):
    model = onnx.load(SAMPLE_MODEL)
    model.opset_import[0].domain = "ai.onnx"
    onnx.save(model, path := tmp_path / "spelt.onnx")
    assert cli("convert", path, "--precision", "fp32", "-o", tmp_path / "m.onnx")[0] == 0
