"""`prompts` and `examples`, against the generated scene's truth."""

import json

import cv2
import numpy as np
import pytest

from support.bags import read_results, write_bag
from support.classifiers import colour_classifier
from support.prompted import WORDS, prompted_sample, write_examples
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import Shape, moving_scene, render

SCENE = moving_scene(0.7)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return prompted_sample(tmp_path_factory.mktemp("prompted"))


def found(detector, picture=SCENE.picture):
    """Each label, and the true class of what it was given to."""
    (result,) = detector.detect([picture])
    nearest = abs(result.boxes[:, None] - SCENE.boxes).sum(2).argmin(1)
    return sorted(zip(result.labels, (WORDS[SCENE.class_ids[k]] for k in nearest)))


def test_the_words_choose_what_is_found_from_the_next_call_on(model, backend, monkeypatch):
    detector = Detector(model, backend, prompts=WORDS)
    (result,) = detector.detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)
    monkeypatch.setattr("yolo_trt_ros.runners.cuda.runner.capture", None)  # no new CUDA graph
    detector.set_prompts(["cone shaped", "unicorn", "ball"])
    assert found(detector) == [("ball", "ball"), ("cone shaped", "cone")]
    assert detector.class_names == ("cone shaped", "unicorn", "ball")
    assert sorted(result.labels) == sorted(WORDS)
    detector.set_prompts([*(f"word{k}" for k in range(127)), "crate"])
    assert found(detector) == [("crate", "crate")]


@pytest.mark.slow
@pytest.mark.parametrize("as_crops", [False, True])
def test_pictures_are_prompts_too(model, backend, tmp_path, as_crops):
    detector = Detector(model, backend, examples=write_examples(tmp_path, as_crops))
    assert found(detector) == sorted((f"my {word}", word) for word in WORDS)


def test_what_is_refused_leaves_the_old_prompts(model, tmp_path):
    detector = Detector(model, "onnxruntime", prompts=["ball"])
    for name in ("empty", "hollow/tote", "broken/tote", "loose", "mislabelled/tote"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("broken/tote/a.jpg", "loose/a.jpg", "mislabelled/tote/a.jpg"):
        (tmp_path / name).write_text("no picture")
    (tmp_path / "mislabelled/tote/a.txt").write_text("0 120 80 40 40")
    for given, cause in (
        ({"prompts": ["a very long red tote"]}, "too long: it takes 5 tokens"),
        ({"prompts": [f"word{k}" for k in range(129)]}, "129 prompts are too many"),
        ({}, "set `prompts` or `examples`"),
        ({"examples": tmp_path / "empty"}, "has no examples"),
        ({"examples": tmp_path / "hollow"}, "tote has no pictures"),
        ({"examples": tmp_path / "broken"}, "the example .*a.jpg"),
        ({"examples": tmp_path / "loose"}, "move it into a subfolder"),
        ({"examples": tmp_path / "mislabelled"}, "line 1 of .* is no YOLO label"),
    ):
        with pytest.raises(InputError, match=cause):
            detector.set_prompts(**given)
        assert found(detector) == [("ball", "ball")]


@pytest.mark.parametrize("settings", [{"prompts": ["tote"]}, {"classes": ["tote"]}])
def test_a_model_with_fixed_classes_points_to_the_how_to(settings):
    with pytest.raises(InputError, match="Find a new object"):
        Detector(SAMPLE_MODEL, "onnxruntime", **settings)


def test_the_verbs_take_prompts(model, cli, tmp_path, backend):
    flags = ("--prompts", "cone,ball", "--backend", backend)
    cv2.imwrite(str(tmp_path / "a.png"), SCENE.picture)
    assert cli("detect", model, tmp_path / "a.png", "--json", tmp_path / "a.json", *flags)[0] == 0
    written = json.loads((tmp_path / "a.json").read_text())
    assert sorted(each["category_id"] for each in written) == [0, 1]
    write_bag(tmp_path / "bag", [SCENE.picture])
    only = ("--classes", "cone")
    assert cli("replay", model, tmp_path / "bag", "-o", tmp_path / "out", *flags, *only)[0] == 0
    ((detection,),) = (each.detections for each in read_results(tmp_path / "out"))
    assert detection.results[0].hypothesis.class_id == "cone"


@pytest.mark.slow
def test_a_classifier_of_vectors_gives_the_nearest_name_or_none(tmp_path, backend):
    colours = {"mine": (40, 40, 230), "yours": (40, 200, 240), "": (230, 150, 40)}
    for name in ("mine", "yours"):
        (tmp_path / "examples" / name).mkdir(parents=True)
        crop = render([Shape(1, (30, 30), 40, colours[name])], 60, 60).picture
        cv2.imwrite(str(tmp_path / "examples" / name / "a.png"), crop)
    shapes = [Shape(1, (110 + 200 * k, 200), 50, each) for k, each in enumerate(colours.values())]
    classifier = colour_classifier(tmp_path / "c.onnx", False, batch=1)
    detector = Detector(
        SAMPLE_MODEL,
        backend,
        classifier=classifier,
        examples=tmp_path / "examples",
        example_threshold=0.9,
    )
    (result,) = detector.detect([render(shapes, 640, 480).picture])
    assert [result.refined_labels[k] for k in result.boxes[:, 0].argsort()] == list(colours)


def test_examples_are_cut_from_one_track(cli, tmp_path):
    shapes = [[Shape(0, (100 + 9 * k, 200), 50, (40, 40, 230))] for k in range(30)]
    write_bag(tmp_path / "bag", [render(each, 640, 480).picture for each in shapes])
    command = ("cut-examples", SAMPLE_MODEL, tmp_path / "bag", "--backend", "onnxruntime")
    assert cli(*command, "-o", tmp_path / "my ball", "--track", 1, "--count", 4)[0] == 0
    labels = np.array([np.loadtxt(each) for each in sorted(tmp_path.glob("my ball/*.txt"))])
    assert labels[0, 1] * 640 < 105 and labels[-1, 1] * 640 > 320 and len(labels) == 4
    for picture, (_, x, y, *size) in zip(sorted(tmp_path.glob("my ball/*.jpg")), labels):
        assert cv2.imread(str(picture))[int(y * 480), int(x * 640), 2] > 180
        np.testing.assert_allclose(np.multiply(size, (640, 480)), 100, atol=10)
    code, _, errors = cli(*command, "-o", tmp_path / "other", "--track", 9)
    assert code == 2 and "no track 9" in errors and not (tmp_path / "other").exists()


def test_an_export_with_tokenizers_1_names_the_fix(cli, tmp_path):
    pytest.importorskip("tokenizers", minversion="1")
    code, _, errors = cli("export-prompted", tmp_path / "yoloe.pt", "-o", tmp_path / "out")
    assert code == 2 and "pip install 'tokenizers<1'" in errors and not (tmp_path / "out").exists()
