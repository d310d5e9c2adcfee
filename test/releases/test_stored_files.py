"""What users stored with a release opens whole. The files are that release's, and never change."""

import json
import shutil
from pathlib import Path

import pytest

from support.bags import read_results, rgbd_messages, write_bag, write_messages
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.engine_file import read_engine
from yolo_trt_ros.engines.cache import summary
from yolo_trt_ros.models.description import Description, read_description
from yolo_trt_ros.models.metadata import combined
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import SETTINGS, Config, from_parameters
from yolo_trt_ros.settings.parameter_file import read_parameter_file
from yolo_trt_ros.system.files import digest

STORED = Path(__file__).with_name("f7ba2d5")
LATER = Path(__file__).with_name("ef181e9")
SCENE = moving_scene(0.4)


def test_a_model_description():
    assert read_description(STORED / "description.yaml").as_dict() == {
        "model": str(STORED / "nets/tiny.cfg"),
        "weights": str(STORED / "nets/tiny.weights"),
        "plugin_libraries": ("/opt/libyolo_layer.so",),
        "layout": "darknet",
        "task": "pose",
        "names": ("no", "007", "traffic light"),
        "keypoints": (17, 3),
        "input_size": (416, 256),
        "preprocessing": "darknet_letterbox",
        "color": "bgr",
        "resize": "top_left",
        "pad": "mean",
        "scale": 0.5,
        "mean": (1, 2, 3),
        "std": (4, 5, 6),
        "normalized": True,
        "box_format": "corners",
        "logits": False,
        "anchors": ((10, 14, 23, 27), (81, 82, 135, 169)),
        "scale_x_y": (1.05, 1.1),
        "new_coords": True,
        "objectness_only": False,
        "class_agnostic": True,
        "nms_iou": 0.6,
    }


def test_an_engine_record(tmp_path):
    # A real plan belongs to one GPU, so this record was written for four bytes.
    (tmp_path / "m.engine").write_bytes(b"plan")
    shutil.copy(STORED / "engine-record.json", tmp_path / "m.engine.json")
    engine = read_engine(tmp_path / "m.engine")
    assert engine.record == json.loads((STORED / "engine-record.json").read_text())
    assert combined(Description(), engine.metadata).names == ("Ball", "Kiste", "Kegel")
    assert summary(engine).startswith("fp16 engine") and "100% fp16" in summary(engine)


@pytest.mark.gpu
def test_an_engine_record_beside_a_real_plan(cli, tmp_path):
    assert cli("build", SAMPLE_MODEL, "-o", engine := tmp_path / "m.engine")[0] == 0
    record = json.loads((STORED / "engine-record.json").read_text())
    record["sha256"] = digest(engine.read_bytes())
    (tmp_path / "m.engine.json").write_text(json.dumps(record))
    (result,) = Detector(engine).detect([SCENE.picture])
    assert sorted(result.labels) == ["Ball", "Kegel", "Kiste"]


def test_a_calibration_cache(cli, tmp_path):
    stored, written = STORED / "calibration.cache", tmp_path / "again.cache"
    flags = ("--precision", "int8", "--calibration", stored, "--write-cache", written)
    assert cli("convert", SAMPLE_MODEL, *flags, "-o", tmp_path / "m.onnx")[0] == 0
    assert set(written.read_text().splitlines()) == set(stored.read_text().splitlines())
    (result,) = Detector(tmp_path / "m.onnx", "onnxruntime").detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


@pytest.mark.parametrize(
    ("storage", "flags", "count"), [("mcap", [], 7), ("sqlite3", ["--no-masks"], 3)]
)
def test_a_result_bag_agrees_with_todays_replay(cli, tmp_path, storage, flags, count):
    pictures = [moving_scene(k / 10, 160, 120).picture for k in range(2)]
    bag = write_bag(tmp_path / "in", pictures, storage)
    stored, today = STORED / f"results-{storage}", tmp_path / "out"
    flags = [*flags, "--tracking", "--backend", "onnxruntime"]
    assert cli("replay", SAMPLE_MODEL, bag, "-o", today, *flags)[0] == 0
    code, output, _ = cli("compare", stored, today)
    assert code == 0 and output.endswith(f"0 of {count} messages differ\n")
    for topic, read in (
        ("/yolo/detections", lambda array: [d.id for d in array.detections]),
        ("/yolo/label_info", lambda info: ([c.class_name for c in info.class_map], info.threshold)),
    ):
        expected, found = (list(map(read, read_results(path, topic))) for path in (stored, today))
        assert found == expected


@pytest.mark.slow
def test_a_folder_of_results_agrees_with_todays_and_can_be_redone(cli, tmp_path):
    (tmp_path / "bags/day1").mkdir(parents=True)
    for k, name in enumerate(["day1/a", "b"]):
        scenes = [moving_scene(3 * k + j / 10, 160, 120) for j in range(2)]
        write_messages(tmp_path / "bags" / name, rgbd_messages(scenes), "mcap")
    (params := tmp_path / "p.yaml").write_text(
        "/**: {ros__parameters: {topic: /rgb/image, depth_topic: /depth, tracking: true}}"
    )
    today = shutil.copytree(LATER / "results", tmp_path / "results")
    flags = ("-o", today, "--params-file", params, "--backend", "onnxruntime", "--redo")
    assert cli("replay", SAMPLE_MODEL, tmp_path / "bags", *flags)[0] == 0
    assert cli("compare", LATER / "results", today)[0] == 0
    stored, written = (
        json.loads((f / "summary.json").read_text()) for f in (LATER / "results", today)
    )
    assert stored.keys() <= written.keys()
    assert [{**bag, "seconds": 0} for bag in stored["bags"]] == [
        {**bag, "seconds": 0} for bag in written["bags"]
    ]


@pytest.mark.parametrize("truth", [["data.yaml"], ["images", "annotations.json"]])
def test_a_harvested_data_set(cli, truth):
    code, output, _ = cli("eval", SAMPLE_MODEL, *(LATER / "harvested" / name for name in truth))
    assert code == 0 and "2 of the 2 annotated pictures" in output and "box mAP50 1.0000" in output


def test_the_file_with_every_parameter():
    given = read_parameter_file(LATER / "parameters.yaml", "/yolo")
    assert given.keys() <= SETTINGS.keys() and from_parameters(given) == Config()
