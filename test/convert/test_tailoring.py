"""What a cached engine is built from. ONNX Runtime runs those graphs here, and TensorRT below."""

import json
import logging
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from support.graphs import with_dynamic_batch
from support.reference import agreement, detect_photos, expected_results
from support.surgery import Surgery
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.convert import tailoring
from yolo_trt_ros.convert.conversion import convert
from yolo_trt_ros.convert.graph.editing import Wiring
from yolo_trt_ros.convert.graph.tail import head_names
from yolo_trt_ros.convert.tailoring import Tailored
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.engines.checked_build import make_engine
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.pipeline.pipeline import Pipeline
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.runners.runner import Request
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import Config
from yolo_trt_ros.settings.groups import BuildSettings, ModelSettings

PICTURE = moving_scene(0.4).picture


def tailored(path, precision="fp32"):
    converted = convert(source_of(ModelSettings(path)), BuildSettings(precision))
    return Tailored(converted, converted.reference.model, precision)


def exported(path, classes=3, change=lambda graph, distances: distances):
    """A small pose model with YOLOv8's tail."""
    random, graph = np.random.default_rng(0), Surgery(SAMPLE_MODEL)
    del graph.graph.node[:], graph.graph.initializer[:]

    def branch(channels, bias=0.0):
        maps = []
        for stride in (8, 16, 32):
            pooled = graph.AveragePool("images", kernel_shape=[stride] * 2, strides=[stride] * 2)
            weights = random.normal(size=(channels, 3, 1, 1))
            maps.append(graph.Conv(graph.Sub(pooled, 0.45), weights, np.full(channels, bias)))
        return graph.Concat(*(graph.Reshape(m, [0, channels, -1]) for m in maps), axis=2)

    grids = [np.indices((192 // k, 256 // k))[::-1].reshape(2, -1) for k in (8, 16, 32)]
    cells, strides = np.hstack(grids) + 0.0, np.repeat([8.0, 16, 32], [g.shape[1] for g in grids])
    scores, points = graph.Sigmoid(branch(classes, -2.0)), branch(3)
    bins = graph.Softmax(graph.Reshape(branch(16), [0, 4, 4, -1]), axis=2)
    sides = change(
        graph, graph.ReduceSum(graph.Mul(bins, np.arange(4.0)[:, None]), [2], keepdims=0)
    )
    low = graph.Sub(cells + 0.5, graph.part(sides, 0, 2, 1))
    high = graph.Add(cells + 0.5, graph.part(sides, 2, 4, 1))
    boxes = graph.Concat(graph.Div(graph.Add(low, high), 2.0), graph.Sub(high, low), axis=1)
    places = graph.Add(graph.Mul(graph.part(points, 0, 2, 1), 2.0), cells)
    seen = graph.Sigmoid(graph.part(points, 2, 3, 1))
    rows = graph.Concat(graph.Mul(boxes, strides), scores, graph.Mul(places, strides), seen, axis=1)
    names = {index: f"c{index}" for index in range(classes)}
    metadata = {"task": "pose", "kpt_shape": [1, 3], "stride": 32, "names": names}
    return graph.save(path, {"output0": rows}, metadata)


def assert_alike(found, expected, pixels=1e-3):
    assert len(expected) >= 3 and found.class_ids.tolist() == expected.class_ids.tolist()
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=pixels)


@pytest.mark.parametrize("classes", [2, 3, 16], ids=["plain", "as wide as keypoints", "as boxes"])
def test_the_heads_give_what_the_tail_gave(tmp_path, classes):
    whole, boxes_only = tailored(path := exported(tmp_path / "m.onnx", classes)).graphs
    assert "Softmax" not in {node.op_type for node in whole.graph.node}
    assert [len(head_names(graph)) for graph in (whole, boxes_only)] == [9, 6]
    (tmp_path / "cut.onnx").write_bytes(whole.SerializeToString())
    (found,), (expected,) = (
        Detector(each, "onnxruntime", score_threshold=0.15).detect([PICTURE])
        for each in (tmp_path / "cut.onnx", path)
    )
    assert_alike(found, expected)
    np.testing.assert_allclose(found.keypoints, expected.keypoints, atol=1e-3)
    with pytest.raises(InputError, match=f"1 class names are given but the model has {classes}"):
        Detector(tmp_path / "cut.onnx", "onnxruntime", labels=["one"])


@pytest.mark.gpu
@pytest.mark.parametrize("classes", [3, 19])
def test_a_batch_through_the_rewritten_engine_gives_the_exports_rows(tmp_path, classes):
    """With NMS off, since rounding may choose another of two like boxes."""
    path = with_dynamic_batch(exported(tmp_path / "one.onnx", classes), tmp_path / "m.onnx")
    pictures = [PICTURE, moving_scene(2.0).picture]
    options = {"score_threshold": 0.02, "iou_threshold": 1, "max_detections": 1008}
    detector = Detector(path, batch=2, **options)
    assert detector._loaded.model.layout.is_cut
    reference = Detector(tmp_path / "one.onnx", "onnxruntime", **options)
    for found, expected in zip(detector.detect(pictures), reference.detect(pictures)):
        rows = [
            np.column_stack([each.boxes, each.keypoints[:, 0, :2], 100 * each.scores])
            for each in (found, expected[:100])
        ]
        assert abs(rows[0] - rows[1][:, None]).max(2).min(1).max() < 0.5
        assert found.class_ids[0] == expected.class_ids[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda g, sides: g.Mul(sides, 1.01),
        lambda g, sides: g.Min(sides, 2.8),
        lambda g, sides: g.Add(sides, 0.1 * (np.arange(1008) == 1007)),
    ],
    ids=["scaled", "clipped", "in one cell"],
)
def test_a_tail_that_decodes_otherwise_stays_and_inspect_says_so(cli, tmp_path, change):
    made = tailored(path := exported(tmp_path / "m.onnx", change=change))
    assert [[value.name for value in graph.graph.output] for graph in made.graphs] == [["output0"]]
    assert "its tail is not cut, since it decodes its heads in a way" in cli("inspect", path)[1]


def test_an_fp16_graph_has_no_cast_at_its_edges(tmp_path):
    for graph in tailored(exported(tmp_path / "m.onnx"), "fp16").graphs:
        network = OnnxRuntimeNetwork(graph.SerializeToString())
        tensors = (*network.inputs.values(), *network.outputs.values())
        assert {tensor.dtype.name for tensor in tensors} == {"float16"}
        assert "Cast" not in {node.op_type for node in graph.graph.node}


@pytest.mark.parametrize("name", ["yolov5n-seg", "yolov8n-seg", "yolo11n-pose"])
def test_real_models_cut_at_their_heads_match_their_framework(data, photos, tmp_path, name):
    made = tailored(data / f"models/{name}.onnx")
    whole, boxes_only = (len(Wiring(g.graph).learned_convolutions()) for g in made.graphs)
    assert made.layout.is_cut and boxes_only <= whole - 3
    (tmp_path / "cut.onnx").write_bytes(made.graphs[0].SerializeToString())
    expected = expected_results(data, name)
    names = sorted({entry["file_name"] for entry in expected})[:5]
    outcome = agreement(
        detect_photos(
            Detector(tmp_path / "cut.onnx", "onnxruntime"), [p for p in photos if p.name in names]
        ),
        [entry for entry in expected if entry["file_name"] in names],
    )
    assert outcome.counted >= 6 and outcome.share == 1
    assert "seg" not in name or outcome.mean_mask_iou > 0.95


def test_the_cpu_leaves_out_the_prototypes_while_no_masks_are_wanted(monkeypatch):
    detector, ran, run = Detector(SAMPLE_MODEL, "onnxruntime"), [], OnnxRuntimeNetwork.run
    monkeypatch.setattr(
        OnnxRuntimeNetwork, "run", lambda self, feed: ran.append([*self.outputs]) or run(self, feed)
    )
    without, again = (detector.detect([PICTURE], masks=masks)[0] for masks in (False, True))
    assert ran == [["output0"], ["output0", "output1"]] and again.masks.any()
    assert_alike(without, again, 0)


def test_keypoints_are_left_out_and_come_back_on_the_next_frame(data, photos, backend):
    loaded = Detector(data / "models/yolo11n-pose.onnx", backend)._loaded
    entries = expected_results(data, "yolo11n-pose")
    best = max(entries, key=lambda entry: entry["score"])
    frame = Frame(cv2.imread(str(data / "coco/photos" / best["file_name"])))
    wishes = [False, True, False, False, True]
    requests = (Request(frame, loaded.selection, False, keypoints=wish) for wish in wishes)
    for wish, (result, *_) in zip(wishes, loaded.scheduler.stream(requests)):
        assert result.scores[0] == pytest.approx(best["score"], abs=0.02)
        assert (result.keypoints is not None) == wish
        if wish:
            np.testing.assert_allclose(result.keypoints[0].ravel(), best["keypoints"], atol=1)


@pytest.mark.parametrize(
    ("topic", "is_asked_for"), [("", False), ("keypoints", True), ("overlay", True)]
)
def test_a_camera_asks_for_keypoints_only_for_a_subscriber(tmp_path, topic, is_asked_for):
    loaded = Detector(exported(tmp_path / "m.onnx"), "onnxruntime")._loaded
    pipeline = Pipeline(Config(), SimpleNamespace(wanted=topic.__eq__), TransformBuffer())
    request = pipeline.request(loaded, lambda: (None, Frame(PICTURE)), None)
    assert request.keypoints == is_asked_for


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"batch": 2}, {"batch": 2, "tiles": "2x1"}])
def test_the_engine_for_boxes_alone_runs_until_a_frame_wants_masks(tmp_path, options):
    path = with_dynamic_batch(SAMPLE_MODEL, tmp_path / "m.onnx")
    detector, pictures = Detector(path, **options), [PICTURE, moving_scene(2.0).picture]
    expected, network = detector.detect(pictures), detector._loaded.runner.network

    def prototypes():
        """As the last run left them, since the other engine does not write them."""
        values = np.empty(network.outputs["output1"].nbytes, np.uint8)
        in_context(the_gpu().driver.memcpy_dtoh)(values, network.address("output1"))
        return values

    before = prototypes()
    for found, whole in zip(detector.detect(pictures[::-1], masks=False), expected[::-1]):
        assert_alike(*(each[each.boxes[:, 0].argsort()] for each in (found, whole)), 0.5)
    assert (prototypes() == before).all()
    for found, whole in zip(detector.detect(pictures[::-1]), expected[::-1]):
        np.testing.assert_array_equal(found.instance_mask, whole.instance_mask)
    assert (prototypes() != before).any()


@pytest.mark.gpu
def test_an_engine_for_export_keeps_the_graphs_own_tensors(cli, tmp_path):
    path = exported(tmp_path / "m.onnx")
    assert "our kernels decode its heads" in cli("build", path)[1]
    assert cli("build", path, "-o", tmp_path / "m.engine")[0] == 0
    tensors = json.loads((tmp_path / "m.engine.json").read_text())["tensors"]
    assert tensors == ["images float32 [1x3x192x256]", "output0 float32 [1x10x1008]"]


@pytest.mark.gpu
def test_a_rewrite_that_comes_out_wrong_gives_way_to_the_graph_as_it_came(
    tmp_path, monkeypatch, caplog
):
    def miswired(model):
        for node in (node for node in model.graph.node if node.op_type == "Sub"):
            node.op_type = "Add"
        return model

    monkeypatch.setattr(tailoring, "_without_edge_casts", miswired)
    source = source_of(ModelSettings(exported(tmp_path / "m.onnx")))
    with caplog.at_level(logging.INFO, "yolo_trt_ros"):
        engine = make_engine(source, BuildSettings(cache_dir=str(tmp_path)))
    assert "is built as it came" in caplog.text and "disagrees with ONNX Runtime" in caplog.text
    assert engine.record["tensors"][1] == "output0 float32 [1x10x1008]"
