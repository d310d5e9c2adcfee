"""CameraInfo as rosbags serialises it."""

import pytest

from support.sensor_messages import info_message
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.geometry_messages import read_camera_info


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("d", [(), (0.1,) * 4, (0.1,) * 5])
def test_every_field_is_found_behind_any_distortion(d, little_endian):
    message = info_message(
        k=(500, 510, 320, 240),
        d=d,
        p=(400, 410, 300, 200),
        offset=-48,
        binning=(2, 0),
        roi=(10, 20, 300, 400),
        little_endian=little_endian,
    )
    k, p = (500, 0, 320, 0, 510, 240, 0, 0, 1), (400, 0, 300, -48, 0, 410, 200, 0, 0, 0, 1, 0)
    expected = b"camera", (640, 480), "plumb_bob", d, k, p, (2, 1), (10, 20, 300, 400)
    assert read_camera_info(message) == expected
    with pytest.raises(FrameError, match="truncated"):
        read_camera_info(message[:100])
