"""What an engine is judged by. Here another graph on the CPU is the one that is judged."""

from types import SimpleNamespace

import numpy as np
import pytest

from support.surgery import Surgery
from yolo_trt_ros import Frame
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.backends.tensorrt.versions import advice_on_wrong_engine, why_no_dla
from yolo_trt_ros.checks.engine import disagreement, int8_disagreement
from yolo_trt_ros.checks.probe import probe_frame, probe_model
from yolo_trt_ros.convert.conversion import FloatGraph
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.groups import ModelSettings


def network_of(path):
    return OnnxRuntimeNetwork(path.read_bytes())


def changed(path, boxes=0.0, scores=1.0):
    channels = network_of(SAMPLE_MODEL).outputs["output1"].shape[1]
    graph, factors = Surgery(SAMPLE_MODEL), np.ones((7 + channels, 1), np.float32)
    factors[4:7], offsets = scores, np.float32([[boxes]] * 2 + [[0]] * (5 + channels))
    rows = graph.Add(graph.Mul("output0", factors), offsets)
    return network_of(graph.save(path, {"output0": rows, "output1": "output1"}))


@pytest.mark.parametrize(
    ("change", "is_refused"),
    [({"scores": 0.93, "boxes": 0.5}, False), ({"scores": 0.2}, True), ({"boxes": 20}, True)],
)
def test_int8_is_judged_by_what_it_finds_in_the_pictures(tmp_path, change, is_refused):
    reference, engine = network_of(SAMPLE_MODEL), changed(tmp_path / "m.onnx", **change)
    model, scenes = (
        probe_model(reference, Description()),
        [Frame(moving_scene(k).picture) for k in range(4)],
    )
    assert bool(int8_disagreement(model, model, engine, reference, scenes)) == is_refused
    grey = Frame(np.full((90, 120, 3), 114, np.uint8))
    assert not int8_disagreement(model, model, engine, reference, [grey])


def test_a_detr_with_right_scores_and_wrong_boxes_is_noticed(data):
    graph = FloatGraph(source_of(ModelSettings(data / "strangers/deimv2_hgnetv2_atto_coco.onnx")))
    expected = graph.network.run({"images": next(graph.inputs([probe_frame()]))})
    reordered = {name: values[:, ::-1].copy() for name, values in expected.items()}
    assert not disagreement(graph.model, reordered, expected)
    wrong = {**expected, "boxes": expected["boxes"][..., [1, 0, 3, 2]] * 0.4}
    assert "boxes are typically off" in disagreement(graph.model, wrong, expected)


def version(text):
    return SimpleNamespace(__name__="tensorrt", __version__=text)


def test_the_versions_are_named_that_are_known_to_be_at_fault():
    assert "10.15" in advice_on_wrong_engine(version("10.13.3.9"), "fp16", True, (11, 0))
    assert "10.15" not in advice_on_wrong_engine(version("10.16.0"), "fp16", True, (11, 0))
    has_dla = [
        not why_no_dla(version(v)) for v in ("8.5.2.2", "10.7.0", "10.8.0", "11.4.0", "11.4.1")
    ]
    assert has_dla == [True, True, False, False, True]
