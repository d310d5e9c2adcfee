"""A reading is checked against the network's values, and the input's range is found by them."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import planted
from support.graphs import planted_model, with_io, with_tail
from support.rearranged import V5, YOLOX, v5_parts, yolox_parts
from support.reference import agreement, detect_photos, expected_results
from support.scenes import assert_finds_scene
from support.surgery import Surgery
from yolo_trt_ros import Detector
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.groups import ModelSettings

SCENE = moving_scene(0)


def on_cpu(model, **description):
    return Detector(model, "onnxruntime", description=description)


def sample_with(path, rows):
    graph = Surgery(SAMPLE_MODEL)
    boxes, scores = graph.part("output0", 0, 4, axis=1), graph.part("output0", 4, 7, axis=1)
    return graph.save(path, {"output0": graph.Concat(*rows(graph, boxes, scores), axis=1)})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            lambda g, b, s: (
                g.Add(
                    g.Mul(b, np.float32([[-1], [-1], [1], [1]])),
                    np.float32([[256], [192], [0], [0]]),
                ),
                s,
            ),
            "do not move with the picture",
        ),
        (lambda g, b, s: (g.Mul(b, 256.0), s), "far too small or too large"),
        (lambda g, b, s: (b, g.Sub(1.0, g.Mul(s, 0.3))), "sure of objects where there are none"),
    ],
    ids=["mirrored", "huge", "high"],
)
def test_a_wrong_reading_is_refused_also_if_it_is_described(tmp_path, rows, cause):
    path = sample_with(tmp_path / "m.onnx", rows)
    for description in ({}, {"layout": "yolov8"}):
        with pytest.raises(ValueError, match=f"{cause}.*yolo_trt describe"):
            on_cpu(path, **description)


@pytest.mark.parametrize("preset", ["yolox", "tao"])
def test_a_stated_range_that_overdrives_the_network_is_refused(data, preset):
    with pytest.raises(ValueError, match="correct `layout` and `preprocessing`"):
        on_cpu(data / V5, preprocessing=preset)


def test_a_stated_range_that_leaves_it_numb_is_refused(data):
    with pytest.raises(ValueError, match=r"hardly respond to the picture.*preprocessing: yolox"):
        on_cpu(data / YOLOX, preprocessing="ultralytics")


@pytest.mark.parametrize(
    "scores",
    [lambda g, s: g.Mul(g.Sub(1.0, s), 0.01), lambda g, s: g.Add(g.Mul(s, 1e-4), 0.004)],
    ids=["the patch lowers them", "they hardly move"],
)
def test_a_model_that_sees_nothing_in_the_patch_has_not_failed(tmp_path, caplog, scores):
    path = sample_with(tmp_path / "m.onnx", lambda g, b, s: (b, scores(g, s)))
    on_cpu(path, names=["a", "b", "c"])
    assert "WARNING" not in caplog.text


def test_a_network_that_was_trained_on_whole_pixels_gets_them(tmp_path):
    graph = Surgery(SAMPLE_MODEL)
    graph.feed("pixels", through=lambda bgr: graph.Gather(graph.Div(bgr, 255.0), [2, 1, 0], axis=1))
    path = graph.save(tmp_path / "m.onnx", {"output0": "output0", "output1": "output1"})
    (result,) = on_cpu(path).detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes)


def ending_in_batched_nms(data, path, source, parts, side):
    graph = Surgery(data / source)
    boxes, scores = parts(graph)
    corners = graph.Reshape(graph.Div(graph.corners(boxes), float(side)), [1, -1, 1, 4])
    graph.save(path, {"boxes": corners, "scores": scores})
    plugin = helper.make_node(
        "BatchedNMSDynamic_TRT", ["boxes", "scores"], planted.TAO, domain="TRT"
    )
    return with_tail(path, [plugin], [(name, TensorProto.FLOAT, None) for name in planted.TAO])


def test_a_plugins_name_does_not_decide_the_preprocessing(data, photos, tmp_path):
    detector = on_cpu(ending_in_batched_nms(data, tmp_path / "m.onnx", V5, v5_parts, 640))
    expected = [e for e in expected_results(data, "yolov5n") if e["file_name"] <= photos[9].name]
    assert agreement(detect_photos(detector, photos[:10]), expected).share >= 0.99


def test_an_engine_with_a_plugin_is_told_what_its_body_takes(data, tmp_path):
    from yolo_trt_ros.convert.conversion import convert
    from yolo_trt_ros.convert.graph.editing import metadata_of
    from yolo_trt_ros.settings.groups import BuildSettings

    for source, parts, side, preset in (
        (V5, v5_parts, 640, "ultralytics"),
        (YOLOX, yolox_parts, 416, "tao"),
    ):
        path = ending_in_batched_nms(data, tmp_path / "m.onnx", source, parts, side)
        whole = convert(source_of(ModelSettings(path)), BuildSettings("fp32")).whole()
        assert metadata_of(whole)["yolo_trt_ros_likely_preprocessing"] == preset


def test_a_plain_int8_input_holds_pixels_less_128(tmp_path):
    graph = Surgery(with_io(SAMPLE_MODEL, tmp_path / "m.onnx"))
    graph.feed("stored", np.int8, lambda x: graph.Div(graph.Add(graph.floats(x), 128.0), 255.0))
    path = graph.save(tmp_path / "m.onnx", {"output0": "output0", "output1": "output1"})
    (result,) = on_cpu(path).detect([SCENE.picture])
    (expected,) = on_cpu(SAMPLE_MODEL).detect([SCENE.picture])
    np.testing.assert_allclose(result.scores, expected.scores, atol=1e-4)


def test_keypoints_that_are_named_for_a_model_without_any_are_refused(data):
    with pytest.raises(ValueError, match="keypoints would not lie near their boxes"):
        on_cpu(
            data / "models/yolo11n.onnx",
            task="pose",
            keypoints=[17, 3],
            names=list(map(str, range(29))),
        )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("anchors", [[10, 13, 16, 30]]),
        ("new_coords", True),
        ("logits", True),
        ("keypoints", [17, 3]),
        ("weights", "nothing.weights"),
        ("scale_x_y", 2),
        ("objectness_only", True),
    ],
)
def test_a_key_that_does_not_apply_is_named(caplog, key, value):
    assert len(on_cpu(SAMPLE_MODEL, **{key: value}).detect([SCENE.picture])[0]) == 3
    assert caplog.text.count(f"`{key}` has no effect") == 1


def test_outputs_chooses_among_a_models_outputs(tmp_path):
    rows = planted.yolov8(objects=planted.OBJECTS[:1])
    path = planted_model(
        tmp_path / "m.onnx", {"a": rows, "b": planted.yolov8(), "c": rows[..., :5]}
    )
    assert [len(on_cpu(path, outputs=name).detect([SCENE.picture])[0]) for name in "ab"] == [1, 3]
    with pytest.raises(ValueError, match="names 'd', but the model's outputs are a, b, c"):
        on_cpu(path, outputs="d")
    with pytest.raises(ValueError, match=r"names c, which yolov8 .* does not read"):
        on_cpu(path, outputs=["a", "c"])
