"""TensorRT's own NMS plugins, and a user's plugin library."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import planted
from support.graphs import planted_model, with_tail, without_metadata
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.log import tensorrt_logger
from yolo_trt_ros.backends.tensorrt.versions import (
    has_plugin,
    import_tensorrt,
    takes_scales_on_tensors,
)
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.gpu
INT, FLOAT = TensorProto.INT32, TensorProto.FLOAT
EFFICIENT = {
    "background_class": -1, "box_coding": 0, "iou_threshold": 0.45, "max_output_boxes": 100,
    "score_activation": 0, "score_threshold": 0.25,
}  # fmt: skip
BATCHED = {
    "shareLocation": 1, "backgroundLabelId": -1, "numClasses": 3, "topK": 500, "keepTopK": 100,
    "scoreThreshold": 0.25, "iouThreshold": 0.45, "isNormalized": 1, "clipBoxes": 1,
}  # fmt: skip


def sample_ending_in(plugin, path):
    """The trained sample model, whose BatchedNMS gets corners in 0..1 as TAO's does."""
    is_efficient = plugin == "EfficientNMS_TRT"
    to_corners = np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
    names, settings = (planted.EFFICIENT, EFFICIENT) if is_efficient else (planted.TAO, BATCHED)
    nodes = [
        helper.make_node("Transpose", ["output0"], ["rows"], perm=[0, 2, 1]),
        helper.make_node("Split", ["rows", "widths"], ["centres", "scores", "rest"], axis=2),
        helper.make_node("MatMul", ["centres", "to_corners"], ["corners"]),
        helper.make_node("Unsqueeze", ["corners", "two"], ["boxes"]),
        helper.make_node(plugin, ["boxes", "scores"], names, "nms", domain="TRT", **settings),
    ]
    types = (INT, FLOAT, FLOAT, INT if is_efficient else FLOAT)
    outputs = zip_equal(names, types, ([1, 1], [1, 100, 4], [1, 100], [1, 100]))
    unit = np.float32(1 if is_efficient else (256, 192) * 2)
    constants = {"widths": [4, 3, 16], "two": [2], "to_corners": to_corners / unit}
    path = with_tail(shutil.copyfile(SAMPLE_MODEL, path), nodes, outputs, constants)
    return without_metadata(path, path)


@pytest.mark.parametrize(
    ("plugin", "layout", "precision"),
    [
        ("EfficientNMS_TRT", "efficient_nms", "fp16"),
        ("EfficientNMS_TRT", "efficient_nms", "int8"),
        ("BatchedNMSDynamic_TRT", "batched_nms", "fp16"),
        ("BatchedNMS_TRT", "batched_nms", "fp32"),
    ],
)
def test_a_graph_that_ends_in_an_nms_plugin_runs_it(tmp_path, scenes, plugin, layout, precision):
    if not (tensorrt_logger() and has_plugin(import_tensorrt(), plugin)):
        pytest.skip(f"this TensorRT has no {plugin}")
    detector = Detector(
        sample_ending_in(plugin, tmp_path / "m.onnx"),
        precision=precision,
        calibration=scenes,
        description={"preprocessing": "ultralytics"},
    )
    assert detector._loaded.model.layout.name == layout
    assert all(slot.graphs for slot in detector._loaded.runner.slots)
    for scene in (moving_scene(0.4), moving_scene(2.2, 1280, 720)):
        found, empty = detector.detect([scene.picture, np.full_like(scene.picture, 114)])
        assert_finds_scene(scene, found.class_ids, found.boxes)
        assert len(empty) == 0


@pytest.fixture
def yolo_layer(tmp_path):
    folders = [os.environ.get("TENSORRT_INCLUDE", ""), *Path("/usr/include").glob("*-linux-gnu")]
    headers = next((f for f in folders if Path(f, "NvInferRuntime.h").exists()), None)
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if not (headers and nvcc):
        pytest.skip("this needs nvcc, and TensorRT's headers in /usr/include or TENSORRT_INCLUDE")
    if not takes_scales_on_tensors(import_tensorrt()):
        pytest.skip("the plugin is written for TensorRT 8 and 10")
    loaded = Path("/proc/self/maps").read_text().split()
    nvinfer = Path(next(word for word in loaded if "/libnvinfer.so" in word))
    source, library = Path(__file__).parents[2] / "support/yolo_layer.cu", tmp_path / "yolo.so"
    architecture = "-arch=sm_{}{}".format(*the_gpu().compute_capability)
    options = ["-shared", "-w", "-Xcompiler=-fPIC", architecture, f"-I{headers}"]
    linked = [f"-L{nvinfer.parent}", f"-l:{nvinfer.name}"]
    subprocess.run([nvcc, *options, source, *linked, "-o", library], check=True)
    return library


DETECT = """
import sys, numpy
from yolo_trt_ros import Detector
(result,) = Detector(sys.argv[1], plugin_libraries=sys.argv[2:]).detect([numpy.zeros((720, 1280, 3), "uint8")])
print([result.class_ids.tolist(), result.scores.tolist(), result.boxes.tolist()])
"""


def test_a_plugin_library_of_ones_own_builds_and_runs(tmp_path, yolo_layer):
    """In processes of their own, since a plugin stays registered."""
    logits = [head.clip(-20, 20) for head in planted.raw_heads(1, False)]  # one is -inf
    heads = {f"head{k}": planted.as_channels(head) for k, head in enumerate(logits)}
    nodes = [
        helper.make_node("ExampleYoloLayer", [head], [f"{head}/rows"], domain="TRT", anchors=[size / 640 for size in anchors])
        for head, anchors in zip_equal(heads, planted.V5_ANCHORS)
    ]  # fmt: skip
    nodes.append(helper.make_node("Concat", [n.output[0] for n in nodes], ["detections"], axis=1))
    graph = planted_model(tmp_path / "m.onnx", heads)
    with_tail(graph, nodes, [("detections", FLOAT, [1, 7 * 25200, 1, 1])])
    engine = tmp_path / "m.engine"

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)

    build = ("-m", "yolo_trt_ros", "build", graph, "-o", engine)
    assert "plugin_libraries" in python(*build).stderr
    built = python(*build, "--plugin-library", yolo_layer)
    assert built.returncode == 0, built.stderr
    assert "name the library in `plugin_libraries`" in python("-c", DETECT, engine).stderr
    done = python("-c", DETECT, engine, yolo_layer)
    assert done.returncode == 0, done.stderr
    class_ids, scores, boxes = json.loads(done.stdout)
    assert class_ids == [1, 0, 2]
    np.testing.assert_allclose(scores, [0.9, 0.7, 0.5], atol=1e-5)
    np.testing.assert_allclose(boxes, planted.expected_boxes("stretch"), atol=0.01)
