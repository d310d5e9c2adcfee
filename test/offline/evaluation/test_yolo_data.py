"""eval on Ultralytics data sets, as people keep them."""

import json
import shutil

import cv2
import numpy as np
import pytest

from support.coco import pycocotools_on
from support.scenes import as_bbox
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

SCENES = [moving_scene(0), moving_scene(2)]
NAMES = "names: [ball, crate, cone]\n"
CPU = ("--backend", "onnxruntime")


def box_line(class_id, bbox, size):
    x, y, width, height = bbox
    return line_of(class_id, [x + width / 2, y + height / 2, width, height], size)


def line_of(class_id, points, size):
    shares = (np.reshape(points, (-1, 2)) / size).ravel()
    return f"{class_id} " + " ".join(f"{share:.9f}" for share in shares)


def write_set(images, labels, text=lambda lines: "\n".join(lines) + "\n"):
    for index, scene in enumerate(SCENES):
        images.mkdir(parents=True, exist_ok=True), labels.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(images / f"{index}.png"), scene.picture)
        lines = [box_line(k, as_bbox(box), (640, 480)) for k, box in enumerate(scene.boxes)]
        (labels / f"{index}.txt").write_bytes(text(lines).encode())


@pytest.fixture
def run(cli, tmp_path):
    def evaluated(text, *flags, model=SAMPLE_MODEL, file="set/data.yaml"):
        (tmp_path / file).write_text(text)
        flags = (*flags, "--json", tmp_path / "m.json", *CPU)
        code, _, errors = cli("eval", model, tmp_path / file, *flags)
        return errors if code else json.loads((tmp_path / "m.json").read_text())

    return evaluated


# pycocotools gives this for the two scenes; see test_coco_files.py.
BOX_MAP = pytest.approx(0.9502, abs=0.0001)
LAYOUTS = {
    "usual": ("images/val", "labels/val", f"path: .\nval: images/val\n{NAMES}"),
    "numbered": ("images/val", "labels/val", "val: images/val\nnames:\n  0: ball\n  1: crate\n  2: cone"),
    "roboflow": ("valid/images", "valid/labels", f"val: ../valid/images\nnc: 3\n{NAMES}"),
    "moved": ("images/val", "labels/val", f"path: /content/set\nval: images/val\n{NAMES}"),
    "moved, absolute": ("valid/images", "valid/labels", f"val: /content/x/valid/images\n{NAMES}"),
    "windows": ("images/val", "labels/val", f"val: C:\\data\\set\\images\\val\n{NAMES}"),
    "datasets": ("coco/images/v", "coco/labels/v", f"path: ../datasets/coco\nval: images/v\n{NAMES}"),
    "side by side": ("all", "all", f"val: all\ntest:\n{NAMES}"),
    "several": ("images/a", "labels/a", f"val: [images/a, images/a/0.png]\n{NAMES}"),
    "listed": ("images/val", "labels/val", f"val: val.txt\n{NAMES}"),
    "only a count": ("images/val", "labels/val", "val: images/val\nnc: 3"),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_every_usual_layout(run, tmp_path, layout):
    images, labels, text = LAYOUTS[layout]
    write_set(tmp_path / "set" / images, tmp_path / "set" / labels)
    (tmp_path / "set/val.txt").write_bytes(b"./images/val/0.png\r\n\r\n/old/images/val/1.png\r\n")
    (tmp_path / "set" / labels / "classes.txt").write_text("ball\ncrate\ncone")
    figures = run(text)
    assert (figures["pictures"], figures["box_map"]) == (2, BOX_MAP) and "mask_map" not in figures


SPELLINGS = {
    "windows": lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n\r\n",
    "tabs": lambda lines: "\n".join(" " + line.replace(" ", "\t") + " " for line in lines),
    "decimal commas": lambda lines: "\n".join(lines).replace(".", ","),
    "commas": lambda lines: "\n".join(lines).replace(" ", ", "),
    "savetxt": lambda lines: "\n".join(" ".join(f"{float(w):e}" for w in s.split()) for s in lines),
    "repeated": lambda lines: "\n".join(lines * 2),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_usual_spelling(run, tmp_path, spelling):
    write_set(tmp_path / "set/images", tmp_path / "set/labels", SPELLINGS[spelling])
    assert run(f"val: images\n{NAMES}")["box_map"] == BOX_MAP


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("3 .5 .5 .1 .1", "class 3 is not among the 3 names"),
        ("0 320 240 50 50", "from 0 to 1"),
        ("0 .5 .5 nan .1", "from 0 to 1"),
        ("0 .5 .5 -.1 .1", "from 0 to 1"),
        ("0 .5 .5 .1 .1 .9", "5 numbers after the class"),
        ("ball .5 .5 .1 .1", "'ball'"),
    ],
)
def test_a_bad_line_is_named(run, tmp_path, line, words):
    write_set(tmp_path / "set/images", tmp_path / "set/labels", lambda ok: f"{ok[0]}\n{line}")
    errors = run(f"val: images\n{NAMES}")
    assert "0.txt, line 2" in errors and words in errors


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"train: images\ntest: images\n{NAMES}", "has no `val`"),
        (f"val: pictures\n{NAMES}", "names pictures, which is not in"),
        ("val: images", "has no `names`"),
        (f"val: images\nnc: 2\n{NAMES}", "nc: 2 and 3 names"),
        (f"val: images\nkpt_shape: 17\n{NAMES}", "kpt_shape is 17"),
        (f"val: bare\n{NAMES}", "has a label file"),
        (f"val: blank\n{NAMES}", "none of the model's classes is annotated"),
    ],
)
def test_a_bad_data_file_is_named(run, tmp_path, text, words):
    write_set(tmp_path / "set/images", tmp_path / "set/labels")
    write_set(tmp_path / "set/blank", tmp_path / "set/blank", lambda _: "")
    shutil.copytree(tmp_path / "set/images", tmp_path / "set/bare")
    assert words in run(text)


def test_a_picture_without_labels_is_background_and_another_split_can_be_chosen(run, tmp_path):
    write_set(tmp_path / "set/images", tmp_path / "set/labels")
    (tmp_path / "set/labels/1.txt").unlink()
    figures = run(f"test: images\n{NAMES}", "--split", "test", "--score", 0.25)
    assert figures["confusion"]["counts"] == [[0, 1, 1, 1], *np.eye(4)[1:].tolist()]


def test_no_file_of_the_set_is_written_over(cli, tmp_path):
    write_set(tmp_path / "images", tmp_path / "labels")
    (data := tmp_path / "data.yaml").write_text(f"val: images\n{NAMES}")
    for file in (data, tmp_path / "labels/1.txt", tmp_path / "images/0.png"):
        assert "is an input" in cli("eval", SAMPLE_MODEL, data, "--json", file)[2]


def as_yolo_set(folder, data, photos, line):
    (folder / "labels").mkdir(parents=True), (folder / "images").mkdir()
    for image in data["images"]:
        file = shutil.copy(photos / image["file_name"], folder / "images")
        own = (each for each in data["annotations"] if each["image_id"] == image["id"])
        lines = [line(each, (image["width"], image["height"])) for each in own]
        (folder / "labels" / f"{file[-16:-4]}.txt").write_text("\n".join(lines))


def smaller(cli, model, folder):
    """To be quick."""
    flags = ("--input-size", "320x320", "--precision", "fp32", "-o", folder / model.name)
    assert cli("convert", model, *flags)[0] == 0
    return folder / model.name


def test_polygons_on_real_photos_agree_with_pycocotools(cli, run, data, tmp_path):
    coco = json.loads((data / "coco/instances.json").read_text())
    model = smaller(cli, data / "models/yolov8n-seg.onnx", tmp_path)
    coco["images"] = coco["images"][:20]
    index = {c["id"]: k for k, c in enumerate(sorted(coco["categories"], key=lambda c: c["id"]))}
    names = [c["name"] for c in sorted(coco["categories"], key=lambda c: c["id"])]
    coco["categories"] = [{"id": k} for k in range(80)]
    coco["annotations"] = [each for each in coco["annotations"] if not each["iscrowd"]]
    for each in coco["annotations"]:
        # Off the grid on which pycocotools rounds, where a label's ninth digit would move a point.
        points = np.reshape(max(each["segmentation"], key=len), (-1, 2)) * 0.999987
        each.update(segmentation=[points.ravel().tolist()], category_id=index[each["category_id"]])
        each["bbox"] = [*points.min(0), *np.ptp(points, 0)]

    def line(each, size):
        return line_of(each["category_id"], each["segmentation"][0], size)

    as_yolo_set(tmp_path / "set", coco, data / "coco/photos", line)
    figures = run(f"val: images\nnames: {json.dumps(names)}", model=model)
    flags = ("--json", found := tmp_path / "found.json", "--score", 0.001, "--iou", 0.7, *CPU)
    cli("detect", model, tmp_path / "set/images", *flags)
    for ours, kind in (("box", "bbox"), ("mask", "segm")):
        theirs = pycocotools_on(coco, found, kind)
        assert figures[f"{ours}_map"] == pytest.approx(theirs.stats[0], abs=2e-4)
        by_class = dict(zip(names, theirs.eval["precision"][..., 0, -1].mean((0, 1))))
        expected = {name: ap for name, ap in by_class.items() if ap >= 0}
        own = {name: each[f"{ours}_ap"] for name, each in figures["classes"].items()}
        assert own == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("values", [2, 3])
def test_keypoints_agree_with_pycocotools(cli, run, data, tmp_path, values):
    """The truth is model-labelled, and blurred so that the figure is far from 1."""
    model, random = (
        smaller(cli, data / "models/yolo11n-pose.onnx", tmp_path),
        np.random.default_rng(0),
    )
    photos, truth = tmp_path / "photos", tmp_path / "truth.json"
    shutil.copytree(data / "coco/photos", photos, ignore=lambda _, names: sorted(names)[16:])
    cli("detect", model, photos, "--json", truth, *CPU)
    people = json.loads(truth.read_text())
    for number, each in enumerate(people, 1):
        points = np.reshape(each["keypoints"], (17, 3))
        points[:, :2] = abs(points[:, :2] + random.normal(0, each["bbox"][3] / 25, (17, 2)))
        points = np.where(points[:, 2:] > 0.5, np.column_stack([points[:, :2], [2] * 17]), 0)
        each.update(id=number, iscrowd=0, area=0.53 * each["bbox"][2] * each["bbox"][3])
        each.update(keypoints=points.ravel().tolist(), num_keypoints=np.count_nonzero(points[:, 2]))
    sizes = {file: cv2.imread(str(file)).shape for file in photos.iterdir()}
    images = [
        {"id": int(file.stem), "file_name": file.name, "width": shape[1], "height": shape[0]}
        for file, shape in sizes.items()
    ]
    coco = {"images": images, "annotations": people, "categories": [{"id": 0}]}

    def line(each, size):
        points = np.reshape(each["keypoints"], (17, 3)) / (*size, 1)
        return " ".join([box_line(0, each["bbox"], size), *map(str, points[:, :values].ravel())])

    as_yolo_set(tmp_path / "set", coco, photos, line)
    figures = run(f"val: images\nnames: [person]\nkpt_shape: [17, {values}]", model=model)
    flags = ("--json", found := tmp_path / "found.json", "--score", 0.001, "--iou", 0.7, *CPU)
    cli("detect", model, photos, *flags)
    expected = pycocotools_on(coco, found, "keypoints").stats[0]
    assert 0.1 < expected < 0.9 and figures["keypoint_map"] == pytest.approx(expected, abs=1e-4)
