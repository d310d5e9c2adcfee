"""A Result is indexed like an array."""

from __future__ import annotations

import pickle
from dataclasses import replace

import numpy as np
import pytest

from support.graphs import planted_model
from yolo_trt_ros import Detector


@pytest.fixture
def result(tmp_path, backend):
    """Three overlapping squares, each filled by its mask, and of its own class."""
    rows = np.zeros((1, 4 + 3 + 32, 8400), np.float32)
    for k in range(3):
        rows[0, :4, k], rows[0, 4 + k, k], rows[0, 7, k] = (
            (200 + 60 * k, 300, 100, 100),
            0.9 - k / 10,
            1,
        )
    outputs = {"output0": rows, "output1": np.ones((1, 32, 160, 160), np.float32)}
    path = planted_model(tmp_path / "m.onnx", outputs, metadata={"task": "segment"})
    with Detector(path, backend, "fp32", labels=list("abc")) as detector:
        (found,) = detector.detect([np.zeros((640, 640, 3), np.uint8)])
    return replace(found, track_ids=np.array([7, 8, 9]))


def assert_has(part, rows):
    assert part.labels == ["abc"[row] for row in rows] and part.track_ids.tolist() == [
        7 + row for row in rows
    ]
    masks, labels = np.zeros((len(rows), 640, 640), bool), np.zeros((640, 640), np.uint16)
    for place, row in sorted(enumerate(rows), key=lambda each: (-each[1], -each[0])):
        masks[place, 250:350, 150 + 60 * row : 250 + 60 * row] = True
        labels[masks[place]] = place + 1
    assert part.boxes.tolist() == [[150 + 60 * row, 250, 250 + 60 * row, 350] for row in rows]
    assert np.array_equal(part.masks, masks) and np.array_equal(part.instance_mask, labels)


def test_rows_are_picked_with_their_masks_and_the_better_score_wins_an_overlap(result):
    for index, rows in (
        (result.scores < 0.85, [1, 2]),
        ([True, False, True], [0, 2]),
        ([2, 1, -3], [2, 1, 0]),
        ([1, 1], [1, 1]),
        (slice(1, None), [1, 2]),
        (slice(None, None, -1), [2, 1, 0]),
        (-1, [2]),
        ([], []),
    ):
        assert_has(result[index], rows)
    assert_has(pickle.loads(pickle.dumps(result[::-1][:2])), [2, 1])
    assert_has(result, [0, 1, 2])
    for index in (3, [0, 3], [True, False]):
        with pytest.raises(IndexError):
            result[index]
