"""Static exports at other input sizes."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.graphs import with_fixed_batch
from support.reference import box_iou, detect_photos, expected_results
from support.scenes import assert_finds_scene
from support.surgery import Surgery
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.convert.graph.resize import resized
from yolo_trt_ros.convert.graph.resize_proof import prove_resized
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene


def exported(width, height, n):
    """As an exporter leaves it, with the size in a space-to-depth, an attention, a Resize and the
    grids of two levels."""
    random, graph = np.random.default_rng(0), Surgery(SAMPLE_MODEL)
    declared = helper.make_tensor_value_info("images", 1, [n, 3, height, width])
    graph.graph.CopyFrom(helper.make_graph([], "exported", [declared], []))
    w, h = width // 8, height // 8

    def convolution(tensor, inputs, outputs, stride):
        weights = random.normal(size=(outputs, inputs, stride, stride)) / stride / inputs**0.5
        return graph.Conv(tensor, weights, strides=[stride] * 2)

    blocks = graph.Reshape("images", [n, 3, height // 2, 2, width // 2, 2])
    blocks = graph.Transpose(blocks, perm=[0, 3, 5, 1, 2, 4])
    fine = convolution(graph.Reshape(blocks, [n, 12, height // 2, width // 2]), 12, 8, 4)
    cells = graph.Reshape(convolution(fine, 8, 8, 2), [n, 2, 4, w * h // 4])
    weights = graph.Softmax(graph.MatMul(graph.Transpose(cells, perm=[0, 1, 3, 2]), cells), axis=3)
    coarse = graph.Reshape(graph.MatMul(cells, weights), [n, 8, h // 2, w // 2])
    fine = graph.Add(fine, graph.Resize(coarse, "", "", [n, 8, h, w]))
    levels = [graph.Reshape(each, [n, 8, -1]) for each in (fine, coarse)]
    grids = [np.indices((h // k, w // k))[::-1].reshape(2, -1) + 0.5 for k in (1, 2)]
    rows = graph.Concat(*levels, axis=2)
    strides = np.repeat([8.0, 16.0], [grid.shape[1] for grid in grids])
    centres = graph.Mul(graph.Add(graph.part(rows, 0, 2, 1), np.hstack(grids)[None]), strides)
    rows = graph.Concat(centres, rows, np.ones((n, 1, len(strides))), axis=1)
    graph.graph.output.append(helper.make_empty_tensor_value_info(rows))
    return graph.model


def resized_to(model, size):
    (image,) = OnnxRuntimeNetwork(model.SerializeToString()).inputs.values()
    return resized(model, image, size)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("size", [(96, 48), (32, 96), (160, 112), (48, 128)])
def test_it_computes_what_an_export_at_that_size_does(size, batch):
    pictures = np.random.default_rng(1).random((batch, 3, *size[::-1]), np.float32)
    found, expected = (
        OnnxRuntimeNetwork(model.SerializeToString()).run({"images": pictures}).popitem()[1]
        for model in (resized_to(exported(96, 96, batch), size), exported(*size, batch))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("size", ["256x128", "320x256"])
def test_the_detector_and_convert_take_any_size(cli, tmp_path, backend, size):
    scene, converted = moving_scene(0.4), tmp_path / "m.onnx"
    assert cli("convert", SAMPLE_MODEL, "--input-size", size, "-o", converted)[0] == 0
    for detector in (
        Detector(SAMPLE_MODEL, backend, input_size=size),
        Detector(converted, backend),
    ):
        assert "{}x{}".format(*detector._loaded.model.input_size) == size
        (result,) = detector.detect([scene.picture])
        assert_finds_scene(scene, result.class_ids, result.boxes)


def with_rows(path, change):
    graph = Surgery(SAMPLE_MODEL)
    return graph.save(path, {"output0": change(graph, "output0"), "output1": "output1"})


def with_boxes(path, change):
    def rows(graph, tensor):
        boxes = change(graph, graph.part(tensor, 0, 4, 1))
        return graph.Concat(boxes, graph.part(tensor, 4, axis=1), axis=1)

    return with_rows(path, rows)


@pytest.mark.parametrize(
    ("change", "size", "cause"),
    [
        (lambda g, b: g.Div(b, np.array([256.0, 192] * 2)[:, None]), "256x128", "lie elsewhere"),
        (lambda g, b: g.Min(b, 256.0), "320x192", "lie elsewhere"),
        (lambda g, b: g.Add(b, np.sin(np.arange(1008)) / 9), "256x128", "a value of its own"),
        (lambda g, b: b, "250x190", "does not follow"),
    ],
    ids=["normalised", "clipped", "no grid", "no multiple"],
)
def test_what_would_be_another_function_is_refused(tmp_path, change, size, cause):
    model = with_boxes(tmp_path / "m.onnx", change)
    Detector(model, "onnxruntime")
    with pytest.raises(InputError, match=f"fixed at 256x192 and cannot be resized.*{cause}"):
        Detector(model, "onnxruntime", input_size=size)


def test_a_size_that_only_a_batchs_second_image_depends_on_is_seen(tmp_path):
    graph = Surgery(with_fixed_batch(SAMPLE_MODEL, tmp_path / "two.onnx", 2))
    cells = graph.Reshape(graph.Transpose("output0", perm=[0, 2, 1]), [-1, 23])
    best = graph.TopK(
        graph.ReduceMax(graph.part("output0", 4, 7, 1), axes=[1], keepdims=0), [50], outputs=2
    )[1]
    rows = graph.Gather(cells, graph.Add(best, [[0], [1008]]))
    model = graph.save(
        tmp_path / "m.onnx",
        {"output0": graph.Transpose(rows, perm=[0, 2, 1]), "output1": "output1"},
    )
    described = {"layout": "yolov8", "names": ["ball", "crate", "cone"]}
    with pytest.raises(InputError, match=r"cannot be resized.*lie elsewhere"):
        Detector(model, "onnxruntime", description=described, input_size="320x192")


def test_the_proof_sees_a_body_that_computes_something_else():
    original = onnx.load(SAMPLE_MODEL)
    wrong = resized_to(original, (256, 128))
    prove_resized(original, wrong, Description())
    first = next(node for node in wrong.graph.node if node.op_type == "Conv")
    wrong.graph.node.insert(
        0, helper.make_node("Gather", [first.input[0], "up"], ["up/side"], axis=2)
    )
    wrong.graph.initializer.append(numpy_helper.from_array(np.arange(128)[::-1].copy(), "up"))
    first.input[0] = "up/side"
    with pytest.raises(InputError, match="other values"):
        prove_resized(original, wrong, Description())


@pytest.mark.parametrize(
    "name", ["yolov5n", "yolov5n-seg", "yolov8n-seg", "yolo11n", "yolo11n-pose", "yolo26n"]
)
def test_real_exports_still_find_their_sure_objects(data, photos, backend, name):
    """With less padding the scores move a little; test_real_models.py has the exact reference."""

    wide = [photo for photo in photos if cv2.imread(str(photo)).shape[0] <= 448][:8]
    names = {photo.name for photo in wide}
    sure = [e for e in expected_results(data, name) if e["file_name"] in names and e["score"] > 0.6]
    found = detect_photos(
        Detector(data / f"models/{name}.onnx", backend, input_size="640x448"), wide
    )
    is_found = [
        any(
            e["file_name"] == f["file_name"] and box_iou(e["bbox"], f["bbox"]) > 0.85 for f in found
        )
        for e in sure
    ]
    assert len(sure) >= 3 and np.mean(is_found) >= 0.9
