"""Installs our libraries into this virtual environment without covering the system's.

The robot's OpenCV and TensorRT stay the ones in use, and numpy keeps its major version, because
cv_bridge and JetPack's bindings are compiled against it.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from yolo_trt_ros.gpu.presence import TEGRA_RELEASE, has_nvidia_gpu  # noqa: E402
from yolo_trt_ros.system.requirements import EXTRAS, REQUIRED  # noqa: E402


def declared_requirements(extras: list[str]) -> list[str]:
    if unknown := [extra for extra in extras if extra not in EXTRAS]:
        sys.exit(f"There is no extra {unknown[0]!r}; choose from {', '.join(EXTRAS)}.")
    return REQUIRED + [requirement for extra in extras for requirement in EXTRAS[extra]]


def beside_system(
    requirements: list[str], numpy_version: str | None, has_opencv: bool
) -> list[str]:
    kept = [name for name in requirements if not (has_opencv and name.startswith("opencv"))]
    if numpy_version is None:
        return kept
    if tuple(map(int, numpy_version.split(".")[:2])) < (1, 24):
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
    requirements = [f"cuda-bindings{'' if is_jetson else '[all]'}=={major}.*", "pycuda"]
    # A Jetson's TensorRT comes with JetPack; pip's does not run there.
    return requirements if is_jetson or has_tensorrt else [*requirements, f"tensorrt-cu{major}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*")
    parser.add_argument("--gpu-only", action="store_true")
    arguments = parser.parse_args()
    if sys.prefix == sys.base_prefix:
        sys.exit("Run this with the Python of a virtual environment.")
    requirements = [] if arguments.gpu_only else declared_requirements(arguments.extras)
    environment = dict(os.environ)
    if has_nvidia_gpu():
        cuda_home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
        major = cuda_major(cuda_home)
        if major is None or not (shutil.which("nvcc") or (cuda_home / "bin/nvcc").exists()):
            sys.exit(
                f"pycuda is built against the CUDA toolkit, which is not in {cuda_home}: install "
                "it (on a Jetson, `sudo apt install nvidia-jetpack`) or set CUDA_HOME. "
                "CUDA_VISIBLE_DEVICES= sets up for the CPU."
            )
        has_tensorrt = any(
            importlib.util.find_spec(name) for name in ("tensorrt", "tensorrt_rtx_libs")
        )
        requirements += gpu_requirements(major, TEGRA_RELEASE.exists(), has_tensorrt)
        environment |= {
            "CUDA_ROOT": str(cuda_home),
            "PATH": f"{cuda_home / 'bin'}:{os.environ['PATH']}",
        }
    if requirements:
        numpy_version = (
            importlib.import_module("numpy").__version__
            if importlib.util.find_spec("numpy")
            else None
        )
        requirements = beside_system(
            requirements, numpy_version, bool(importlib.util.find_spec("cv2"))
        )
        sys.exit(
            subprocess.call(
                [sys.executable, "-m", "pip", "install", *requirements], env=environment
            )
        )


if __name__ == "__main__":
    main()
