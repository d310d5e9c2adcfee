"""detect, verify, eval and bench."""

import contextlib
import io
import json
import resource
import subprocess
import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.bags import write_bag, write_messages
from support.graphs import naive_fp16
from support.reference import corners, mask_of
from support.rescaled import rescaled
from support.scenes import assert_finds_scene
from support.sensor_messages import compressed_message
from support.yolox import yolox_entries
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene, render

SCENES = {"a.png": moving_scene(0), "sub/b ü.JPG": moving_scene(3, 400, 300)}


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    for name, scene in SCENES.items():
        cv2.imwrite(str(tmp_path / "in" / name), scene.picture)
    for junk in ("._a.png", "notes.txt"):
        (tmp_path / "in" / junk).write_text("not a picture")
    return tmp_path / "in"


def test_detect_writes_coco_results_and_overlays(cli, pictures, tmp_path):
    assert (
        cli(
            "detect",
            SAMPLE_MODEL,
            pictures,
            "--json",
            tmp_path / "r.json",
            "--out",
            tmp_path / "out",
        )[0]
        == 0
    )
    found = json.loads((tmp_path / "r.json").read_text())
    for name, scene in SCENES.items():
        own = [entry for entry in found if entry["file_name"] == name]
        assert_finds_scene(
            scene,
            [e["category_id"] for e in own],
            [corners(e["bbox"]) for e in own],
            list(map(mask_of, own)),
        )
    assert {(e["category_id"], e["label"]) for e in found} == {
        (0, "ball"),
        (1, "crate"),
        (2, "cone"),
    }
    overlay = cv2.imread(str(tmp_path / "out/a.overlay.jpg")).astype(int)
    changed = abs(overlay - SCENES["a.png"].picture).max(2) > 20
    assert (
        changed[SCENES["a.png"].masks[0]].mean() > 0.9
        and changed[~SCENES["a.png"].masks.any(0)].mean() < 0.05
    )


def test_a_broken_picture_is_named_and_the_rest_is_kept(cli, pictures, tmp_path):
    (pictures / "0.jpg").write_bytes((pictures / "sub/b ü.JPG").read_bytes()[:2000])
    code, _, errors = cli(
        "detect", SAMPLE_MODEL, pictures, "--json", tmp_path / "r.json", "--backend", "onnxruntime"
    )
    assert (code, errors.count("\n")) == (2, 1) and "0.jpg" in errors and "cut short" in errors
    assert len(json.loads((tmp_path / "r.json").read_text())) == 6


def test_a_full_disk_leaves_the_earlier_file(pictures, tmp_path):
    (tmp_path / "r.json").write_text("earlier")
    command = [
        sys.executable,
        "-B",
        "-m",
        "yolo_trt_ros",
        "detect",
        SAMPLE_MODEL,
        pictures,
        "--json",
        tmp_path / "r.json",
        "--backend",
        "onnxruntime",
    ]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)),
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "r.json" in done.stderr
    assert (tmp_path / "r.json").read_text() == "earlier" and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "required: VERB"),
        (("detekt",), "invalid choice"),
        (("detect", SAMPLE_MODEL, "/nowhere"), "/nowhere does not exist"),
        (("detect", SAMPLE_MODEL, ".", "--score", "25"), "in the range 0 to 1"),
        (("convert", SAMPLE_MODEL, "-o", SAMPLE_MODEL), "is an input"),
        (("eval", SAMPLE_MODEL, ".", SAMPLE_MODEL), "no COCO annotation file"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(cli, arguments, message):
    code, _, errors = cli(*arguments)
    assert (code, errors.count("\n")) == (2, 1) and message in errors


def test_verify_passes_a_sound_conversion(cli, pictures, tmp_path):
    cli("convert", SAMPLE_MODEL, "-o", tmp_path / "half.onnx")
    assert (
        cli(
            "verify", SAMPLE_MODEL, tmp_path / "half.onnx", pictures, "--json", tmp_path / "v.json"
        )[0]
        == 0
    )
    figures = json.loads((tmp_path / "v.json").read_text())
    assert (figures["detections"], figures["matched_share"]) == (12, 1) and figures[
        "mean_mask_iou"
    ] > 0.99


@pytest.mark.parametrize("layer", ["heads.0.bias", "prototypes.1.weight"])
def test_verify_fails_on_wrong_boxes_or_masks_and_shows_the_worst_frames(
    cli, pictures, tmp_path, layer
):
    model = onnx.load(SAMPLE_MODEL)
    tensor = next(t for t in model.graph.initializer if t.name == layer)
    values = numpy_helper.to_array(tensor)
    tensor.CopyFrom(
        numpy_helper.from_array(values + np.float32(0.4) if "bias" in layer else -values, layer)
    )
    onnx.save(model, tmp_path / "wrong.onnx")
    code, output, _ = cli(
        "verify",
        SAMPLE_MODEL,
        tmp_path / "wrong.onnx",
        pictures,
        "--out",
        tmp_path / "worst",
        "--backend",
        "onnxruntime",
    )
    assert code == 1 and "FAILED" in output
    assert cv2.imread(str(tmp_path / "worst/a.overlay.jpg")).shape == (480, 1280, 3)


def test_verify_counts_non_finite_frames(cli, pictures, tmp_path):
    rescaled(SAMPLE_MODEL, tmp_path / "m.onnx", 1e-8)
    model = onnx.load(naive_fp16(tmp_path / "m.onnx", tmp_path / "naive.onnx"))
    tensor = next(t for t in model.graph.initializer if t.name == "heads.0.bias")
    tensor.CopyFrom(
        numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float16("nan"), tensor.name)
    )
    onnx.save(model, tmp_path / "naive.onnx")
    code, output, _ = cli(
        "verify", SAMPLE_MODEL, tmp_path / "naive.onnx", pictures, "--backend", "onnxruntime"
    )
    assert code == 1 and "non finite frames  2" in output


def test_verify_does_not_pass_on_pictures_with_nothing_in_them(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "wall.png"), render([]).picture)
    code, _, errors = cli("verify", SAMPLE_MODEL, SAMPLE_MODEL, tmp_path / "wall.png")
    assert code == 2 and "nothing is verified" in errors


def reference_map(data, results, kind):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(data / "coco/instances.json")
        truth.dataset.setdefault("info", {})
        images, categories = (
            {i["file_name"]: i["id"] for i in truth.dataset["images"]},
            sorted(truth.cats),
        )
        key = "bbox" if kind == "bbox" else "segmentation"
        rows = [
            {
                "image_id": images[e["file_name"]],
                "category_id": categories[e["category_id"]],
                "score": e["score"],
                key: e[key],
            }
            for e in results
        ]
        evaluation = COCOeval(truth, truth.loadRes(rows), kind)
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation.stats[0]


def evaluated(cli, data, tmp_path, model, *flags):
    assert (
        cli(
            "eval",
            data / "models" / model,
            data / "coco/photos",
            data / "coco/instances.json",
            "--json",
            tmp_path / "m.json",
            *flags,
        )[0]
        == 0
    )
    return json.loads((tmp_path / "m.json").read_text())


@pytest.mark.parametrize("name", ["yolov8n-seg", "yolov5n-seg"])
def test_eval_gives_the_map_of_the_frameworks_results(cli, data, tmp_path, name):
    figures = evaluated(cli, data, tmp_path, f"{name}.onnx", "--score", 0.25, "--iou", 0.45)
    expected = json.loads((data / f"expected/{name}.json").read_text())
    assert figures["box_map"] == pytest.approx(reference_map(data, expected, "bbox"), abs=0.005)
    assert figures["mask_map"] == pytest.approx(reference_map(data, expected, "segm"), abs=0.005)


def test_eval_at_its_own_thresholds_and_without_class_names(cli, data, photos, tmp_path):
    session = onnxruntime.InferenceSession(str(data / "models/yolox_nano.onnx"))
    expected = [
        e
        for p in photos
        for e in yolox_entries(
            lambda x: session.run(None, {"images": x})[0], p, score=0.001, iou=0.7
        )
    ]
    assert evaluated(cli, data, tmp_path, "yolox_nano.onnx")["box_map"] == pytest.approx(
        reference_map(data, expected, "bbox"), abs=0.005
    )


def test_bench_gives_a_table_and_json(cli, tmp_path):
    code, output, _ = cli(
        "bench",
        SAMPLE_MODEL,
        "--frames",
        5,
        "--backend",
        "onnxruntime",
        "--json",
        tmp_path / "b.json",
    )
    stages = json.loads((tmp_path / "b.json").read_text())["stages_ms"]
    assert code == 0 and list(stages) == [
        "letterbox",
        "network",
        "decode and NMS",
        "masks",
        "total",
    ]
    assert all(stage in output for stage in stages)


@pytest.mark.parametrize(
    "given", [["left", "right", "all"], ["left/0001.png", "right/0001.png", "all"]]
)
def test_pictures_of_like_names_keep_their_own_results(cli, tmp_path, given):
    for name in (
        "left/0001.png",
        "right/0001.png",
        "all/a_4.png",
        "all/a.jpg",
        "all/a.png",
        "all/7.png",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), moving_scene(0).picture)
    flags = ("--json", tmp_path / "found.json", "--out", tmp_path / "out")
    assert cli("detect", SAMPLE_MODEL, *(tmp_path / name for name in given), *flags)[0] == 0
    ids = {entry["image_id"] for entry in json.loads((tmp_path / "found.json").read_text())}
    assert len(ids) == len(list((tmp_path / "out").iterdir())) == 6 and 7 in ids


def test_a_folder_gives_all_that_it_holds_also_through_links(cli, tmp_path):
    picture, folder = moving_scene(0, 160, 120).picture, tmp_path / "all"
    folder.mkdir(), (tmp_path / "elsewhere").mkdir()
    write_bag(folder / "bag", [picture], "mcap")
    for name in ("elsewhere/a.png", "all/b.png", "all/bag/c.png"):
        cv2.imwrite(str(tmp_path / name), picture)
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "circle").symlink_to(folder)
    (folder / "gone.png").symlink_to(tmp_path / "nothing")
    code, output, errors = cli("detect", SAMPLE_MODEL, folder)
    names = [line.partition(":")[0] for line in output.splitlines()]
    assert names == ["b.png", "bag#000000", "bag/c.png", "linked/a.png"]
    assert code == 2 and "gone.png" in errors


@pytest.mark.parametrize(
    "data", [b"\0\0\0\1\x40\1junk", b"\0\0\0\1\x26\1junk", b"\0\0\0\1\2\1junk"]
)
@pytest.mark.parametrize("verb", ["detect", "replay"])
def test_video_without_a_decodable_frame_is_refused_by_its_format(cli, tmp_path, verb, data):
    pytest.importorskip("av")
    sent = [
        ("/video", "CompressedImage", k, compressed_message("h265", data, k)) for k in range(1, 4)
    ]
    flags = ("-o" if verb == "replay" else "--json", tmp_path / "out")
    code, _, errors = cli(verb, SAMPLE_MODEL, write_messages(tmp_path / "in", sent), *flags)
    assert code == 2 and "'h265' stream has no decodable frame" in errors.splitlines()[-1]


def test_json_with_masks_asks_for_its_library_before_any_inference(
    cli, scenes, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "pycocotools.mask", None)
    code, output, errors = cli("detect", SAMPLE_MODEL, scenes, "--json", tmp_path / "found.json")
    assert code == 2 and not output and "pip install 'pycocotools" in errors
