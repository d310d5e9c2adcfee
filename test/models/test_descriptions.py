"""Model descriptions, labels files, and what is said when a file is no usable model."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from support import planted
from support.graphs import planted_model
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.convert.reading import read_graph
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.groups import ModelSettings

READY = Path(__file__).parents[2] / "config/models"
NAMES = ("traffic light", "no", "Tür")


def on_cpu(model, **options):
    return Detector(model, "onnxruntime", **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "traffic light\nno\nTür\n".encode()),
        ("a.names", "traffic light\r\nno\r\nTür\r\n\r\n".encode("utf-8-sig")),
        ("a.txt", " traffic light \rno\t\rTür".encode()),
        ("data.yaml", "nc: 3\nnames: [traffic light, no, Tür]\n".encode("utf-16")),
        ("data.yaml", "names:\n  1: no\n  0: traffic light\n  2: Tür\n".encode()),
    ],
)
def test_labels_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert on_cpu(SAMPLE_MODEL, labels=tmp_path / name).class_names == NAMES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\nb\n", "2 class names are given but the model has 3"),
        (b"a\n\nb\nc", "blank line"),
        ("a\nb\nc".encode("utf-16"), "UTF-8"),
        (b"\n", "empty"),
    ],
)
def test_a_wrong_labels_file_is_explained(tmp_path, content, message):
    (tmp_path / "names.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        on_cpu(SAMPLE_MODEL, labels=tmp_path / "names.txt")


def test_a_description_points_at_its_files_and_overrides_the_metadata(tmp_path):
    shutil.copy(SAMPLE_MODEL, tmp_path / "m.onnx")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    (tmp_path / "m.yaml").write_text(
        "version: 1\nmodel: m.onnx\nnames: names.txt\ntask: Detect\nscale: 1/255\ninput_size: 256x192\n"
    )
    detector = on_cpu(tmp_path / "m.yaml")
    assert (
        detector.class_names == NAMES
        and detector.detect([np.zeros((9, 9, 3), np.uint8)])[0].masks is None
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layuot: yolov8", "did you mean 'layout'"),
        ("layout: yolov5", "do not fit|fit no layout"),
        ("task: segmentation", "did you mean 'segment'"),
        ("scale: 0,5", "bad `scale`"),
        ("anchors: [10, 13, 16, 30]", "pairs for each head"),
        ("pad: 1\npad: 2", "line 2 repeats 'pad'"),
        ("names: [a, b", "not valid YAML"),
        ("version: 2", "upgrade"),
        ("mean: " + "[" * 5000, "nests deeper"),
        ("#" * 2_000_000, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_description_names_the_cause(tmp_path, text, message):
    (tmp_path / "d.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        on_cpu(SAMPLE_MODEL, description=tmp_path / "d.yaml")


def test_ambiguous_shapes_list_the_readings_and_the_setting(tmp_path):
    path = planted_model(tmp_path / "m.onnx", {"output": planted.decoded_rows(1, True)})
    with pytest.raises(
        ValueError,
        match=r"yolov8 \(detect, 4 classes\) and yolox_decoded \(detect, 3 classes\).*`layout`",
    ):
        on_cpu(path)
    for options in ({"labels": NAMES}, {"description": READY / "yolox_decoded.yaml"}):
        assert on_cpu(path, **options)._loaded.model.layout.name == "yolox_decoded"


def test_raw_heads_ask_for_their_anchors(tmp_path):
    path = planted_model(tmp_path / "m.onnx", planted.named(planted.raw_heads(2, True)))
    with pytest.raises(ValueError, match="set `anchors`"):
        on_cpu(path)
    (result,) = on_cpu(path, description=READY / "yolov5_raw.yaml").detect(
        [np.zeros((720, 1280, 3), np.uint8)]
    )
    np.testing.assert_allclose(result.boxes, planted.expected_boxes("letterbox"), atol=0.01)


def test_an_angle_is_not_taken_for_a_class(tmp_path):
    rows = planted.yolov8(extras=1)
    rows[0, -1] = 0.5
    with pytest.raises(ValueError, match="task: obb"):
        on_cpu(planted_model(tmp_path / "m.onnx", {"output0": rows}))


def test_the_preprocessing_of_each_family(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8)
    padded = np.pad(picture.reshape(3, 15), ((0, 0), (0, 1)), constant_values=255).tobytes()
    small, path = (
        cv2.resize(picture, (640, 384)).astype(float),
        planted_model(tmp_path / "m.onnx", {"output0": planted.yolov8()}),
    )

    def canvas(top, fill):
        whole = np.full((640, 640, 3), fill, float)
        whole[top : top + 384] = small
        return whole

    expected = {
        "ultralytics": canvas(128, 114)[..., ::-1] / 255,
        "yolox": canvas(0, 114),
        "yolox_legacy": (canvas(0, 114)[..., ::-1] / 255 - (0.485, 0.456, 0.406))
        / (0.229, 0.224, 0.225),
        "darknet": cv2.resize(picture, (640, 640))[..., ::-1] / 255,
        "darknet_letterbox": canvas(128, 127.5)[..., ::-1] / 255,
        "tao": canvas(128, picture.mean((0, 1))) - (103.939, 116.779, 123.68),
    }
    for name, tensor in expected.items():
        model = on_cpu(path, description={"preprocessing": name})._loaded.model
        found = input_tensor(Frame(padded, "bgr8", 5, 3, 16), model.preprocessing, model.input)
        np.testing.assert_allclose(found[0].transpose(1, 2, 0), tensor, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "best.pt",
            b"PK\x03\x04 weights",
            "PyTorch checkpoint; export it first: `yolo export model=best.pt format=onnx`",
        ),
        ("m.onnx", b"PK\x03\x04 weights", "PyTorch checkpoint"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:1", "Git LFS pointer"),
        ("m.onnx", SAMPLE_MODEL.read_bytes()[:100_000], "cut short"),
        ("m.onnx", b"", "is empty"),
        ("m.onnx", b"\n<!DOCTYPE html>", "web page"),
        ("m.tflite", b"\0" * 999, "LiteRT|ai_edge_litert"),
        ("m.weights", b"\0" * 99, "give the .cfg"),
        ("m.cfg", b"[net]", "m.weights"),
        ("m.jpg", b"\xff\xd8", "no model file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_gets_one_line(cli, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    code, _, errors = cli("inspect", tmp_path / name)
    assert (code, errors.count("\n")) == (2, 1)
    assert any(option in errors for option in message.split("|"))


def test_a_classifier_is_no_yolo(cli, tmp_path):
    code, _, errors = cli(
        "inspect", planted_model(tmp_path / "m.onnx", {"logits": np.zeros((1, 1000), np.float32)})
    )
    assert (code, errors.count("\n")) == (2, 1) and "fit no YOLO layout" in errors


@pytest.mark.slow
def test_an_hf_name_is_taken_from_the_hubs_cache(tmp_path):
    import os
    import subprocess
    import sys

    pytest.importorskip("huggingface_hub")
    repository, commit = tmp_path / "models--owner--repo", "a" * 40
    for folder in ("refs", f"snapshots/{commit}/onnx"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    shutil.copy(SAMPLE_MODEL, repository / f"snapshots/{commit}/onnx/m.onnx")
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    found, missing = (
        subprocess.run(
            [sys.executable, "-m", "yolo_trt_ros", "inspect", f"hf://owner/repo/onnx/{name}"],
            env=environment,
            capture_output=True,
            text=True,
        )
        for name in ("m.onnx", "other.onnx")
    )
    assert "ball, crate, cone" in found.stdout
    assert missing.returncode == 2 and "cannot download" in missing.stderr


@pytest.mark.parametrize("revision", ["v1", "b" * 40, "refs/pr/7", "refs%2Fpr%2F7"])
@pytest.mark.slow
def test_a_hub_model_at_a_revision(tmp_path, revision):
    pytest.importorskip("huggingface_hub")
    repository = tmp_path / "models--owner--repo"
    for ref, commit, content in (
        ("main", "a" * 40, b"pushed later"),
        ("v1", "b" * 40, SAMPLE_MODEL.read_bytes()),
        ("refs/pr/7", "b" * 40, SAMPLE_MODEL.read_bytes()),
    ):
        for path, data in (
            (f"refs/{ref}", commit.encode()),
            (f"snapshots/{commit}/m.onnx", content),
        ):
            (repository / path).parent.mkdir(parents=True, exist_ok=True)
            (repository / path).write_bytes(data)
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = [
        sys.executable,
        "-m",
        "yolo_trt_ros",
        "inspect",
        f"hf://owner/repo@{revision}/m.onnx",
    ]
    assert (
        "ball, crate, cone"
        in subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    )


@pytest.mark.parametrize("name", ["yolov5_raw", "yolov5_raw.yaml"])
def test_a_shipped_description_by_its_name(name):
    anchors = source_of(ModelSettings(SAMPLE_MODEL, name)).description.anchors
    assert list(map(list, anchors)) == planted.V5_ANCHORS
    with pytest.raises(ValueError, match="did you mean 'yolov5_raw'"):
        source_of(ModelSettings(SAMPLE_MODEL, "yolo5_raw"))


@pytest.mark.parametrize("opset", [22, 23, 24])
def test_a_file_that_is_stamped_with_a_late_opset_runs_on_any_onnx_runtime(tmp_path, opset):
    model = onnx.version_converter.convert_version(onnx.load(SAMPLE_MODEL), 19)
    model.opset_import[0].version = opset
    onnx.save(model, path := tmp_path / "m.onnx")
    assert read_graph(source_of(ModelSettings(path))).opset_import[0].version == 21
    assert len(Detector(path, "onnxruntime").detect([moving_scene(0).picture])[0]) == 3
