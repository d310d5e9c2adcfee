"""A setting has the same limits as a flag, in a file, as a launch argument and as a keyword."""

from __future__ import annotations

import json

import pytest

from support.bags import write_bag
from yolo_trt_ros import Detector
from yolo_trt_ros.detector.backends import BACKENDS
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import SETTINGS, from_parameters
from yolo_trt_ros.settings.declaration import declared_in
from yolo_trt_ros.settings.groups import DETECTOR_GROUPS

BAD = {"threads": -5, "batch": 65, "rotate": 45, "max_detections": 1.5, "buffers": "maped"}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_value_gets_one_message_however_it_is_given(cli, scenes, tmp_path, name):
    with pytest.raises(ValueError, match=f"^{name} is '{BAD[name]}'; use") as keyword:
        Detector(SAMPLE_MODEL, **{name: BAD[name]})
    (file := tmp_path / "p.yaml").write_text(
        json.dumps({"/**": {"ros__parameters": {name: BAD[name]}}})
    )
    flag, replay = (
        (f"--{name.replace('_', '-')}", BAD[name]),
        ("replay", SAMPLE_MODEL, "in", "-o", "out"),
    )
    for command in (
        ("detect", SAMPLE_MODEL, scenes, *flag),
        (*replay, *flag),
        (*replay, "--params-file", file),
    ):
        code, _, errors = cli(*command)
        assert code == 2 and str(keyword.value) in errors


def test_a_parameters_default_works_as_a_flag_and_as_a_keyword(cli, scenes, tmp_path):
    flags = ("--backend", "onnxruntime", "--batch", 0, "--dla-core", -1, "--optimization-level", -1)
    bag = write_bag(tmp_path / "in", [moving_scene(0).picture])
    for command in (
        ("detect", SAMPLE_MODEL, scenes / "0.png"),
        ("replay", SAMPLE_MODEL, bag, "-o", tmp_path / "out"),
    ):
        code, _, errors = cli(*command, *flags)
        assert code == 0 and "warning" not in errors
    defaults = {name: declared.default for name, declared in declared_in(*DETECTOR_GROUPS).items()}
    detector = Detector(**{**defaults, "model": SAMPLE_MODEL, "backend": "onnxruntime"})
    assert len(detector.detect([moving_scene(0).picture])[0]) == 3


def test_a_keyword_that_is_misspelt_or_the_nodes_is_refused():
    with pytest.raises(TypeError, match=r"'clases' \(did you mean 'classes'"):
        Detector(SAMPLE_MODEL, clases=["ball"])
    with pytest.raises(TypeError, match="tracking"):
        Detector(SAMPLE_MODEL, tracking=True)


def test_a_flag_holds_for_every_camera_and_leaves_their_other_settings():
    given = {"cameras": ["a", "b"], "roi": [0, 0, 9, 9], "a.rotate": 90, "a.tiles": "2x2"}
    a, b = from_parameters(given).overridden({"rotate": "180"}).each_camera().values()
    assert (a.topic, a.rotate, a.tiles, a.roi) == ("a/image", 180, "2x2", [0, 0, 9, 9])
    assert (b.topic, b.rotate, b.tiles, b.roi) == ("b/image", 180, "", [0, 0, 9, 9])


def test_each_back_end_can_be_chosen_and_each_condition_names_a_setting():
    assert SETTINGS["backend"].choices == ("auto", *BACKENDS)
    for declared in SETTINGS.values():
        named = [each.partition(":")[0] for each in declared.needs.split(" or ")]
        assert {*named, declared.excludes} <= {"", *SETTINGS} and {*declared.backends} <= {
            *BACKENDS
        }
