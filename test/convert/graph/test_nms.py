"""Graphs that do their own NMS: YOLOv7's, whose row count varies, and those ending in a plugin."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import planted
from support.graphs import engine_as_is, planted_model, with_tail
from support.reference import agreement, detect_photos
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.log import tensorrt_logger
from yolo_trt_ros.backends.tensorrt.versions import has_plugin, import_tensorrt, is_rtx
from yolo_trt_ros.core.compat import zip_equal

PICTURE = np.zeros((720, 1280, 3), np.uint8)


def plugin_model(path, plugin, names, unit=1, **attributes):
    rows = planted.decoded_rows(1, False)
    boxes = rows[..., :4] / unit
    if not attributes.get("box_coding"):
        boxes = np.concatenate(
            [boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1
        )[:, :, None]
    planted_model(path, {"boxes": boxes, "scores": rows[..., 4:]})
    types = (TensorProto.INT32, TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.INT32)
    outputs = zip_equal(names, types, ([1, 1], [1, 100, 4], [1, 100], [1, 100]))
    return with_tail(
        path,
        [helper.make_node(plugin, ["boxes", "scores"], names, domain="TRT", **attributes)],
        outputs,
    )


def test_the_number_of_rows_may_vary_from_frame_to_frame(tmp_path, backend):
    rows = planted.v7_rows()
    silenced = np.zeros_like(rows)
    silenced[:, 6] = -1
    path = planted_model(tmp_path / "v7.onnx", {"all": rows}, poison={"all": silenced})
    nodes = [
        helper.make_node("Gather", ["all", "six"], ["score"], axis=1),
        helper.make_node("Greater", ["score", "zero"], ["good"]),
        helper.make_node("NonZero", ["good"], ["found"]),
        helper.make_node("Transpose", ["found"], ["indices"]),
        helper.make_node("GatherND", ["all", "indices"], ["output"]),
    ]
    with_tail(path, nodes, [("output", TensorProto.FLOAT, ["rows", 7])], {"six": 6})
    white = np.full((640, 640, 3), 255, np.uint8)
    if backend == "tensorrt" and is_rtx(import_tensorrt()):
        pytest.skip("TensorRT-RTX cannot build data-dependent shapes")
    results = Detector(path, backend).detect([PICTURE, white, PICTURE])
    assert list(map(len, results)) == [3, 0, 3]
    np.testing.assert_allclose(results[2].boxes, planted.expected_boxes("letterbox"), atol=0.01)


@pytest.mark.parametrize(
    ("plugin", "names", "options"),
    [
        ("EfficientNMS_TRT", planted.EFFICIENT, {"box_coding": 1}),
        ("BatchedNMSDynamic_TRT", planted.TAO, {"unit": 640}),
    ],
)
def test_our_nms_stands_in_for_a_plugin_that_is_not_there(
    tmp_path, backend, plugin, names, options
):
    if backend == "tensorrt" and tensorrt_logger() and has_plugin(import_tensorrt(), plugin):
        pytest.skip(f"this TensorRT has {plugin}")
    (result,) = Detector(
        plugin_model(tmp_path / "m.onnx", plugin, names, **options), backend
    ).detect([PICTURE])
    assert result.class_ids.tolist() == [1, 0, 2]
    np.testing.assert_allclose(result.boxes, planted.expected_boxes("letterbox"), atol=0.01)


def test_convert_keeps_the_plugin_and_its_outputs(tmp_path, cli):
    source = plugin_model(tmp_path / "m.onnx", "EfficientNMS_TRT", planted.EFFICIENT, box_coding=1)
    assert cli("convert", source, "-o", tmp_path / "half.onnx")[0] == 0
    graph = onnx.load(tmp_path / "half.onnx").graph
    assert graph.node[-1].op_type == "EfficientNMS_TRT"
    assert tuple(output.name for output in graph.output) == planted.EFFICIENT
    assert len(Detector(tmp_path / "half.onnx", "onnxruntime").detect([PICTURE])[0]) == 3


def test_an_unknown_plugin_is_named_on_the_cpu(tmp_path):
    with pytest.raises(ValueError, match=r"YoloLayer_TRT.*plugin_libraries"):
        Detector(plugin_model(tmp_path / "m.onnx", "YoloLayer_TRT", "abcd"), "onnxruntime")


@pytest.mark.gpu
def test_an_output_that_tensorrt_allocates_runs_without_a_graph(tmp_path, monkeypatch):
    """TensorRT calls an output allocator for a fixed shape too, so this runs on every version."""
    rows = np.pad(planted.v7_rows(), ((0, 5000), (0, 0)))
    engine = engine_as_is(planted_model(tmp_path / "v7.onnx", {"output": rows}))
    monkeypatch.setattr(
        "yolo_trt_ros.backends.tensorrt.network._depends_on_data", lambda t: t.name == "output"
    )
    detector = Detector(engine)
    assert not any(slot.graphs for slot in detector._loaded.runner.slots)
    for result in detector.detect([PICTURE] * 3):
        np.testing.assert_allclose(result.boxes, planted.expected_boxes("letterbox"), atol=0.01)


def test_yolov7s_nms_is_cut_off_for_the_engine_and_keeps_its_iou(
    data, photos, tmp_path, backend, cli
):
    """YOLOv7's --end2end --max-wh tail, on the trained YOLOv5n, whose rows are the same."""
    steps = [
        ("Gather", ["output0", "first"], ["rows"], {}),
        ("Split", ["rows", "widths"], ["centre", "objectness", "classes"], {"axis": 1}),
        ("Mul", ["objectness", "classes"], ["scores"], {}),
        ("TopK", ["scores", "one"], ["score", "class_index"], {}),
        ("Cast", ["class_index"], ["class"], {"to": TensorProto.FLOAT}),
        ("MatMul", ["centre", "to_corners"], ["corners"], {}),
        ("Mul", ["class", "far"], ["offset"], {}),
        ("Add", ["corners", "offset"], ["apart"], {}),
        ("Unsqueeze", ["apart", "axis0"], ["nms_boxes"], {}),
        ("Reshape", ["score", "flat"], ["nms_scores"], {}),
        ("NonMaxSuppression", ["nms_boxes", "nms_scores", "most", "iou", "least"], ["chosen"], {}),
        ("Gather", ["chosen", "two"], ["kept"], {"axis": 1}),
        ("Sub", ["class", "class"], ["image"], {}),
        ("Concat", ["image", "corners", "class", "score"], ["table"], {"axis": 1}),
        ("Gather", ["table", "kept"], ["output"], {}),
    ]
    constants = {
        "first": 0,
        "widths": [4, 1, 80],
        "one": [1],
        "axis0": [0],
        "flat": [1, 1, -1],
        "most": [100],
        "two": 2,
    }
    constants.update(
        {"far": np.float32(1000), "iou": np.float32([0.6]), "least": np.float32([0.25])}
    )
    constants["to_corners"] = np.float32(
        [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
    )
    nodes = [
        helper.make_node(op, inputs, outputs, **options) for op, inputs, outputs, options in steps
    ]
    path = shutil.copyfile(data / "models/yolov5n.onnx", tmp_path / "v7.onnx")
    with_tail(path, nodes, [("output", TensorProto.FLOAT, ["rows", 7])], constants)
    whole = Detector(path, "onnxruntime")
    assert whole._loaded.model.layout.name == "yolov7_end_to_end"
    assert cli("convert", path, "--precision", "fp32", "-o", tmp_path / "cut.onnx")[0] == 0
    cut = Detector(path if backend == "tensorrt" else tmp_path / "cut.onnx", backend, "fp32")
    assert cut._loaded.model.layout.name == "yolov5"
    assert (
        agreement(detect_photos(cut, photos[:15]), detect_photos(whole, photos[:15])).share >= 0.99
    )
