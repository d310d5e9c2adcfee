"""Data sets on which a plain evaluation gives a figure that misleads."""

import json
import re
import tracemalloc

import cv2
import numpy as np
import pytest

from support.bags import read_results, write_bag
from support.graphs import planted_model, without_metadata
from support.scenes import as_bbox
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import CLASS_NAMES, moving_scene

CPU = ("--backend", "onnxruntime")


@pytest.fixture
def scored(cli, tmp_path):
    """Writes one picture for each list of label lines. Gives the figures, or the refusal."""

    def run(model, names, labels, pictures=None, head="val: images\n", flags=()):
        for index, lines in enumerate(labels):
            for kind in ("images", "labels"):
                (tmp_path / kind).mkdir(exist_ok=True)
            picture = pictures[index] if pictures else np.zeros((640, 640, 3), np.uint8)
            cv2.imwrite(str(tmp_path / f"images/{index}.png"), picture)
            (tmp_path / f"labels/{index}.txt").write_text(
                "\n".join(" ".join(map(str, line)) for line in lines)
            )
        (tmp_path / "data.yaml").write_text(f"{head}names: {json.dumps(names)}")
        code, output, errors = cli(
            "eval", model, tmp_path / "data.yaml", "--json", tmp_path / "m.json", *CPU, *flags
        )
        return (
            errors if code else {**json.loads((tmp_path / "m.json").read_text()), "output": output}
        )

    return run


def shapes(order=(0, 1, 2), count=3):
    """`order` gives each of the model's classes its index in the data."""
    scenes = [moving_scene(k) for k in range(count)]
    labels = [
        [
            (order[k], *((box[:2] + box[2:]) / 2 / (640, 480)), *((box[2:] - box[:2]) / (640, 480)))
            for k, box in enumerate(scene.boxes)
        ]
        for scene in scenes
    ]
    return labels, [scene.picture for scene in scenes]


def finding(path, objects, classes=1, names=None, angle=None):
    """A model that finds these cx, cy, width, height, score and class in any picture."""
    rows = np.zeros((1, 4 + classes + (angle is not None), 8400), np.float32)
    rows[0, :2], rows[0, 2:4] = np.random.default_rng(0).uniform(0, 640, (2, 8400)), 20
    for index, (*box, score, class_id) in enumerate(objects):
        rows[0, :4, index], rows[0, 4 + class_id, index] = box, score
    metadata = {"names": dict(enumerate(names))} if names else {}
    if angle is not None:
        rows[0, -1], metadata["task"] = np.radians(angle), "obb"
    return planted_model(path, {"output0": rows}, metadata=metadata)


@pytest.mark.parametrize(("angle", "expected"), [(-45, 0), (45, 1), (225, 1), (55, 0.6)])
def test_oriented_boxes_are_scored_by_their_rotated_iou(scored, tmp_path, angle, expected):
    """Turned by 10 degrees, the two share an IoU of 0.78, and so pass six of the ten thresholds."""
    model = finding(tmp_path / "m.onnx", [(320, 320, 300, 100, 0.9, 0)], names=["ship"], angle=45)
    corners = cv2.boxPoints(((320, 320), (300, 100), angle)) / 640
    assert scored(model, ["ship"], [[(0, *corners.ravel())]])["box_map"] == pytest.approx(expected)


@pytest.mark.parametrize("count", [192, 400])
def test_every_object_of_a_crowd_counts(scored, tmp_path, count):
    places = (np.indices((20, 20)).reshape(2, -1).T[:count] + 0.5) * 32
    model = finding(tmp_path / "m.onnx", [(*at, 24, 24, 0.9, 0) for at in places], names=["egg"])
    figures = scored(model, ["egg"], [[(0, *at / 640, 24 / 640, 24 / 640) for at in places]])
    assert figures["classes"]["egg"]["recall"] == 1 and figures["box_map"] == pytest.approx(1)


def test_names_are_paired_rightly_or_refused(scored):
    assert scored(SAMPLE_MODEL, ["balls", "Cones", "crates"], *shapes((0, 2, 1)))["box_map"] > 0.9
    assert scored(SAMPLE_MODEL, ["Kugel", "Kiste", "Kegel"], *shapes())["box_map"] > 0.9
    assert "is annotated 'K" in scored(
        SAMPLE_MODEL, ["Kegel", "Kiste", "Kugel"], *shapes((2, 1, 0))
    )


def test_stand_in_indices_are_no_names(scored, tmp_path):
    model, names = (
        finding(tmp_path / "m.onnx", [(320, 320, 64, 64, 0.9, 2)], 12),
        sorted(map(str, range(12))),
    )
    figures = scored(model, names, [[(2, 0.5, 0.5, 0.1, 0.1)]])
    assert list(figures["classes"]) == ["10"] and figures["box_map"] == pytest.approx(1)


@pytest.mark.parametrize("parent", ["shapes", "c"])
def test_roboflows_parent_category_does_not_count(cli, tmp_path, parent):
    cv2.imwrite(str(tmp_path / "0.png"), (scene := moving_scene(0)).picture)
    categories = [{"id": 0, "name": parent, "supercategory": "none"}]
    categories += [
        {"id": k, "name": name, "supercategory": parent} for k, name in enumerate("abc", 1)
    ]
    objects = [
        {"image_id": 0, "category_id": k, "bbox": as_bbox(box.tolist())}
        for k, box in enumerate(scene.boxes, 1)
    ]
    truth = {
        "images": [{"id": 0, "file_name": "0.png"}],
        "categories": categories,
        "annotations": objects,
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth, default=float))
    model = without_metadata(SAMPLE_MODEL, tmp_path / "m.onnx")
    assert "box mAP50 1.0000" in cli("eval", model, tmp_path, tmp_path / "truth.json", *CPU)[1]


@pytest.mark.parametrize(
    ("head", "flags"),
    [
        ("Validation: images\ntrain: other\n", ()),
        ("Night: images\nval: other\n", ("--split", "Night")),
        ("path: .\ndefault: images\n", ()),
    ],
)
def test_any_split_can_be_chosen_and_a_lone_one_is_the_default(scored, head, flags):
    assert scored(SAMPLE_MODEL, list(CLASS_NAMES), *shapes(), head, flags)["pictures"] == 3


def test_what_is_left_out_or_stood_in_for_is_said_beside_the_figure(scored):
    labels, pictures = shapes()
    labels[0].append((3, 0.5, 0.5, 0.1, 0.1))
    output = scored(
        SAMPLE_MODEL, [*CLASS_NAMES, "forklift"], labels, pictures, "path: /gone\nval: images\n"
    )["output"]
    assert "the model lacks: forklift" in output and "/gone does not exist" in output


def test_a_linked_subfolder_counts(scored, tmp_path):
    (tmp_path / "val").mkdir(), (tmp_path / "val/images").symlink_to(tmp_path / "images")
    (tmp_path / "val/labels").symlink_to(tmp_path / "labels")
    assert scored(SAMPLE_MODEL, list(CLASS_NAMES), *shapes(), "val: val\n")["pictures"] == 3


@pytest.mark.slow
def test_many_class_names_take_little_memory(scored):
    names = [*CLASS_NAMES, *(f"thing {k}" for k in range(21000))]
    tracemalloc.start()
    figures, peak = scored(SAMPLE_MODEL, names, *shapes()), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6 and figures["confusion"]["classes"] == ["", *CLASS_NAMES]


def test_advice_needs_enough_objects_and_is_read_by_replay(cli, scored, tmp_path):
    names, (labels, pictures) = ["limit=30", "crate", "cone"], shapes(count=10)
    (tmp_path / "names.txt").write_text("\n".join(names))
    labels[0].pop()
    figures = scored(
        SAMPLE_MODEL, names, labels, pictures, flags=("--labels", tmp_path / "names.txt")
    )
    line = figures["output"].splitlines()[-1]
    assert re.fullmatch(r'class_thresholds: \["limit=30=0\.\d\d?", "crate=0\.\d\d?"\]', line)
    (params := tmp_path / "p.yaml").write_text(f"/**:\n  ros__parameters:\n    {line}")
    flags = (
        "--params-file",
        params,
        "--labels",
        tmp_path / "names.txt",
        "--class-threshold",
        "limit=30=1",
    )
    assert (
        cli(
            "replay",
            SAMPLE_MODEL,
            write_bag(tmp_path / "in", pictures[:1]),
            "-o",
            tmp_path / "out",
            *flags,
        )[0]
        == 0
    )
    assert len(read_results(tmp_path / "out")[0].detections) == 2


def crowd(folder, is_oriented):
    """192 objects, found with errors of every size, and 40 false ones. Gives the model and labels."""
    random = np.random.default_rng(0)
    places = (np.indices((16, 12)).reshape(2, -1).T + 0.5) * (40, 53)
    truth = np.hstack([places, random.uniform((24, 10), (34, 18), (192, 2))])
    found = np.vstack([truth + random.normal(0, 1.2, truth.shape), truth[:40] + (20, 26, 0, 0)])
    objects = [(*box, score, 0) for box, score in zip(found, random.uniform(0.1, 0.9, len(found)))]
    model = finding(folder / "m.onnx", objects, names=["egg"], angle=30 if is_oriented else None)
    if not is_oriented:
        return model, [(0, *box / 640) for box in truth]
    turned = (((x, y), (w, h), random.normal(30, 12)) for x, y, w, h in truth.tolist())
    return model, [(0, *cv2.boxPoints(each).ravel() / 640) for each in turned]


@pytest.mark.parametrize(
    ("kind", "overall", "at_half"), [("box", 0.4769, 0.8252), ("probiou", 0.5447, 0.8252)]
)
def test_a_crowd_is_scored_as_by_ultralytics_validation(scored, tmp_path, kind, overall, at_half):
    """The figures are Ultralytics 8.4.190's for these files. It integrates a little otherwise."""
    model, labels = crowd(tmp_path, kind == "probiou")
    figures = scored(model, ["egg"], [labels])
    assert (figures[f"{kind}_map"], figures[f"{kind}_map50"]) == pytest.approx(
        (overall, at_half), abs=0.01
    )
