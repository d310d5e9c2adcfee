"""INT8 graphs under ONNX Runtime, and calibration caches."""

import json
import struct

import numpy as np
import onnx
import pytest

from support.bags import write_bag
from support.darknet import resized_cfg, seeded_weights
from support.int8 import quantisers
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, is_rtx
from yolo_trt_ros.checks.engine import disagreement
from yolo_trt_ros.checks.probe import probe_frame
from yolo_trt_ros.convert.precision import int8_sensitivity
from yolo_trt_ros.convert.precision.calibration_cache import read_cache
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

SCENE = moving_scene(0.4)
CACHES = ["tao-yolov4", "yolov3-tiny-int8-416", "yolov4-int8-608", "yolov4-tiny-int8-416"]


def convert_int8(cli, model, calibration, output, *flags):
    options = ("--precision", "int8", "--calibration", calibration, "-o", output)
    return cli("convert", model, *options, *flags)


def assert_works(path):
    (result,) = Detector(path, "onnxruntime").detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


@pytest.mark.parametrize("kind", ["folder", "video", "bag"])
@pytest.mark.slow
def test_calibration_goes_through_the_real_preprocessing(
    cli, tmp_path, scenes, assert_builds, kind
):
    import cv2

    pictures = [cv2.imread(str(path)) for path in sorted(scenes.iterdir())]
    source = {
        "folder": scenes,
        "video": tmp_path / "v.avi",
        "bag": write_bag(tmp_path / "bag", pictures),
    }[kind]
    video = cv2.VideoWriter(
        str(tmp_path / "v.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (640, 480)
    )
    for picture in pictures:
        video.write(picture)
    video.release()
    code, output, _ = convert_int8(cli, SAMPLE_MODEL, source, tmp_path / "q.onnx")
    assert code == 0 and output.count("\n") == 1
    scales = quantisers(tmp_path / "q.onnx")
    convolutions = [node for node in onnx.load(SAMPLE_MODEL).graph.node if node.op_type == "Conv"]
    # The narrow stem, which is at most a quarter of the tensors, stays in float.
    assert [node.input[0] in scales for node in convolutions] == [False] * 2 + [True] * 15
    dla = ("--dla-core", 0, "--write-cache", tmp_path / "dla.cache")
    assert convert_int8(cli, SAMPLE_MODEL, source, tmp_path / "dla.onnx", *dla)[0] == 0
    assert read_cache(tmp_path / "dla.cache").scales["images"] == pytest.approx(
        np.max(pictures) / 255 / 127, rel=0.07
    )
    assert_works(tmp_path / "q.onnx")
    assert_builds(tmp_path / "q.onnx", "int8")


def test_a_written_cache_gives_the_same_graph_and_any_precision_comes_from_an_int8_file(
    cli, tmp_path, scenes
):
    first, cache = tmp_path / "first.onnx", tmp_path / "shapes.cache"
    assert convert_int8(cli, SAMPLE_MODEL, scenes, first, "--write-cache", cache)[0] == 0
    assert convert_int8(cli, SAMPLE_MODEL, cache, tmp_path / "second.onnx")[0] == 0
    assert quantisers(tmp_path / "second.onnx") == quantisers(first)
    for precision, expected in (("int8", quantisers(first)), ("fp16", {}), ("fp32", {})):
        assert (
            cli("convert", first, "--precision", precision, "-o", tmp_path / "again.onnx")[0] == 0
        )
        assert quantisers(tmp_path / "again.onnx") == expected
        assert_works(tmp_path / "again.onnx")


def test_a_written_cache_is_taken_back_also_where_most_layers_were_left_in_float(
    cli, tmp_path, scenes, monkeypatch
):
    monkeypatch.setattr(int8_sensitivity, "ERROR_BUDGET", 0.004)
    first, cache = tmp_path / "first.onnx", tmp_path / "shapes.cache"
    assert convert_int8(cli, SAMPLE_MODEL, scenes, first, "--write-cache", cache)[0] == 0
    inputs = {
        node.input[0] for node in onnx.load(SAMPLE_MODEL).graph.node if node.op_type == "Conv"
    }
    assert 0 < len(inputs & read_cache(cache).scales.keys()) < len(inputs) / 2
    assert convert_int8(cli, SAMPLE_MODEL, cache, tmp_path / "second.onnx")[0] == 0
    assert quantisers(tmp_path / "second.onnx") == quantisers(first)


def test_int8_without_calibration_says_what_to_give(cli, tmp_path):
    code, _, errors = cli("convert", SAMPLE_MODEL, "--precision", "int8", "-o", tmp_path / "q.onnx")
    assert code == 2 and "--calibration" in errors and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", CACHES)
def test_real_caches_are_read_whole_and_written_back_byte_for_byte(data, name):
    path = data / f"calibration-caches/{name}.cache"
    cache = read_cache(path)
    assert cache.to_bytes() == path.read_bytes()
    assert len(cache.entries) == len(path.read_text().splitlines()) - 1


def test_colons_spaces_and_dead_tensors(cli, tmp_path):
    text = "TRT-7203-EntropyCalibration2\nbox/sub_1:0: 3c000000\n(Unnamed Layer* 1) [Shuffle]_output: 3f800000\nfaint: 2b8cbccc\nzero: 0\n"
    for content in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig")):
        (tmp_path / "calib.bin").write_bytes(content)
        cache = read_cache(tmp_path / "calib.bin")
        assert cache.to_bytes() == text.encode()
        assert list(cache.scales.items())[:2] == [
            ("box/sub_1:0", 2**-7),
            ("(Unnamed Layer* 1) [Shuffle]_output", 1.0),
        ]
    dead = [
        line.split(":")[0].strip()
        for line in cli("inspect", tmp_path / "calib.bin")[1].splitlines()
        if line.endswith("(dead)")
    ]
    assert dead == ["faint", "zero"]
    (tmp_path / "calib.bin").write_text(text[:47])
    assert "line 2" in cli("inspect", tmp_path / "calib.bin")[2]


def seeded_darknet(data, folder, name):
    (folder / "m.cfg").write_text(
        text := resized_cfg((data / f"darknet/{name}.cfg").read_text(), 96, 96)
    )
    (folder / "m.weights").write_bytes(seeded_weights(text))
    return folder / "m.cfg"


@pytest.mark.parametrize(
    ("name", "size"), [("yolov3-tiny", 416), ("yolov4-tiny", 416), ("yolov4", 608)]
)
def test_the_caches_of_tensorrt_demos_apply_to_our_darknet_graphs(
    cli, data, tmp_path, assert_builds, name, size
):
    cache = data / f"calibration-caches/{name}-int8-{size}.cache"
    code, _, errors = convert_int8(
        cli, seeded_darknet(data, tmp_path, name), cache, tmp_path / "m.onnx"
    )
    assert code == 0 and "left in float" not in errors
    stored = dict(line.rsplit(": ", 1) for line in cache.read_text().splitlines()[1:])
    scales = quantisers(tmp_path / "m.onnx")
    assert len(scales) >= 10 and all(
        struct.pack(">f", scale).hex() == stored[tensor] for tensor, scale in scales.items()
    )
    if "tiny" in name:  # the large one takes a minute
        assert_builds(tmp_path / "m.onnx", "int8")
    for path in tmp_path.glob("m.*"):
        path.unlink()


def test_a_cache_is_judged_by_the_share_of_inputs_that_it_names(cli, tmp_path):
    inputs = list(
        dict.fromkeys(
            node.input[0] for node in onnx.load(SAMPLE_MODEL).graph.node if node.op_type == "Conv"
        )
    )

    def convert_with(count):
        (tmp_path / "c.cache").write_text(
            "TRT-8601-MinMaxCalibration\nof_another_model: 3d800000\n"
            + "".join(f"{name}: 3d800000\n" for name in inputs[:count])
        )
        return convert_int8(cli, SAMPLE_MODEL, tmp_path / "c.cache", tmp_path / "q.onnx")

    half = -(-len(inputs) // 2)
    code, _, errors = convert_with(half - 1)
    assert code == 2 and f"only {half - 1} of the graph's {len(inputs)}" in errors
    code, _, errors = convert_with(half)
    assert code == 0 and all(name in errors for name in inputs[half:])
    assert set(quantisers(tmp_path / "q.onnx")) == set(inputs[:half])


def test_a_graph_that_ends_in_a_plugin_is_calibrated_up_to_it(cli, tmp_path, scenes):
    model = onnx.load(SAMPLE_MODEL)
    model.graph.node.append(
        onnx.helper.make_node("Mine_TRT", ["output0"], ["final"], domain="mine")
    )
    model.graph.output[0].name = "final"
    model.opset_import.append(onnx.helper.make_opsetid("mine", 1))
    onnx.save(model, tmp_path / "m.onnx")
    assert convert_int8(cli, tmp_path / "m.onnx", scenes, tmp_path / "q.onnx")[0] == 0
    assert onnx.load(tmp_path / "q.onnx").graph.node[-1].op_type == "Mine_TRT" and quantisers(
        tmp_path / "q.onnx"
    )


def box_map(cli, data, tmp_path, model, *flags):
    code, _, errors = cli(
        "eval",
        model,
        data / "coco/photos",
        data / "coco/instances.json",
        "--json",
        tmp_path / "map.json",
        *flags,
    )
    assert code == 0, errors
    return json.loads((tmp_path / "map.json").read_text())["box_map"]


@pytest.mark.parametrize("name", ["yolov5n", "yolox_nano", "yolov8n-seg"])
def test_int8_keeps_the_box_map_within_two_points(cli, data, tmp_path, assert_builds, name):
    source, graph = tmp_path / "m.onnx", tmp_path / "q.onnx"
    # To be quick. The benchmark measures them at their own size.
    flags = ("--input-size", "416x416", "--precision", "fp32", "-o", source)
    assert cli("convert", data / f"models/{name}.onnx", *flags)[0] == 0
    assert convert_int8(cli, source, data / "calibration-photos", graph)[0] == 0
    convolutions = [node for node in onnx.load(graph).graph.node if node.op_type == "Conv"]
    assert np.mean(["Dequantize" in node.input[1] for node in convolutions]) > 0.4
    plain, quantised = (
        box_map(cli, data, tmp_path, model, "--backend", "onnxruntime") for model in (source, graph)
    )
    assert quantised >= plain - 0.02
    assert_builds(graph, "int8")
    if "seg" in name:  # here, since the graph takes a minute to make
        assert_the_engine_check_passes_it_and_sees_wrong_masks(source, graph)


def assert_the_engine_check_passes_it_and_sees_wrong_masks(source, graph):
    model = Detector(source, "onnxruntime")._loaded.model
    feed = {"images": input_tensor(probe_frame(), model.preprocessing, model.input)}
    expected, found = (OnnxRuntimeNetwork(path.read_bytes()).run(feed) for path in (source, graph))
    same_masks = {**found, "output1": found["output1"] * 1.2}
    assert "'output1' is off" in disagreement(model, same_masks, expected)
    assert disagreement(model, same_masks, expected, is_int8=True) == ""
    mirrored = {**found, "output1": found["output1"][..., ::-1].copy()}
    assert "'output1' is off" in disagreement(model, mirrored, expected, is_int8=True)


@pytest.mark.gpu
@pytest.mark.timeout(3600)  # at the default optimisation level
@pytest.mark.parametrize(
    "file", ["yolox_nano.onnx", "yolo11n.onnx", "yolo26n.onnx", "yolo-fastest-1.1.cfg"]
)
def test_models_with_depthwise_layers_build_in_int8(cli, data, tmp_path, file):
    if is_rtx(import_tensorrt()):
        pytest.skip("TensorRT-RTX 1.5 has no INT8 convolutions")
    model, engine = data / "models" / file, tmp_path / "m.engine"
    flags = ("--precision", "int8", "--calibration", data / "calibration-photos")
    code, _, errors = cli("build", model, *flags, "-o", engine)
    assert code == 0, errors
    plain = box_map(cli, data, tmp_path, model, "--backend", "onnxruntime")
    assert box_map(cli, data, tmp_path, engine) >= plain - 0.02


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["yolov5n", "yolox_nano", "yolov8n-seg"])
def test_fp16_engines_keep_the_box_map_within_half_a_point(cli, data, tmp_path, name):
    plain, half = (
        box_map(cli, data, tmp_path, data / f"models/{name}.onnx", "--precision", p)
        for p in ("fp32", "fp16")
    )
    assert half == pytest.approx(plain, abs=0.005)
