"""Installs our libraries into this virtual environment without covering the system's.

The robot's OpenCV and TensorRT stay the ones in use, and numpy keeps its major version, because
cv_bridge and JetPack's bindings are compiled against it.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from yolo_trt_ros.gpu.context import TEGRA_RELEASE, has_nvidia_gpu  # noqa: E402
from yolo_trt_ros.system.requirements import EXTRAS, OLDEST_OPENCV, REQUIRED  # noqa: E402

# Ubuntu 20.04's pip does not know the wheels of ONNX Runtime for aarch64, and 22.04's lets the
# system's packages into pycuda's build.
NEW_ENOUGH_PIP = "pip>=22.3"


def declared_requirements(extras: list[str]) -> list[str]:
    if unknown := [extra for extra in extras if extra not in EXTRAS]:
        sys.exit(f"There is no extra {unknown[0]!r}; choose from {', '.join(EXTRAS)}.")
    return REQUIRED + [requirement for extra in extras for requirement in EXTRAS[extra]]


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def has_usable_opencv() -> bool:
    """Ubuntu 20.04's own is too old, where it stands in place of JetPack's."""
    command = [sys.executable, "-c", "import cv2; print(cv2.__version__)"]
    version = subprocess.run(command, capture_output=True, text=True, cwd=sys.prefix).stdout
    return release_of(version) >= OLDEST_OPENCV


def beside_system(
    requirements: list[str], numpy_version: str | None, has_opencv: bool
) -> list[str]:
    """numpy's comes last."""
    kept = [name for name in requirements if not (has_opencv and name.startswith("opencv"))]
    if numpy_version is None:
        return kept
    if release_of(numpy_version) >= (2,) and sys.version_info < (3, 11):
        # On a Jetson these Pythons get ONNX Runtime 1.18, which does not import with numpy 2.
        return [*kept, "numpy<2"]
    if release_of(numpy_version) < (1, 24):
        # Ubuntu 22.04's 1.21.5 is too old for ONNX Runtime, and 1.24 breaks its other packages.
        return [*kept, f"numpy>={numpy_version},<1.24"]
    return [*kept, f"numpy=={numpy_version}"]


def cuda_major(cuda_home: Path) -> int | None:
    if (listing := cuda_home / "version.json").exists():
        return int(json.loads(listing.read_text())["cuda"]["version"].split(".")[0])
    if (header := cuda_home / "include/cuda.h").exists():
        found = re.search(r"#define CUDA_VERSION (\d+)", header.read_text())
        return int(found[1]) // 1000 if found else None
    return None


def gpu_requirements(major: int, is_jetson: bool, has_tensorrt: bool) -> list[str]:
    bindings = f"cuda-bindings{'' if is_jetson else '[all]'}=={major}.*"
    # CUDA 11's, as on JetPack 5, have their old name.
    requirements = ["cuda-python==11.8.*" if major == 11 else bindings, "pycuda"]
    # A Jetson's TensorRT comes with JetPack; pip's does not run there.
    return requirements if is_jetson or has_tensorrt else [*requirements, f"tensorrt-cu{major}"]


def missing_from_toolkit(cuda_home: Path, is_jetson: bool, has_pycuda: bool) -> list[str]:
    """The apt packages, less their version's suffix, that a slim CUDA installation lacks."""
    needs = {}
    if not has_pycuda:  # it is compiled here
        needs.update({"bin/nvcc": "cuda-nvcc", "include/curand.h": "libcurand-dev"})
    if is_jetson:  # elsewhere pip brings it
        needs["lib64/libnvrtc.so*"] = "cuda-nvrtc"
    return [package for pattern, package in needs.items() if not any(cuda_home.glob(pattern))]


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def prepare_for_gpu(is_jetson: bool, is_prebuilt: bool) -> list[str]:
    """Its requirements; and the environment is set for pycuda's build."""
    cuda_home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    cpu_only = "CUDA_VISIBLE_DEVICES= sets up for the CPU."
    if (major := cuda_major(cuda_home)) is None:
        sys.exit(
            f"pycuda is built against the CUDA toolkit, which is not in {cuda_home}: install it "
            f"(on a Jetson, `sudo apt install nvidia-jetpack`) or set CUDA_HOME. {cpu_only}"
        )
    missing = missing_from_toolkit(cuda_home, is_jetson, is_prebuilt or is_installed("pycuda"))
    if missing := [name for name in missing if name != "cuda-nvcc" or not shutil.which("nvcc")]:
        sys.exit(
            f"The CUDA toolkit in {cuda_home} is incomplete: `sudo apt install "
            f"{' '.join(f'{name}-{major}-X' for name in missing)}`, with its minor version for X. "
            f"{cpu_only}"
        )
    os.environ["CUDA_ROOT"] = str(cuda_home)
    os.environ["PATH"] = f"{cuda_home / 'bin'}:{os.environ['PATH']}"
    return gpu_requirements(
        major, is_jetson, any(map(is_installed, ("tensorrt", "tensorrt_rtx_libs")))
    )


def hide_users_numpy() -> bool:
    """Whether ~/.local has one. It is often numpy 2, which cv_bridge and JetPack do not take."""
    user_site = site.getusersitepackages()
    has_numpy = user_site in sys.path and Path(user_site, "numpy").is_dir()
    if has_numpy:
        sys.path.remove(user_site)
        os.environ["PYTHONNOUSERSITE"] = "1"
    return has_numpy


def pip(*arguments: str) -> None:
    # Not in the clone, whose setup.cfg the pip of Python 3.8 would obey.
    if code := subprocess.call([sys.executable, "-m", "pip", *arguments], cwd=sys.prefix):
        sys.exit(code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*")
    parser.add_argument("--gpu-only", action="store_true")
    parser.add_argument("--jetson", action="store_true", help="although none is seen here")
    wheels = parser.add_mutually_exclusive_group()
    wheels.add_argument("--wheels", type=Path)
    wheels.add_argument("--save-wheels")
    arguments = parser.parse_args()
    if sys.prefix == sys.base_prefix:
        sys.exit("Run this with the Python of a virtual environment.")
    requirements = [] if arguments.gpu_only else declared_requirements(arguments.extras)
    if arguments.jetson or has_nvidia_gpu():
        is_jetson = arguments.jetson or TEGRA_RELEASE.exists()
        requirements += prepare_for_gpu(is_jetson, is_prebuilt=bool(arguments.wheels))
    if not requirements:
        return
    install = ["install"]
    if arguments.wheels:
        install += ["--no-index", "--find-links", arguments.wheels.as_uri()]
    pip(*install, "--quiet", NEW_ENOUGH_PIP)
    must_cover_numpy = hide_users_numpy()
    numpy_version = importlib.metadata.version("numpy") if is_installed("numpy") else None
    requirements = beside_system(requirements, numpy_version, has_usable_opencv())
    if arguments.save_wheels:
        pip("wheel", "--wheel-dir", arguments.save_wheels, NEW_ENOUGH_PIP, *requirements)
        return
    pip(*install, *requirements)
    if (
        must_cover_numpy
        and numpy_version
        and not any(Path(sysconfig.get_path("purelib")).glob("numpy"))
    ):
        # The user's comes before the system's on the path, and only this folder before that.
        pip(*install, "--ignore-installed", "--no-deps", requirements[-1])


if __name__ == "__main__":
    main()
