"""Seeded property tests: whatever the bytes, a parser gives the right value or our own error."""

import json
import struct
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.bags import serialised
from yolo_trt_ros.backends.tensorrt.engine_file import split_header
from yolo_trt_ros.convert.darknet.cfg import parse_cfg
from yolo_trt_ros.convert.darknet.graph import DarknetGraph
from yolo_trt_ros.convert.precision.calibration_cache import CalibrationCache, parse_cache
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.io.image_message import read_frame
from yolo_trt_ros.models.description import Description

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
PICTURE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
CFG = """[net]\nwidth=64\nheight=64\n[convolutional]\nfilters=8\nsize=3\npad=1\ngroups=1\nactivation=leaky
[maxpool]\nsize=2\nstride=2\n[upsample]\nstride=2\n[shortcut]\nfrom=-3\n[route]\nlayers=-1,0\ngroups=2\ngroup_id=1
[convolutional]\nfilters=6\nactivation=linear\n[yolo]\nmask=1\nanchors=1,2,3,4\nclasses=1\nscale_x_y=1.1"""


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


@seeded
@given(
    st.integers(0, CFG.count("\n")),
    st.sampled_from(["", "0", "-1", "-99", "1e9", "nan", "2.5", "1,2", "x", "[yolo]", "99"]),
    st.booleans(),
)
def test_a_damaged_cfg_gives_a_graph_or_names_the_file(index, text, only_value):
    lines = CFG.splitlines()
    lines[index] = lines[index].partition("=")[0] + "=" + text if only_value else text
    try:
        graph = DarknetGraph(parse_cfg("\n".join(lines), "m.cfg"), Description())
    except InputError as error:
        assert str(error).startswith("m.cfg")
    else:
        assert all(shape.value_count > 0 for shape in graph.convolutions)


@seeded
@given(
    st.dictionaries(
        st.text("ab:/ *[]é", min_size=1).map(str.strip).filter(bool),
        st.floats(0, 2.0**100, width=32),
    ),
    st.text("TR-1:0f \n"),
)
def test_caches_round_trip_and_garbage_is_refused(scales, garbage):
    content = CalibrationCache.of_scales(scales).to_bytes()
    assert parse_cache(content.decode(), "c").scales == scales
    with suppress(InputError):
        assert set(scales) <= set(parse_cache(content.decode() + garbage, "c").scales)


@seeded
@given(st.dictionaries(st.text(), st.integers() | st.text()), st.binary(), st.integers(0, 40))
def test_an_engine_header_is_split_off_only_when_it_is_one(header, plan, length):
    text = json.dumps(header).encode()
    assert split_header(len(text).to_bytes(4, "little") + text + plan) == (header, plan)
    for bare in (b"ftrt" + plan, length.to_bytes(4, "little") + b"\xff" + plan):
        assert split_header(bare) == ({}, bare)
