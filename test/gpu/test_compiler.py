"""The kernel compiler, on real NVRTC libraries and bindings. It needs no GPU."""

import os
import subprocess
import sys

import pytest

from support.driver_calls import assert_the_driver_has_what_we_call
from support.packages import side_installed
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.gpu.compiler import cached_cubin, nvrtc_version

KERNEL = 'extern "C" __global__ void fill(int* x) { *x = 7; }'
WITH_OLD_BINDINGS = """
import sys, pathlib
from support.driver_calls import assert_the_driver_has_what_we_call
from yolo_trt_ros.gpu.bindings import cuda_module
from yolo_trt_ros.gpu.compiler import cached_cubin, nvrtc_version

assert b"fill" in cached_cubin(sys.argv[1], (8, 7), int(sys.argv[3]), pathlib.Path(sys.argv[2]))
assert_the_driver_has_what_we_call()
print(cuda_module("driver").__name__, nvrtc_version())
"""


@pytest.fixture
def major():
    try:
        return nvrtc_version()[0]
    except InputError as error:
        pytest.skip(str(error))


def test_the_installed_bindings_have_each_call(major):
    assert_the_driver_has_what_we_call()


def test_an_nvrtc_that_is_newer_than_the_driver_is_named_with_both_versions(major, tmp_path):
    with pytest.raises(
        ValueError, match=rf"NVRTC is {major}\.\d+, but the driver has CUDA {major - 1}\.6"
    ):
        cached_cubin(KERNEL, (8, 7), 1000 * (major - 1) + 60, tmp_path)


@pytest.mark.parametrize("release", ["12.2.0", "12.6.0"])
@pytest.mark.slow
def test_an_old_cuda_python_serves_and_its_nvrtc_has_cache_entries_of_its_own(
    major, tmp_path, release
):
    bindings = side_installed(f"cuda-python=={release}", "cython")
    libraries = side_installed("nvidia-cuda-nvrtc-cu12==12.2.140") / "nvidia/cuda_nvrtc/lib"
    environment = {**os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    for name, first in (("PYTHONPATH", bindings), ("LD_LIBRARY_PATH", libraries)):
        environment[name] = os.pathsep.join([str(first), environment.get(name, "")])
    cached_cubin(KERNEL, (8, 7), driver := 1000 * major, tmp_path)
    command = [sys.executable, "-c", WITH_OLD_BINDINGS, KERNEL, tmp_path, str(driver)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout == "cuda.cuda (12, 2)\n", done.stderr
    assert len(list(tmp_path.glob("kernels/*"))) == 2
