"""NVRTC needs no GPU, so the kernels of every layout are compiled for the Jetsons' GPUs here."""

import numpy as np
import pytest

from support.graphs import planted_model, with_io
from support.planted import CASES, yolov8
from yolo_trt_ros import Detector
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.gpu.compiler import compile_cubin, load_nvrtc
from yolo_trt_ros.runners.cuda.program import program_source
from yolo_trt_ros.sample import SAMPLE_MODEL

ORIN, THOR = (8, 7), (11, 0)


def assert_compiles(path, target, **options):
    try:
        major = load_nvrtc().nvrtcVersion()[1]
    except InputError as error:
        pytest.skip(str(error))
    if target == THOR and major < 13:
        pytest.skip("sm_110 needs CUDA 13")
    model = Detector(path, "onnxruntime", **options)._loaded.model
    cubin = compile_cubin(program_source(model, 300), target)
    assert cubin.startswith(b"\x7fELF") and b"paint_labels" in cubin


@pytest.mark.parametrize("name", CASES)
def test_each_layout(tmp_path, name):
    case = CASES[name]()
    path = planted_model(tmp_path / "m.onnx", case.outputs, metadata=case.metadata)
    assert_compiles(path, ORIN, description=case.description)


@pytest.mark.parametrize("target", [ORIN, THOR])
@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_masks_and_other_types(tmp_path, target, dtype):
    assert_compiles(
        with_io(SAMPLE_MODEL, tmp_path / "m.onnx", dtype, (np.float16, np.float32)), target
    )


@pytest.mark.parametrize("target", [ORIN, THOR])
@pytest.mark.parametrize("metadata", [{"task": "obb"}, {"task": "pose", "kpt_shape": [1, 3]}])
def test_other_tasks(tmp_path, target, metadata):
    assert_compiles(
        planted_model(tmp_path / "m.onnx", {"output0": yolov8(extras=3)}, metadata=metadata), target
    )
