"""Depth, raw and as compressed_depth_image_transport packs it."""

import itertools
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.bags import serialised
from support.sensor_messages import compressed_message
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.depth_image import read_depth

MILLIMETRES = np.random.default_rng(0).integers(300, 9000, (12, 20)).astype(np.uint16)
MILLIMETRES[MILLIMETRES % 3 == 0] = MILLIMETRES[5:7] = 0
METRES = np.where(MILLIMETRES, MILLIMETRES / 1000, np.nan)
# The transport's defaults: depth_quantization 100 and depth_max 10.
A, B = 100 * 101, 1 - 100 * 101 / 10
INVERSE = np.nan_to_num(A / METRES + B).astype(np.uint16)


def metres(message, compressed=True):
    depth = read_depth(message, compressed)
    return depth.metres(np.arange(depth.values.size).reshape(depth.values.shape))


def png(values):
    return cv2.imencode(".png", values)[1].tobytes()


def rvl(values):
    """One pixel at a time, after Wilson's paper."""
    numbers, previous = [] if values.flat[0] == 0 else [0], 0
    for is_measured, run in itertools.groupby(values.ravel().tolist(), bool):
        run = list(run)
        numbers.append(len(run))
        for value in run * is_measured:
            step, previous = value - previous, value
            numbers.append(2 * step if step >= 0 else -2 * step - 1)
    digits = ""
    for number in numbers + [0] * (values.flat[-1] == 0).item():
        *more, last = map(int, f"{number:o}"[::-1])
        digits += "".join(f"{8 + digit:x}" for digit in more) + str(last)
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *values.shape[::-1], *words)


def packed(encoding, codec):
    payload = (rvl if codec == "rvl" else png)(INVERSE if encoding == "32FC1" else MILLIMETRES)
    data = struct.pack("<iff", 0, A, B) + payload
    return compressed_message(f"{encoding}; compressedDepth {codec}".strip(), data)


@pytest.mark.parametrize("codec", ["png", "rvl", ""])
@pytest.mark.parametrize(("encoding", "step"), [("16UC1", 1e-6), ("32FC1", 0.009)])
def test_compressed_depth(encoding, step, codec):
    np.testing.assert_allclose(metres(packed(encoding, codec)), METRES, atol=step)


def test_a_plain_png_holds_millimetres():
    message = compressed_message("16UC1; png compressed ", png(MILLIMETRES))
    np.testing.assert_allclose(metres(message), METRES, atol=1e-6)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("encoding", "code", "values"), [("16UC1", "u2", MILLIMETRES), ("32FC1", "f4", METRES)]
)
def test_raw_depth_with_padded_rows(encoding, code, values, order):
    padded = np.pad(values, ((0, 0), (0, 3))).astype(order + code)
    message = serialised(padded, encoding=encoding, width=20, is_bigendian=order == ">")
    np.testing.assert_allclose(metres(message, False), METRES, atol=1e-6)


def test_depth_that_was_squeezed_into_a_jpeg_is_refused():
    jpeg = cv2.imencode(".jpg", np.uint8(MILLIMETRES >> 8))[1].tobytes()
    with pytest.raises(FrameError, match=r"no 16-bit values.*compressedDepth"):
        metres(compressed_message("16UC1; jpeg compressed mono8", jpeg))


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(["png", "rvl"]), st.integers(0, 400), st.integers(0, 255))
def test_a_damaged_message_is_read_or_refused(codec, place, value):
    message = bytearray(packed("16UC1", codec))
    message[place] = value
    try:
        assert metres(bytes(message)).size == METRES.size
    except FrameError as error:
        assert error.kind
