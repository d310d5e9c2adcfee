"""PointCloud2 as real drivers lay it out, serialised by rosbags."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.sensor_messages import cloud_message
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.point_cloud import read_points

POINTS = np.arange(72.0).reshape(24, 3) - 30


def layout(size, **fields):
    formats, offsets = zip(*fields.values())
    return {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size}


XYZ = {"x": ("<f4", 0), "y": ("<f4", 4), "z": ("<f4", 8)}
LAYOUTS = {
    "bare": layout(12, **XYZ),
    "velodyne": layout(22, **XYZ, intensity=("<f4", 12), ring=("<u2", 16), time=("<f4", 18)),
    "ouster": layout(48, **XYZ, intensity=("<f4", 16), t=("<u4", 20), range=("<u4", 32)),
    "unaligned, z first": layout(15, tag=("u1", 0), z=("<f4", 1), y=("<f4", 5), x=("<f4", 11)),
    "doubles": [(name, "<f8") for name in "xyz"],
    "big-endian": [(name, ">f4") for name in "xyz"],
    "integers": [(name, "<i2") for name in "xyz"],
}


@pytest.mark.parametrize(("height", "padding"), [(1, 0), (4, 0), (4, 10)])
@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_organised_or_not(name, height, padding):
    message = cloud_message(POINTS, layout=LAYOUTS[name], height=height, padding=padding)
    assert (read_points(message) == POINTS.T).all()


def test_an_empty_cloud_and_missing_returns_are_no_fault():
    assert read_points(cloud_message(POINTS[:0])).shape == (3, 0)
    holes = np.where(POINTS % 5 == 0, np.nan, POINTS)
    np.testing.assert_array_equal(read_points(cloud_message(holes)), holes.T)


def test_a_missing_field_is_named():
    with pytest.raises(FrameError, match="no numeric field z"):
        read_points(cloud_message(POINTS, layout=[("x", "<f4"), ("y", "<f4")]))


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.integers(0, 140), st.integers(0, 255), st.integers(0, 500))
def test_a_damaged_message_is_read_or_refused(place, value, length):
    message = bytearray(cloud_message(POINTS, layout=LAYOUTS["bare"], height=4))
    message[place] = value
    try:
        assert len(read_points(bytes(message[:length]))) == 3
    except FrameError as error:
        assert error.kind
