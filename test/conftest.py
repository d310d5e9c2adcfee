import os
from pathlib import Path

import cv2
import pytest

from yolo_trt_ros.gpu.context import has_nvidia_gpu
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.system.process import usable_cores


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU with TensorRT and pycuda")
    config.addinivalue_line(
        "markers", "slow: left to `scripts/test --all`, as is all that uses `data`"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def a_share_of_the_cores():
    """Side by side on the same cores, the libraries' threads would spin on each other."""
    share = max(usable_cores() // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)), 1)
    cv2.setNumThreads(share)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("onnxruntime", "litert"):
            patch.setattr(f"yolo_trt_ros.backends.{name}.usable_cores", lambda: share)
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_nvidia_gpu():
        pytest.skip("there is no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One engine cache for the run, shared between xdist's workers, and not the user's."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(base / "cache"))
        patch.setenv("ROS_LOG_DIR", str(base / "ros-log"))
        yield


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("YOLO_TRT_TEST_DATA"):
        pytest.skip("YOLO_TRT_TEST_DATA does not name the folder of real models and photos")
    return Path(os.environ["YOLO_TRT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def photos(data):
    return sorted((data / "coco/photos").glob("*.jpg"))


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for index in range(8):
        cv2.imwrite(str(folder / f"{index}.png"), moving_scene(1.3 * index).picture)
    return folder


@pytest.fixture(params=["onnxruntime", pytest.param("tensorrt", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture
def cli(capsys):
    """Runs yolo_trt in this process; returns the exit code, stdout and stderr."""
    from yolo_trt_ros.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
