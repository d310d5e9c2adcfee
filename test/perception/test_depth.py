"""3D boxes against the generated scene's exact truth."""

from types import SimpleNamespace

import numpy as np
import pytest

from yolo_trt_ros.io.camera_info import Intrinsics
from yolo_trt_ros.perception.depth import locate_in_3d
from yolo_trt_ros.sample.scene import Shape, render

CAMERA = Intrinsics(640, 480, 500.0, 500.0, 319.5, 239.5)


def result_of(scene, with_mask, spill=0):
    mask = scene.masks[0].copy()
    for shift in (-spill, spill):
        mask |= np.roll(scene.masks[0], shift, 1)
    boxes = scene.boxes + (-spill, 0, spill, 0)
    return SimpleNamespace(
        width=640,
        height=480,
        boxes=boxes,
        instance_mask=mask.astype(np.uint16) if with_mask else None,
    )


@pytest.mark.parametrize("with_mask", [True, False])
@pytest.mark.parametrize("hole", [0, np.nan, np.inf])
@pytest.mark.parametrize("shrink", [1, 2])
def test_3d_is_robust_to_holes_and_background(with_mask, hole, shrink):
    scene = render([Shape(1, (420, 140), 50, (255,) * 3, depth=2.0)])
    random = np.random.default_rng(0)
    depth = scene.depth + random.normal(0, 0.005, scene.depth.shape).astype(np.float32)
    depth[random.random(depth.shape) < 0.6] = hole
    (box,) = locate_in_3d(result_of(scene, with_mask, spill=12), depth[::shrink, ::shrink], CAMERA)
    assert box.centre == pytest.approx([0.4, -0.4, 2.0], abs=0.01)
    assert box.size == pytest.approx([0.4, 0.32, 0], abs=0.035)


def test_no_depth_gives_no_box_and_unaligned_depth_is_named():
    scene = render([Shape(1, (420, 140), 50, (255,) * 3)])
    assert locate_in_3d(result_of(scene, True), scene.depth * 0, CAMERA) == []
    with pytest.raises(ValueError, match="848x480 but the image is 640x480"):
        locate_in_3d(result_of(scene, True), np.ones((480, 848), np.float32), CAMERA)
