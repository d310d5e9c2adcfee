"""A flipped bit among sound frames, and cameras that always leave bytes over."""

import cv2
import numpy as np
import pytest
import simplejpeg

from support.sensor_messages import compressed_message
from yolo_trt_ros import Detector
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.image_stream import ImageStream
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene


def jpeg_of(picture):
    return cv2.imencode(".jpg", picture)[1].tobytes()


@pytest.fixture(scope="module")
def street(data):
    """A sound frame, and those that libjpeg calls corrupt and that have a tenth of it wrong."""
    sound, random, damaged = (
        jpeg_of(cv2.VideoCapture(str(data / "street.avi")).read()[1]),
        np.random.default_rng(0),
        [],
    )
    pixels = simplejpeg.decode_jpeg(sound)
    while len(damaged) < 60:
        flipped = bytearray(sound)
        flipped[random.integers(700, len(sound) - 2)] ^= 1 << int(random.integers(8))
        try:
            simplejpeg.decode_jpeg(flipped)
        except ValueError as error:
            found = (
                simplejpeg.decode_jpeg(flipped, strict=False) if "Corrupt" in str(error) else pixels
            )
            damaged += [bytes(flipped)] * bool(
                (cv2.absdiff(found, pixels).max(2) > 16).mean() > 0.1
            )
    return sound, damaged


def refusals(files, backend):
    stream, loaded = ImageStream(), Detector(SAMPLE_MODEL, backend)._loaded
    for file in files:
        try:
            (read,) = stream.add(compressed_message("jpeg", file), True)
            frame = read()[1]
            yield isinstance(next(loaded.detect([frame])), FrameError)
        except FrameError:
            yield True


@pytest.mark.slow
def test_a_flipped_bit_is_refused_among_sound_frames(street, backend):
    sound, damaged = street
    refused = list(refusals([file for each in damaged for file in (sound, each)], backend))
    assert not any(refused[::2]) and all(refused[1::2])


def test_so_it_is_in_a_folder(cli, street, tmp_path):
    for index, file in enumerate([street[0], street[0], *street[1][:2], street[0]]):
        (tmp_path / f"{index}.jpg").write_bytes(file)
    code, output, errors = cli("detect", SAMPLE_MODEL, tmp_path)
    assert code == 2 and "damaged JPEG" in errors
    assert [line[0] for line in output.splitlines()] == list("014")


@pytest.mark.parametrize(("counts", "refused"), [([12, 30, 0, 25, 40], 0), ([400, 420, 0, 390], 1)])
def test_a_camera_that_leaves_bytes_over_in_most_frames_goes_on(backend, counts, refused):
    sound = jpeg_of(moving_scene(0).picture)
    files = [sound[:-2] + b"\x55" * count + sound[-2:] for count in counts * 4]
    assert sum(refusals(files, backend)) == refused
