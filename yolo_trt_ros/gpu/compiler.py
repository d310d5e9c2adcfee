"""Compiles the kernels with NVRTC, once for each model and GPU."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.gpu.bindings import cuda_module
from yolo_trt_ros.system.files import key_of, read_cached, write_cached

# Without fused multiply-add the kernels round as numpy does.
_OPTIONS = ("--std=c++17", "--fmad=false")
HOW_TO_INSTALL = (
    "run scripts/install-jetson, or install the cuda-bindings whose major version is your CUDA's: "
    "`pip install 'cuda-bindings[all]==12.*'` or `==13.*`; for CUDA 11, 'cuda-python==11.8.*'"
)


def load_nvrtc() -> Any:
    try:
        nvrtc = cuda_module("nvrtc")
        nvrtc.nvrtcVersion()
    except Exception as error:  # a missing library raises whatever that release's loader likes
        raise InputError(
            f"cuda-bindings or NVRTC does not load ({one_line(error, 200)}): {HOW_TO_INSTALL}"
        ) from error
    return nvrtc


def nvrtc_version(driver_version: int | None = None) -> tuple[int, int]:
    """Refuses an NVRTC whose kernels that driver (12060 for CUDA 12.6) could not load."""
    _, major, minor = load_nvrtc().nvrtcVersion()
    if driver_version and major > driver_version // 1000:
        wanted = driver_version // 1000
        raise InputError(
            f"NVRTC is {major}.{minor}, but the driver has CUDA {wanted}."
            f"{driver_version % 1000 // 10}; run `pip uninstall nvidia-cuda-nvrtc` and "
            f"`pip install 'cuda-bindings[all]=={wanted}.*'`, or upgrade the driver"
        )
    return major, minor


def compile_cubin(source: str, compute_capability: tuple[int, int]) -> bytes:
    nvrtc = load_nvrtc()
    architecture = "sm_{}{}".format(*compute_capability)
    options = [each.encode() for each in (*_OPTIONS, f"--gpu-architecture={architecture}")]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"stages.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            messages = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
            nvrtc.nvrtcGetProgramLog(program, messages)
            raise InputError(
                f"the kernels do not compile for {architecture} ({one_line(messages.decode())}); "
                f"{HOW_TO_INSTALL}"
            )
        cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cached_cubin(
    source: str, compute_capability: tuple[int, int], driver_version: int, cache_dir: Path
) -> bytes:
    versions = {"driver": driver_version, "nvrtc": nvrtc_version(driver_version)}
    key = key_of(source=source, target=compute_capability, options=_OPTIONS, **versions)
    path = cache_dir / "kernels" / f"{key[:32]}.bin"
    cubin = read_cached(path)
    if not cubin:
        write_cached(path, cubin := compile_cubin(source, compute_capability))
    return cubin
