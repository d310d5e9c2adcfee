"""NVIDIA's Python bindings, under either of their names."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

_OLD_NAMES = {"driver": "cuda.cuda", "nvrtc": "cuda.nvrtc"}


def cuda_module(name: str) -> Any:
    """cuda-python up to 12.6.0, which many robots have, hides any cuda-bindings beside it."""
    is_old = not importlib.util.find_spec("cuda.bindings") and importlib.util.find_spec("cuda.cuda")
    return importlib.import_module(_OLD_NAMES[name] if is_old else f"cuda.bindings.{name}")


def graph_instantiator() -> Any:
    """It takes a graph and flags. CUDA 12 gave it the name that another function has in 11."""
    driver = cuda_module("driver")
    return getattr(driver, "cuGraphInstantiateWithFlags", driver.cuGraphInstantiate)
