"""The public Python surface, on the sample model."""

import gc
import pickle
import shutil

import numpy as np
import onnx
import pytest

import yolo_trt_ros
from support.graphs import engine_as_is, with_dynamic_batch, with_fixed_batch, with_io
from support.scenes import assert_finds_scene, in_every_encoding
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import Shape, moving_scene, render

SCENE = moving_scene(1)


def test_the_public_names():
    assert yolo_trt_ros.__all__ == ["Detector", "Frame", "Result", "Tracker", "__version__"]
    assert SAMPLE_MODEL.stat().st_size < 1_000_000


def test_results_stay_valid_after_later_calls_and_after_closing(backend):
    scenes = [
        moving_scene(k, *size) for k, size in enumerate([(640, 480), (1280, 720), (333, 250)] * 4)
    ]
    with Detector(SAMPLE_MODEL, backend) as detector:
        results = [detector.detect([scene.picture])[0] for scene in scenes]
        corner = detector.detect([SCENE.picture])[0].instance_mask[100:]
        before = corner.copy()
        detector.detect([scenes[0].picture] * 9)
    gc.collect()
    for scene, result in zip_equal(scenes, results):
        assert_finds_scene(scene, result.class_ids, result.boxes, result.masks)
        assert_finds_scene(
            scene, result.class_ids, result.boxes, [result.instance_mask == k for k in (1, 2, 3)]
        )
    np.testing.assert_array_equal(corner, before)
    with pytest.raises(ValueError, match="closed"):
        detector.detect([SCENE.picture])


def test_a_result_can_be_pickled_with_its_masks(backend):
    with Detector(SAMPLE_MODEL, backend) as detector:
        (result,) = detector.detect([SCENE.picture])
        copy = pickle.loads(pickle.dumps(result))
    assert_finds_scene(SCENE, copy.class_ids, copy.boxes, copy.masks)
    np.testing.assert_array_equal(copy.instance_mask, result.instance_mask)


def test_an_empty_frame_gives_empty_arrays_and_a_zero_mask(backend):
    detector = Detector(SAMPLE_MODEL, backend)
    (result,) = detector.detect([render([]).picture])
    assert (result.boxes.shape, result.masks.shape, result.labels) == ((0, 4), (0, 480, 640), [])
    assert result.instance_mask.dtype == np.uint16 and not result.instance_mask.any()
    assert detector.detect([]) == []
    assert detector.detect([SCENE.picture], masks=False)[0].instance_mask is None


def test_a_mask_reaches_the_edge_that_its_object_touches(backend):
    scene = render([Shape(1, (1190, 330), 90, (40, 200, 240))], 1242, 375)
    (result,) = Detector(SAMPLE_MODEL, backend).detect([scene.picture])
    assert_finds_scene(scene, result.class_ids, result.boxes, result.masks)
    assert (result.boxes[0] <= (1242, 375, 1242, 375)).all()


def test_each_encoding_gives_the_detections_of_opencvs_conversion(backend):
    detector = Detector(SAMPLE_MODEL, backend)
    for encoding, (pixels, converted) in in_every_encoding(SCENE.picture).items():
        found, expected = detector.detect([Frame(pixels, encoding), converted])
        np.testing.assert_array_equal(found.boxes, expected.boxes, encoding)
        np.testing.assert_array_equal(found.instance_mask, expected.instance_mask, encoding)


@pytest.mark.parametrize("input_dtype", [np.float16, np.uint8, np.int32, np.int64])
def test_buffers_take_their_types_from_the_model(tmp_path, backend, input_dtype):
    graph = with_io(
        SAMPLE_MODEL,
        tmp_path / "io.onnx",
        input_dtype,
        (np.float16, np.float32),
        input_dtype == np.uint8,
        True,
    )
    (result,) = Detector(engine_as_is(graph) if backend == "tensorrt" else graph, backend).detect(
        [SCENE.picture]
    )
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


@pytest.mark.parametrize("batch", ["dynamic", 3])
def test_batches_of_any_length_and_mixed_sizes(tmp_path, backend, batch):
    graph = with_dynamic_batch(SAMPLE_MODEL, tmp_path / "batch.onnx")
    if batch != "dynamic":
        with_fixed_batch(SAMPLE_MODEL, graph, batch)
    detector = Detector(graph, backend, batch=4)
    for count in (9, 1, 2, 4):
        scenes = [moving_scene(k + count, 640 - 40 * k, 480) for k in range(count)]
        for scene, result in zip_equal(scenes, detector.detect(scene.picture for scene in scenes)):
            assert_finds_scene(scene, result.class_ids, result.boxes, result.masks)


def test_weights_in_a_side_file(tmp_path, backend):
    onnx.save(
        onnx.load(SAMPLE_MODEL),
        tmp_path / "m.onnx",
        save_as_external_data=True,
        location="m.onnx.data",
    )
    assert len(Detector(tmp_path / "m.onnx", backend).detect([SCENE.picture])[0]) == 3
    (tmp_path / "m.onnx.data").unlink()
    with pytest.raises(ValueError, match="another file"):
        Detector(tmp_path / "m.onnx", backend)


def test_a_bad_frame_does_not_spoil_the_next_call(backend):
    detector = Detector(SAMPLE_MODEL, backend)
    with pytest.raises(ValueError, match="uint8 array"):
        detector.detect([SCENE.picture, SCENE.picture.astype(float)])
    with pytest.raises(ValueError, match="list of frames"):
        detector.detect(SCENE.picture)
    assert len(detector.detect([SCENE.picture[:, ::-1]])[0]) == 3


def test_reaching_max_detections_is_reported(caplog):
    (result,) = Detector(SAMPLE_MODEL, "onnxruntime", max_detections=2).detect([SCENE.picture])
    assert len(result) == 2 and result.truncated and "max_detections" in caplog.text


def test_without_a_gpu_auto_takes_the_cpu_and_says_why(monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with caplog.at_level("INFO"):
        assert Detector(SAMPLE_MODEL).backend == "onnxruntime"
    assert "there is no NVIDIA GPU" in caplog.text
    with pytest.raises(ValueError, match=r"needs an NVIDIA GPU.*\.onnx"):
        Detector(shutil.copy(SAMPLE_MODEL, tmp_path / "m.engine"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "tensort"}, "did you mean 'tensorrt'"),
        ({"precision": "half"}, "fp32, fp16, int8"),
        ({"score_threshold": 25}, "0 to 1"),
        ({"iou_threshold": float("nan")}, "0 to 1"),
        ({"classes": ["bal"]}, "did you mean 'ball'"),
        ({"max_detections": 0}, "1 to 3000"),
        ({"input_size": "300x300"}, "fixed at 256x192"),
    ],
)
def test_a_bad_setting_names_the_fix(options, message):
    with pytest.raises(ValueError, match=message):
        Detector(SAMPLE_MODEL, **{"backend": "onnxruntime", **options})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"buffers": "mapped"}, "apply to TensorRT"),
        ({"optimization_level": 0}, "apply to TensorRT"),
        ({"buffers": "pinned"}, "auto, mapped, copied"),
        ({"optimization_level": 6}, "range -1 to 5"),
    ],
)
def test_tensorrts_settings_are_checked_and_not_ignored_on_the_cpu(setting, message):
    with pytest.raises(ValueError, match=message):
        Detector(SAMPLE_MODEL, "onnxruntime", **setting)
