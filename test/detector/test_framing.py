"""`rotate`, `roi` and `ignore_mask`. Results are in the pixels of the picture as it came."""

import json

import cv2
import numpy as np
import pytest

from support import planted
from support.bags import read_results, write_bag
from support.graphs import planted_model
from support.reference import mask_iou
from support.scenes import assert_finds_scene, in_every_encoding
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

SCENE = moving_scene(0.7)
ANGLES = (0, 90, 180, 270)


def as_mounted(upright, angle):
    """What must turn clockwise by that angle to be upright; numpy turns the other way."""
    return np.ascontiguousarray(np.rot90(upright, angle // 90))


def points_as_mounted(points, angle, width, height):
    for _ in range(angle // 90):
        points = np.stack([points[..., 1], width - points[..., 0]], -1)
        width, height = height, width
    return points


def boxes_as_mounted(boxes, angle, width, height):
    return np.sort(points_as_mounted(boxes.reshape(-1, 2, 2), angle, width, height), 1).reshape(
        -1, 4
    )


@pytest.mark.parametrize("angle", ANGLES)
@pytest.mark.parametrize("resize", ["letterbox", "top_left"])
def test_a_turned_region_gives_what_the_upright_picture_does(backend, angle, resize):
    picture, options = moving_scene(0.7, 801, 451).picture, {"description": {"resize": resize}}
    (upright,) = Detector(SAMPLE_MODEL, backend, **options).detect([picture])
    turned = as_mounted(picture, angle)
    height, width = turned.shape[:2]
    # Beside the region lies another scene, which must not be found.
    frame = moving_scene(3, width + 700, height + 90).picture
    frame[41 : 41 + height, 650 : 650 + width] = turned
    detector = Detector(
        SAMPLE_MODEL, backend, rotate=angle, roi=(650, 41, width, height), **options
    )
    (found,) = detector.detect([frame])
    assert len(found) == 3 and (found.height, found.width) == frame.shape[:2]
    np.testing.assert_array_equal(found.scores, upright.scores)
    expected = boxes_as_mounted(upright.boxes, angle, 801, 451) + (650, 41) * 2
    np.testing.assert_allclose(found.boxes, expected, atol=0.01)
    for index, mask in enumerate(upright.masks):
        whole = np.pad(as_mounted(mask, angle), ((41, 49), (650, 50)))
        assert mask_iou(found.masks[index], whole) > 0.97
        assert mask_iou(found.instance_mask == index + 1, whole) > 0.97


def test_every_encoding_is_turned_and_cut_at_odd_pixels(backend):
    detector = Detector(SAMPLE_MODEL, backend, rotate=90, roi="1, 3, 477, 635")
    for encoding, (pixels, bgr) in in_every_encoding(as_mounted(SCENE.picture, 90)).items():
        found, expected = detector.detect([Frame(pixels, encoding), bgr])
        assert len(found) == len(expected) > 0
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=1, err_msg=encoding)


@pytest.mark.parametrize("angle", ANGLES[1:])
@pytest.mark.parametrize("metadata", [{"task": "obb"}, {"task": "pose", "kpt_shape": [1, 3]}])
def test_keypoints_and_oriented_boxes_turn_back(tmp_path, backend, angle, metadata):
    extras = [0.3] if metadata["task"] == "obb" else [170, 240, 0.5]
    rows = planted.yolov8(extras=len(extras))
    rows[0, -len(extras) :] = np.c_[extras]
    model = planted_model(tmp_path / "m.onnx", {"output0": rows}, metadata=metadata)
    picture = np.zeros((720, 1280, 3), np.uint8)
    (upright,) = Detector(model, backend).detect([picture])
    (found,) = Detector(model, backend, rotate=angle).detect([as_mounted(picture, angle)])
    expected = boxes_as_mounted(upright.boxes, angle, 1280, 720)
    np.testing.assert_allclose(found.boxes, expected, atol=0.01)

    def points(result):
        if result.keypoints is not None:
            return result.keypoints[0, :, :2]
        x, y, width, height, theta = result.oriented_boxes[0].tolist()
        return cv2.boxPoints(((x, y), (width, height), np.degrees(theta)))

    expected = points_as_mounted(points(upright), angle, 1280, 720)
    assert np.linalg.norm(points(found)[:, None] - expected, axis=2).min(0).max() < 0.01


def painted_over(box, share=1.0):
    left, top, right, bottom = box.astype(int)
    mask = np.zeros((480, 640), np.uint8)
    mask[top:bottom, left : left + round(share * (right - left))] = 255
    return mask


SAVED_AS = {
    "grey.png": lambda mask: mask,
    "ones.png": lambda mask: mask // 255,
    "sixteen_bits.png": lambda mask: mask.astype(np.uint16) * 257,
    "red.png": lambda mask: np.dstack([0 * mask, 0 * mask, mask]),
    "opaque.png": lambda mask: np.dstack([mask] * 3 + [np.full_like(mask, 255)]),
    "black_on_a_transparent_layer.png": lambda mask: np.dstack([255 - mask] * 3 + [mask]),
    "lossy.jpg": lambda mask: mask,
    "half_size.png": lambda mask: mask[::2, ::2],
    "large.png": lambda mask: cv2.resize(mask, (4000, 3000)),
}


@pytest.mark.parametrize("name", SAVED_AS)
@pytest.mark.slow
def test_what_is_ignored_does_not_count_towards_max_detections(tmp_path, backend, name):
    (plain,) = Detector(SAMPLE_MODEL, backend).detect([SCENE.picture])
    mask = painted_over(plain.boxes[0], 0.6) | painted_over(plain.boxes[1], 0.4)
    cv2.imwrite(str(tmp_path / name), SAVED_AS[name](mask))
    detector = Detector(SAMPLE_MODEL, backend, ignore_mask=tmp_path / name, max_detections=2)
    (found,) = detector.detect([SCENE.picture])
    np.testing.assert_array_equal(found.boxes, plain.boxes[1:])
    assert not found.truncated and not found.instance_mask[plain.masks[0]].any()


def test_the_ignore_mask_lies_as_the_picture_comes(tmp_path, backend):
    cv2.imwrite(str(tmp_path / "arm.png"), as_mounted(painted_over(SCENE.boxes[0]), 270))
    detector = Detector(SAMPLE_MODEL, backend, rotate=270, ignore_mask=tmp_path / "arm.png")
    assert sorted(detector.detect([as_mounted(SCENE.picture, 270)])[0].labels) == ["cone", "crate"]
    with pytest.raises(ValueError, match=r"arm.png is 480x640 and the picture 640x480"):
        detector.detect([SCENE.picture])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rotate": 45}, "rotate is '45'; use one of 0, 90, 180, 270"),
        ({"rotate": -90}, "rotate is '-90'"),
        ({"roi": [0, 0, 100]}, "give x, y, width, height"),
        ({"roi": "0.1, 0.1, 0.5, 0.5"}, "whole pixels"),
        ({"roi": [0, 0, 0, 10]}, "give x, y, width, height"),
        ({"roi": "nan,0,1,1"}, "give x, y, width, height"),
        ({"tiles": "3"}, "COLUMNSxROWS"),
        ({"tiles": "0x2"}, "each from 1 to 12"),
        ({"tiles": "640x640"}, "each from 1 to 12"),
        ({"ignore_mask": "missing.png"}, "ignore_mask missing.png"),
        ({"ignore_mask": __file__}, "no JPEG or PNG"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Detector(SAMPLE_MODEL, "onnxruntime", **settings)


def test_a_mask_of_one_colour_is_noticed(tmp_path, caplog):
    for value in (0, 255):
        cv2.imwrite(str(tmp_path / f"{value}.png"), np.full((48, 64), value, np.uint8))
    Detector(SAMPLE_MODEL, "onnxruntime", ignore_mask=tmp_path / "0.png")
    assert "0.png has no effect" in caplog.text
    with pytest.raises(ValueError, match="hides everything"):
        Detector(SAMPLE_MODEL, "onnxruntime", ignore_mask=tmp_path / "255.png")


def test_a_frame_that_is_smaller_than_the_roi_fails_alone(backend):
    detector = Detector(SAMPLE_MODEL, backend, roi=(0, 0, 640, 480))
    frames = [Frame(p) for p in (SCENE.picture, SCENE.picture[:400], SCENE.picture)]
    first, error, last = detector._loaded.detect(frames)
    assert "y=480, but the picture is 640x400" in str(error)
    for found in (first, last):
        assert_finds_scene(SCENE, found.class_ids, found.boxes, found.masks)


def test_detect_takes_the_flags(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), as_mounted(SCENE.picture, 180))
    cv2.imwrite(str(tmp_path / "arm.png"), as_mounted(painted_over(SCENE.boxes[1]), 180))
    command = ["detect", SAMPLE_MODEL, tmp_path / "in.png", "--rotate", 180, "--tiles", "2x2"]
    command += ["--roi", "0,0,640,300", "--ignore-mask", tmp_path / "arm.png", "--json"]
    assert cli(*command, tmp_path / "found.json")[0] == 0
    (cone,) = json.loads((tmp_path / "found.json").read_text())
    left, top, right, bottom = boxes_as_mounted(SCENE.boxes, 180, 640, 480)[2]
    assert cone["bbox"] == pytest.approx([left, top, right - left, bottom - top], abs=8)
    assert "is an input" in cli(*command, tmp_path / "arm.png")[2]


@pytest.mark.slow
def test_each_camera_of_a_replay_has_its_own_framing(cli, tmp_path):
    topics = ("/front/image", "/rear/image", "/side/image")
    bag = write_bag(tmp_path / "in", [SCENE.picture] * 5, topics=topics)
    (tmp_path / "p.yaml").write_text(
        "/**:\n  ros__parameters:\n    cameras: [front, rear, side]\n    roi: [0, 0, 640, 170]\n"
        "    rear: {roi: [0, 310, 640, 170]}\n    side: {roi: '', tiles: 2x2}\n"
    )
    for flags, expected in (
        ([], [["ball"], ["cone"], ["ball", "cone", "crate"]]),
        (["--roi", "0,170,640,140"], [["crate"]] * 3),
    ):
        output = tmp_path / f"out{len(flags)}"
        command = ("replay", SAMPLE_MODEL, bag, "--params-file", tmp_path / "p.yaml", "-o", output)
        assert cli(*command, *flags)[0] == 0
        for camera, names in zip(("front", "rear", "side"), expected):
            arrays = read_results(output, f"/yolo/{camera}/detections")
            found = [sorted(d.results[0].hypothesis.class_id for d in a.detections) for a in arrays]
            assert found == [names] * 5
