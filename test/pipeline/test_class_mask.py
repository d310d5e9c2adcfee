"""The mask of class indices."""

from types import SimpleNamespace

import numpy as np
import pytest

from yolo_trt_ros.pipeline.detections import class_mask


@pytest.mark.parametrize(("count", "dtype"), [(254, np.uint8), (255, np.uint16), (1203, np.uint16)])
def test_the_class_mask_widens_past_254_classes(count, dtype):
    result = SimpleNamespace(
        class_ids=np.array([count - 1]), boxes=np.array([[1, 0, 2, 1.0]]), width=3, height=1
    )
    mask = class_mask(result, np.array([[0, 1, 0]], np.uint16), count)
    assert (mask.dtype, mask.tolist()) == (dtype, [[0, count, 0]])


@pytest.mark.parametrize("class_count", [80, 300])
@pytest.mark.parametrize("count", [3, 255, 256])
def test_every_row_of_a_large_mask_is_translated(class_count, count):
    random = np.random.default_rng(0)
    class_ids = random.integers(class_count, size=count)
    labels = random.integers(count + 1, size=(721, 1279), dtype=np.uint16)
    mask = class_mask(SimpleNamespace(class_ids=class_ids), labels, class_count)
    assert np.array_equal(mask, np.append(0, class_ids + 1)[labels])
