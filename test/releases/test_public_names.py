"""A program that was written against a release keeps working."""

import argparse
import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest
import yaml

from yolo_trt_ros import Detector, Frame, Result
from yolo_trt_ros.cli.main import VERBS
from yolo_trt_ros.offline.comparison.differences import Limits
from yolo_trt_ros.pipeline.pipeline import TOPICS
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import SETTINGS
from yolo_trt_ros.settings.declaration import START, declared_in

ROOT = Path(__file__).parents[2]
DECLARED = {**SETTINGS, **declared_in(Limits)}
RELEASES = {
    path.parent.name: yaml.safe_load(path.read_text())
    for path in sorted(Path(__file__).parent.glob("*/surface.yaml"))
}


def each_released(kind):
    entries = [(commit, name) for commit, surface in RELEASES.items() for name in surface[kind]]
    cases = [pytest.param(n, RELEASES[c][kind][n], id=f"{c}-{n}") for c, n in entries]
    return pytest.mark.parametrize(("name", "released"), cases)


@each_released("verbs")
def test_each_verb_keeps_its_arguments_flags_and_defaults(name, released):
    assert (verb := name) in VERBS
    parser = argparse.ArgumentParser()
    importlib.import_module(f"yolo_trt_ros.cli.{verb.replace('-', '_')}").add_arguments(parser)
    assert [a.dest for a in parser._actions if not a.option_strings] == released["positional"]
    flags = {name: action for action in parser._actions for name in action.option_strings}
    for name, default in released["flags"].items():
        action = flags[name]
        found = "switch" if action.nargs == 0 else action.default
        if found is None and default and action.dest in DECLARED:  # what no flag sets
            found = DECLARED[action.dest].default
        assert found == default, name
    assert {name for name, action in flags.items() if action.required} <= {"-o", "--output"}


@each_released("parameters")
def test_each_parameter_keeps_its_default_and_its_values(name, released):
    spec = SETTINGS[name]
    assert (spec.default, type(spec.default)) == (released["default"], type(released["default"]))
    assert [spec.parse(value) for value in released["takes"]] == [
        None if spec.is_optional and value == spec.default else value for value in released["takes"]
    ]
    assert spec.changes != START or not released["live"]


@each_released("launch")
def test_each_launch_file_keeps_its_arguments_and_their_defaults(name, released):
    entries = yaml.safe_load((ROOT / "launch" / name).read_text())["launch"]
    arguments = {e["arg"]["name"]: e["arg"].get("default") for e in entries if "arg" in e}
    assert released.items() <= arguments.items()


def test_the_topics_and_the_shipped_descriptions_stay():
    assert RELEASES["ef181e9"]["topics"].items() <= {k: v.type for k, v in TOPICS.items()}.items()
    shipped = {path.stem for path in (ROOT / "config/models").glob("*.yaml")}
    assert set(RELEASES["ef181e9"]["descriptions"]) <= shipped


def test_the_detector_keeps_its_arguments(tmp_path):
    first = list(inspect.signature(Detector).parameters.values())[1:5]
    assert [(p.name, p.default) for p in first] == [
        ("backend", "auto"),
        ("precision", "fp16"),
        ("score_threshold", 0.25),
        ("iou_threshold", 0.45),
    ]
    with Detector(
        model=SAMPLE_MODEL,
        backend="onnxruntime",
        classes=["a", 2],
        class_thresholds={"a": 0.3},
        max_detections=10,
        labels=["a", "b", "c"],
        description={"task": "segment"},
        input_size="256x192",
        batch=1,
        calibration=None,
        calibration_topic=None,
        workspace_mb=0,
        dla_core=None,
        plugin_libraries=[],
        delegate=None,
        delegate_options={},
        threads=1,
        cache_dir=tmp_path,
    ) as detector:
        assert (detector.class_names, detector.backend) == (("a", "b", "c"), "onnxruntime")
        (result,) = detector.detect(frames=[moving_scene(0).picture], masks=False)
    assert sorted(result.labels) == ["a", "c"]
    detector.close()


def test_frame_and_result_keep_their_members():
    picture = moving_scene(0).picture
    frame = Frame(picture.tobytes(), encoding="bgr8", width=640, height=480, step=1920)
    assert (frame.width, frame.height, frame.encoding) == (640, 480, "bgr8")
    assert np.array_equal(frame.bgr(), picture)
    (result,) = Detector(SAMPLE_MODEL, "onnxruntime").detect([frame])
    assert isinstance(result, Result)
    assert (len(result), result.width, result.height, result.truncated) == (3, 640, 480, False)
    assert (result.boxes.shape, result.scores.shape, result.class_ids.shape) == ((3, 4), (3,), (3,))
    assert (result.instance_mask.shape, result.instance_mask.dtype) == ((480, 640), np.uint16)
    assert (result.masks.shape, result.masks.dtype) == ((3, 480, 640), bool)
    assert type(result.labels) is list and result.keypoints is result.oriented_boxes is None
