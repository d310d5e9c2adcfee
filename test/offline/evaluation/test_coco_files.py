"""eval on annotation files as tools and people write them."""

import copy
import json

import cv2
import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.scenes import as_bbox
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import CLASS_NAMES, moving_scene

SCENES = [moving_scene(0), moving_scene(2)]


def outline(mask):
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[
        0
    ]
    return max(contours, key=len).ravel().tolist()


def clean():
    objects = [
        {
            "image_id": image,
            "category_id": int(kind) + 1,
            "bbox": as_bbox(box.tolist()),
            "area": int(mask.sum()),
            "iscrowd": 0,
            "segmentation": [outline(mask)],
        }
        for image, scene in enumerate(SCENES, 1)
        for kind, box, mask in zip(scene.class_ids, scene.boxes, scene.masks)
    ]
    return {
        "info": {},
        "images": [
            {"id": k, "file_name": f"{k:06}.png", "width": 640, "height": 480} for k in (1, 2)
        ],
        "annotations": [{**each, "id": k} for k, each in enumerate(objects, 1)],
        "categories": [{"id": k, "name": name} for k, name in enumerate(CLASS_NAMES, 1)],
    }


def changed(**sections):
    """Each section maps a key to its values, entry by entry; `...` takes the key out."""
    data = clean()
    for section, changes in sections.items():
        for key, values in changes.items():
            for entry, value in zip(data[section], values):
                entry[key] = value(entry[key]) if callable(value) else value
                if value is ...:
                    del entry[key]
    return data


@pytest.fixture
def run(cli, tmp_path):
    def evaluated(data, files=("000001.png", "000002.png"), flags=()):
        for name, scene in zip(files, SCENES * 2):
            (path := tmp_path / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), scene.picture)
        (tmp_path / "a.json").write_text(json.dumps(data), encoding="utf-8-sig")
        flags = (*flags, "--json", tmp_path / "m.json", "--backend", "onnxruntime")
        code, _, errors = cli(
            "eval", SAMPLE_MODEL, tmp_path / "pictures", tmp_path / "a.json", *flags
        )
        if code:
            assert code == 2 and errors.count("yolo_trt:") == 1
            return errors
        figures = json.loads((tmp_path / "m.json").read_text())
        return pytest.approx([figures["box_map"], figures["mask_map"]], abs=1e-6)

    return evaluated


@pytest.fixture
def expected(cli, tmp_path):
    """pycocotools' own figures, from the file that `detect --json` writes."""
    files = [tmp_path / f"{k:06}.png" for k in (1, 2)]
    for file, scene in zip(files, SCENES):
        cv2.imwrite(str(file), scene.picture)
    flags = ("--score", 0.001, "--iou", 0.7, "--backend", "onnxruntime")
    cli("detect", SAMPLE_MODEL, *files, "--json", tmp_path / "found.json", *flags)
    truth = COCO()
    truth.dataset = changed(
        categories={"id": range(3)}, annotations={"category_id": [lambda k: k - 1] * 6}
    )
    truth.createIndex()
    figures = []
    for kind in ("bbox", "segm"):
        evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "found.json")), kind)
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        figures.append(evaluation.stats[0])
    assert figures[0] == pytest.approx(0.9502, abs=0.0001)
    return figures


def as_code(polygons):
    (code,) = rle.frPyObjects(copy.deepcopy(polygons), 480, 640)
    return {"size": code["size"], "counts": code["counts"].decode()}


SAME = {
    "clean": {},
    "ids from 0": {"annotations": {"id": range(6)}},
    "ids within each picture": {"annotations": {"id": [1, 2, 3] * 2}},
    "text ids": {"annotations": {"id": [f"a{k}" for k in range(6)]}},
    "no ids": {"annotations": {"id": [...] * 6, "iscrowd": [...] * 6}},
    "text image ids on one side": {"images": {"id": ["1", "2"]}},
    "one text image id": {"images": {"id": ["a"]}, "annotations": {"image_id": "aaa"}},
    "text category ids": {"annotations": {"category_id": [str] * 6}},
    "nulls": {"annotations": {"area": [None] * 6, "iscrowd": [None] * 6}},
    "no sizes": {"images": {"width": [..., None], "height": [..., 0]}},
    "names in another case and order": {
        "categories": {"name": ["Cone", "Crate", "BALL"]},
        "annotations": {"category_id": [lambda k: 4 - k] * 6},
    },
    "another spelling of one name": {"categories": {"name": ["football"]}},
    "longer paths": {"images": {"file_name": ["C:\\set\\000001.png", "../val/000002.png"]}},
    "other forms of masks": {
        "annotations": {"segmentation": [lambda s: s[0], lambda s: [[1, 1, 2, 2], *s], as_code]}
    },
}


@pytest.mark.parametrize("case", SAME)
@pytest.mark.slow
def test_the_same_truth_gives_the_same_map(run, expected, case):
    assert run(changed(**SAME[case])) == expected


def test_pictures_of_one_name_meet_by_their_folders(run, expected):
    data = changed(images={"file_name": ["day/0.png", "night/0.png"]})
    data["images"].append({"id": 3, "file_name": "dawn/0.png"})
    assert run(data, ["day/0.png", "night/0.png", "dusk/0.png"]) == expected


def test_an_accent_is_the_same_however_it_is_stored(run, expected, tmp_path):
    (labels := tmp_path / "names.txt").write_text("bal\u00f3n\ncaja\ncono", encoding="utf-8")
    data = changed(
        images={"file_name": ["d\u00eda.png"]},
        categories={"name": ["cono", "caja", "balo\u0301n"]},
        annotations={"category_id": [lambda k: 4 - k] * 6},
    )
    assert run(data, ["di\u0301a.png", "000002.png"], ["--labels", labels]) == expected


def test_a_name_that_fits_two_pictures_is_refused(run):
    assert "are called 000001.png" in run(clean(), ["a/000001.png", "b/000001.png"])


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"images": {"width": [1280], "height": [960]}}, "640x480, but annotated as 1280x960"),
        ({"images": {"id": [1, 1]}}, "images[1] is wrong: 000001.png has the id 1 too"),
        ({"images": {"file_name": ["000002.png"]}}, "2 annotated ones are called 000002.png"),
        ({"images": {"id": [8, 9]}}, "annotates no object"),
        ({"annotations": {"iscrowd": [1] * 6}}, "none of the model's classes is annotated"),
        ({"annotations": {"segmentation": [[[1, 1, 9, 9]]]}}, "annotations[0] is wrong: its seg"),
        ({"annotations": {"segmentation": [{"size": [2, 2], "counts": [4]}]}}, "annotated as 2x2"),
        ({"annotations": {"bbox": [list, [1, 2, 3]]}}, "annotations[1] is wrong: its bbox"),
        ({"annotations": {"bbox": [...]}}, "it lacks 'bbox'"),
        ({"annotations": {"bbox": [[0.1, 0.1, 0.5, 0.5]] * 6}}, "COCO's are in pixels"),
        ({"categories": {"name": ["cone", "crate", "globe"]}}, "no category 'ball'"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_entry(run, sections, message):
    assert message in run(changed(**sections))


def test_a_file_without_annotations_is_refused(run):
    assert "annotates no object" in run({**clean(), "annotations": []})


def test_int8_is_refused_where_it_would_not_run(cli, run, tmp_path):
    run(clean())
    flags = ("--backend", "onnxruntime", "--precision", "int8")
    code, output, errors = cli(
        "eval", SAMPLE_MODEL, tmp_path / "pictures", tmp_path / "a.json", *flags
    )
    assert (code, output) == (2, "") and "is for engines" in errors
