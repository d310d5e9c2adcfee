"""CameraInfo as rosbags serialises it."""

import pytest

from support.bags import camera_info
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.camera_info import read_intrinsics


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("distortion", [(), (0.1,) * 4, (0.1,) * 5])
def test_the_intrinsics_are_found_behind_any_distortion(distortion, little_endian):
    message = camera_info(640, 480, 500.0, distortion, little_endian)
    assert read_intrinsics(message) == (640, 480, 500, 510, 320, 240)
    with pytest.raises(FrameError, match="truncated"):
        read_intrinsics(message[:100])
