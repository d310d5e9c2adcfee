"""A flag or parameter that does not apply is never ignored."""

import shutil

import pytest

from yolo_trt_ros import Detector
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.settings.config import from_parameters

ON_THE_CPU = ("--backend", "onnxruntime")


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--precision int8", "`precision`"),
        ("--calibration photos", "`calibration`"),
        ("--workspace-mb 100", "`workspace_mb`"),
        ("--dla-core 0", "`dla_core`"),
        ("--plugin-library a.so", "`plugin_libraries`"),
        ("--delegate a.so", "`delegate`"),
        ("--delegate-option a=b", "`delegate_options`"),
        ("--triton-timeout 5", "`triton_timeout`"),
        ("--topic /camera", "--topic"),
    ],
)
def test_detect_names_a_flag_that_has_no_effect(cli, scenes, flags, name):
    code, _, errors = cli("detect", SAMPLE_MODEL, scenes / "0.png", *ON_THE_CPU, *flags.split())
    assert code == 0 and f"warning: {name} has no effect" in errors
    assert errors.count("warning") == 1


def test_flags_that_apply_are_not_warned_of(cli, scenes):
    flags = ("--threads", 1, "--precision", "fp32")
    assert "warning" not in cli("detect", SAMPLE_MODEL, scenes / "0.png", *ON_THE_CPU, *flags)[2]


@pytest.mark.parametrize("verb", ["verify", "bench"])
@pytest.mark.slow
def test_no_figures_pass_for_those_of_a_precision_that_did_not_run(cli, scenes, tmp_path, verb):
    models = [SAMPLE_MODEL, shutil.copy(SAMPLE_MODEL, tmp_path)][: 2 if verb == "verify" else 1]
    command = (verb, *models, scenes / "0.png", *ON_THE_CPU, "--precision")
    code, output, errors = cli(*command, "int8", "--calibration", scenes)
    assert (code, output) == (2, "") and "yolo_trt convert --precision int8" in errors
    assert "figures are of the model as stored" in cli(*command, "fp16")[2]


@pytest.mark.parametrize(
    ("given", "feature"),
    [
        ({"track_timeout": 3}, {"tracking": True}),
        ({"queue_size": 5}, {"queue": "all"}),
        ({"depth_tolerance": 0.1}, {"depth_topic": "d"}),
        ({"camera_motion": False}, {"tracking": True}),
        ({"target_frame": "odom"}, {"cloud_topic": "c"}),
        ({"object_sizes": ["car=4x2"]}, {"cloud_topic": "c"}),
        ({"builtin_sizes": True}, {"depth_topic": "d"}),
        ({"rectified": False}, {"cloud_topic": "c"}),
        ({"depth_is_aligned": True}, {"depth_topic": "d"}),
        ({"depth_camera_info_topic": "i"}, {"depth_topic": "d"}),
        ({"depth_rectified": True}, {"depth_topic": "d"}),
        ({"camera_info_topic": "i"}, {"depth_topic": "d"}),
        ({"a.camera_info_topic": "i", "cameras": ["a"]}, {"a.depth_topic": "d"}),
    ],
)
def test_a_parameter_of_a_feature_that_is_off_is_named(given, feature, caplog):
    for values in (given, {**given, **feature}):
        from_parameters(values).warn_of_unused()
        (warning,) = caplog.messages
    assert next(iter(given)) in warning and next(iter(feature)) in warning


@pytest.mark.parametrize(("verb", "output"), [("convert", "m.onnx"), ("export-triton", "models")])
def test_the_builders_flags_are_named_where_nothing_is_built(cli, tmp_path, verb, output):
    code, _, errors = cli(verb, SAMPLE_MODEL, "-o", tmp_path / output, "--workspace-mb", 9)
    assert code == 0 and "--workspace-mb has no effect" in errors


def test_so_is_a_keyword_of_the_detector(caplog):
    Detector(SAMPLE_MODEL, "onnxruntime", calibration_topic="/a")
    assert "`calibration_topic` has no effect without `calibration`" in caplog.messages
