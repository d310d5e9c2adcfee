"""JPEG messages are decoded on the GPU, with the real nvJPEG."""

import io
import itertools

import cv2
import numpy as np
import pytest
from PIL import Image

from support.graphs import with_dynamic_batch
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.gpu import nvjpeg
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.io.codecs import compressed
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.gpu
SCENE = moving_scene(0.7, 1281, 719)


@pytest.fixture(autouse=True)
def library():
    if not nvjpeg.nvjpeg(False):
        pytest.skip("nvJPEG is not installed")


def jpeg_of(picture=SCENE.picture, mode="RGB", **options):
    Image.fromarray(picture[..., ::-1]).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def as_received(data):
    return compressed.decode_message("jpeg", data, keep_jpeg=True)


@in_context
def on_the_device(detector):
    stored = detector._loaded.runner._free[-1].places[0].pixels.stored
    the_gpu().driver.memcpy_dtoh(picture := np.empty_like(SCENE.picture), stored.address)
    return picture


@pytest.mark.parametrize(
    "options",
    [
        {"subsampling": 0},
        {"subsampling": 1},
        {"optimize": True},
        {"restart_marker_rows": 1},
        {"mode": "L"},
    ],
)
def test_the_cpu_decodes_nothing_and_the_pixels_are_opencvs(buffers, monkeypatch, options):
    data, detector = jpeg_of(**options), Detector(SAMPLE_MODEL, buffers=buffers)
    monkeypatch.setattr(compressed, "_pixels", lambda *_, **__: pytest.fail("decoded on the CPU"))
    assert len(detector.detect([as_received(data)])[0])
    errors = cv2.absdiff(on_the_device(detector), cv2.imdecode(np.frombuffer(data, np.uint8), 1))
    assert errors.mean() < 1 and np.percentile(errors, 99) <= 3


def test_the_hardware_decoder_gives_opencvs_pixels(monkeypatch):
    if not nvjpeg.nvjpeg(True):
        pytest.skip("this GPU has no JPEG decoder")
    data, detector = jpeg_of(), Detector(SAMPLE_MODEL, jpeg_decoder="hardware")
    assert len(detector.detect([as_received(jpeg_of(progressive=True))])[0]) == 3
    monkeypatch.setattr(compressed, "_pixels", lambda *_, **__: pytest.fail("decoded on the CPU"))
    assert len(detector.detect([as_received(data)])[0]) == 3
    errors = cv2.absdiff(on_the_device(detector), cv2.imdecode(np.frombuffer(data, np.uint8), 1))
    assert errors.mean() < 1


def test_jpegs_mix_with_other_frames_and_with_tiles(buffers, tmp_path):
    model = with_dynamic_batch(SAMPLE_MODEL, tmp_path / "m.onnx")
    scenes = [moving_scene(k, *((640, 480), (1280, 720))[k % 2]) for k in range(12)]
    frames = [
        Frame(scene.picture)
        if k % 3 == 2
        else as_received(jpeg_of(scene.picture, progressive=k % 3))
        for k, scene in enumerate(scenes)
    ]
    for options in ({}, {"tiles": "2x2"}):
        detector = Detector(model, batch=3, score_threshold=0.5, buffers=buffers, **options)
        for scene, result in zip(scenes, detector.detect(frames)):
            assert_finds_scene(scene, result.class_ids, result.boxes, result.masks)


def test_without_the_library_the_cpu_decodes(monkeypatch):
    monkeypatch.setattr(nvjpeg, "nvjpeg", lambda _: None)
    (result,) = Detector(SAMPLE_MODEL).detect([as_received(jpeg_of())])
    assert_finds_scene(SCENE, result.class_ids, result.boxes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimize": True},
        {"subsampling": 0},
        {"restart_marker_rows": 1},
    ],
)
def test_one_that_lost_data_is_a_bad_frame(options):
    data, loaded = jpeg_of(quality=90, **options), Detector(SAMPLE_MODEL)._loaded
    start, rest = data[: len(data) // 3], data[len(data) // 3 :]
    for damaged in (rest[1500:], rest[4000:], bytes(4000) + rest[4000:], b"\xff\xd9"):
        before, error, after = loaded.detect(map(as_received, (data, start + damaged, data)))
        assert "damaged JPEG" in str(error) and len(before) == len(after) == 3


def test_a_flat_picture_is_no_damage():
    flat = np.full_like(SCENE.picture, 114)
    assert not len(Detector(SAMPLE_MODEL).detect([as_received(jpeg_of(flat))])[0])


@pytest.mark.parametrize("sound_calls", [0, 2])
def test_the_cpu_takes_over_where_the_half_on_the_device_fails(monkeypatch, caplog, sound_calls):
    call, count = nvjpeg.JpegDecoder._call, itertools.count()

    def failing(decoder, name, *arguments):
        if name == "DecodeJpegDevice" and next(count) >= sound_calls:
            arguments = (*arguments[:3], None, arguments[4])  # the real library refuses that
        call(decoder, name, *arguments)

    monkeypatch.setattr(nvjpeg.JpegDecoder, "_call", failing)
    caplog.set_level("INFO")
    detector = Detector(SAMPLE_MODEL)
    for scene in (moving_scene(k) for k in range(4)):
        (result,) = detector.detect([as_received(jpeg_of(scene.picture))])
        assert_finds_scene(scene, result.class_ids, result.boxes)
    assert "decoded on the CPU, since nvjpegDecodeJpegDevice failed" in caplog.text
