"""Confines this process to a few of the GPU's multiprocessors, with a CUDA green context."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolo_trt_ros.gpu.bindings import cuda_module
from yolo_trt_ros.gpu.context import in_context, the_gpu


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0]:
        raise RuntimeError(f"CUDA refuses the green context: {answer[0].name}")
    return answer[1]


@in_context
def _green_context(multiprocessors: int) -> Any:
    cuda = cuda_module("driver")
    device = _checked(cuda.cuDeviceGet(0))
    kind = cuda.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = _checked(cuda.cuDeviceGetDevResource(device, kind))
    part = _checked(cuda.cuDevSmResourceSplitByCount(1, whole, 0, multiprocessors))[0]
    assert part.sm.smCount == multiprocessors
    description = _checked(cuda.cuDevResourceGenerateDesc([part], 1))
    flags = cuda.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    green = _checked(cuda.cuGreenCtxCreate(description, device, flags))
    return _checked(cuda.cuCtxFromGreenCtx(green))


class _Confined:
    """pycuda keeps its own stack of contexts; the driver's current one is swapped behind it."""

    def __init__(self, multiprocessors: int) -> None:
        self._primary, self._green = the_gpu().context, _green_context(multiprocessors)
        self._make_current = cuda_module("driver").cuCtxSetCurrent

    def push(self) -> None:
        self._primary.push()
        self._make_current(self._green)

    def pop(self) -> None:
        self._primary.pop()
        if the_gpu().driver.Context.get_current():
            self._make_current(self._green)


def _let_children_build_on_a_part(folder: Path) -> None:
    """See small_gpu.c."""
    source, library = Path(__file__).with_suffix(".c"), folder.resolve() / "small_gpu.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    os.environ["LD_PRELOAD"] = str(library)


def confine_to(multiprocessors: int) -> None:
    """0 leaves the whole GPU."""
    if multiprocessors:
        object.__setattr__(the_gpu(), "context", _Confined(multiprocessors))
        object.__setattr__(the_gpu(), "multiprocessors", multiprocessors)


def in_new_processes(
    job: Callable[..., Any], cases: Iterable[tuple[Any, ...]], at_once: int
) -> Any:
    """By case. Each gets a new process, since a process stays on the part of the GPU it took."""
    cases = list(cases)
    with multiprocessing.get_context("spawn").Pool(at_once, maxtasksperchild=1) as pool:
        return dict(zip(cases, pool.starmap(job, cases, chunksize=1)))


def command_line(program: str, description: str | None) -> argparse.ArgumentParser:
    """With the flags of every benchmark that builds its engines side by side."""
    parser = argparse.ArgumentParser(program, description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folder", type=Path, help="keep the scales and engines here between runs")
    parser.add_argument("--optimization-level", type=int, help="default: TensorRT's")
    parser.add_argument("--jobs", type=int, default=4, help="builds at a time")
    return parser


@contextmanager
def building_in(folder: Path | None) -> Iterator[Path]:
    """That folder, or a temporary one. Child processes can then build on a part of the GPU."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        _let_children_build_on_a_part(Path(scratch))
        yield folder
