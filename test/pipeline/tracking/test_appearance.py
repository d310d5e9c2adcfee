"""Tracking by looks, against objects whose identity is known."""

import numpy as np
import pytest

from support.bags import read_results, write_bag
from support.classifiers import colour_classifier
from yolo_trt_ros import Tracker
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import Shape, render


def see(tracker, seconds, places, vectors):
    boxes = [(x - 20, 80, x + 20, 180) for x in places]
    return tracker.update(
        boxes, [0.9] * len(boxes), [0] * len(boxes), seconds, vectors=vectors
    ).tolist()


@pytest.mark.parametrize(
    ("gap", "places", "vectors", "ids"),
    [
        (0.5, (140, 100), np.eye(3)[:2], [1, 2]),  # they changed places while hidden
        (3, (300, 200), np.eye(3)[:2], [1, 2]),
        (3, (100, 140), np.eye(3)[[2, 1]], [3, 2]),  # a stranger, where the first one was
        (3, (900, 140), np.eye(3)[:2], [3, 2]),  # too far for that time
        (5, (100, 140), np.eye(3)[:2], [3, 4]),
    ],
)
def test_an_object_gets_its_id_back_within_a_gate_and_a_time(gap, places, vectors, ids):
    tracker = Tracker()
    for frame in range(11):
        assert see(tracker, frame / 10, (100, 140), np.eye(3)[:2]) == [1, 2]
    assert see(tracker, 1 + gap, places, vectors) == ids


def test_objects_in_the_clear_cost_less_than_a_crop_a_second():
    tracker, asked = Tracker(), []
    for frame in range(300):
        see(tracker, frame / 30, range(0, 1000, 100), lambda k: asked.extend(k) or np.eye(10)[k])
    assert 60 <= len(asked) <= 90


def test_vectors_that_do_not_fit_are_refused():
    see(tracker := Tracker(), 0, (100,), [[1, 0]])
    with pytest.raises(InputError, match="vectors"):
        see(tracker, 2, (100,), [[1, 0, 0]])
    with pytest.raises(InputError, match="vectors"):
        see(tracker, 3, (100, 200), [[1, 0, 0]])


def test_from_pixels_two_that_swap_unseen_keep_their_ids(cli, tmp_path, backend):
    def picture(*places):
        colours = (40, 40, 230), (230, 150, 40)
        shapes = [Shape(1, (x, 200), 50, colour) for x, colour in zip(places, colours)]
        return render(shapes, 640, 480).picture

    write_bag(tmp_path / "bag", [picture(240, 380)] * 8 + [picture()] * 20 + [picture(380, 240)])
    flags = ("--appearance", colour_classifier(tmp_path / "c.onnx", False, 1), "--tracking")
    paths = (SAMPLE_MODEL, tmp_path / "bag", "-o", tmp_path / "out")
    assert cli("replay", *paths, *flags, "--backend", backend)[0] == 0
    first, *_, last = (
        [each.id for each in sorted(message.detections, key=lambda d: d.bbox.center.position.x)]
        for message in read_results(tmp_path / "out")
    )
    assert len(first) == 2 and last == first[::-1]
