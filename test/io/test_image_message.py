"""Seeded property tests: whatever the bytes, a parser gives the right value or our own error."""

import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.bags import serialised
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.image_message import read_frame

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
PICTURE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@seeded
@given(
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(0, 7),
    st.text("abc/é", max_size=9),
    st.booleans(),
)
def test_any_serialised_image_is_viewed_in_place(width, height, padding, frame_id, little_endian):
    rows = np.random.default_rng(0).integers(0, 256, (height, 3 * width + padding), np.uint8)
    message = serialised(rows, 12.5, width=width, frame_id=frame_id, little_endian=little_endian)
    header, frame = read_frame(message)
    assert header == (12, 500_000_000, frame_id.encode())
    assert (frame.bgr() == rows[:, : 3 * width].reshape(height, width, 3)).all()
    assert np.shares_memory(frame.rows, np.frombuffer(message, np.uint8))


@seeded
@given(
    st.booleans(),
    st.integers(0, 400),
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 255)), max_size=4),
)
def test_a_damaged_image_message_gives_a_frame_or_a_frame_error(compressed, length, changes):
    message = bytearray(serialised(PICTURE, compressed=compressed))
    for index, value in changes:
        message[index] = value
    try:
        frame = read_frame(bytes(message[:length]), compressed)[1]
    except FrameError as error:
        assert error.kind and "\n" not in str(error)
    else:
        assert frame.bgr().shape == (frame.height, frame.width, 3)


def test_big_endian_mono16():
    grey = PICTURE[..., 0]
    message = serialised(
        (grey.astype(int) * 256 + 128).astype(">u2"), encoding="mono16", is_bigendian=1
    )
    assert abs(read_frame(message)[1].bgr()[..., 0].astype(int) - grey).max() <= 1


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"height": 7}, "truncated data"),
        ({"width": 0}, "empty image"),
        ({"step": 23}, "wrong step"),
        ({"encoding": "mono8", "step": 8}, "wrong step"),
        ({"encoding": "16UC1"}, "unknown encoding"),
        ({"encoding": "nv12", "width": 7}, "size for encoding"),
        ({"width": 16385}, "image too large"),
    ],
)
def test_each_fault_has_its_kind(changes, kind):
    with pytest.raises(FrameError) as raised:
        read_frame(serialised(PICTURE, **changes))
    assert raised.value.kind == kind


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_jpeg_is_refused_by_its_header(side):
    jpeg = bytearray(cv2.imencode(".jpg", PICTURE)[1].tobytes())
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = struct.pack(">HH", side, side)
    with pytest.raises(FrameError, match="past the limit"):
        read_frame(serialised(PICTURE, compressed=True, data=np.frombuffer(jpeg, np.uint8)), True)


@pytest.mark.parametrize("encoding", ["nv12", "nv21"])
@pytest.mark.parametrize(("luma_rows", "chroma_rows"), [(512, 256), (488, 244), (482, 240)])
def test_planes_with_padding_rows_are_refused(encoding, luma_rows, chroma_rows):
    planes = np.zeros((luma_rows + chroma_rows, 640), np.uint8)
    with pytest.raises(FrameError, match="longer than its size says"):
        read_frame(serialised(planes, encoding=encoding, height=480))


def test_planes_in_a_buffer_of_whole_pages_are_read():
    planes = np.random.default_rng(0).integers(0, 256, (720, 640), np.uint8)
    data = np.append(planes, np.zeros(-planes.size % 4096, np.uint8))
    frame = read_frame(serialised(planes, encoding="nv12", height=480, data=data))[1]
    assert (frame.bgr() == cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_NV12)).all()
