"""Launches the kernels, and owns the working memory that all slots share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from yolo_trt_ros.gpu.compiler import cached_cubin
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.gpu.memory import Memory
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.runners.cuda.job import STRUCT_BYTES
from yolo_trt_ros.runners.cuda.program import program_source, total_rows

WARP = 32


class Stages:
    def __init__(
        self, model: Model, max_detections: int, stream: Any, memory: Memory, cache_dir: Path
    ) -> None:
        gpu = the_gpu()
        source = program_source(model, max_detections)
        cubin = cached_cubin(
            source, gpu.compute_capability, gpu.driver.get_driver_version(), cache_dir
        )
        self._module = gpu.driver.module_from_buffer(cubin)
        self._stream = stream
        rows = total_rows(model)
        self.before_engine = ["letterbox"]
        if model.preprocessing.pad == "mean":
            self.before_engine.insert(0, "sum_colours")
        self.after_engine = ["decode", "nms"]
        if model.layout.prototypes:
            self.after_engine += ["mask_logits", "paint_labels"]
        threads_needed = {"letterbox": model.geometry.width * model.geometry.height, "decode": rows}
        self._launches = {
            name: self._plan(name, threads_needed.get(name))
            for name in self.before_engine + self.after_engine
        }
        sizes = {
            "counters": STRUCT_BYTES["Counters"],
            "keys": 8 << rows.bit_length(),
            "candidates": STRUCT_BYTES["Candidate"] * rows,
            "kept": STRUCT_BYTES["Candidate"] * max_detections,
            "windows": STRUCT_BYTES["Window"] * max_detections,
            "coefficients": 4 * model.layout.extra_columns * max_detections,
        }
        self.scratch = [
            {name: memory.device(size).address for name, size in sizes.items()}
            for _ in range(model.geometry.batch)
        ]
        self.reset()

    def reset(self) -> None:
        """The nms kernel leaves the counters at zero; this is for before it has run."""
        for addresses in self.scratch:
            size = STRUCT_BYTES["Counters"]
            the_gpu().driver.memset_d8_async(addresses["counters"], 0, size, self._stream)

    def _plan(self, name: str, threads_needed: int | None) -> tuple[Any, int, int]:
        """The function, its blocks and its block size, from what this device offers."""
        gpu = the_gpu()
        function = self._module.get_function(name).prepare("P")
        largest = function.get_attribute(gpu.driver.function_attribute.MAX_THREADS_PER_BLOCK)
        if name == "nms":
            return function, 1, largest // WARP * WARP
        # Kernels whose work varies with the frame loop over a grid that just fills the device.
        threads = threads_needed or gpu.multiprocessors * gpu.threads_per_multiprocessor
        per_multiprocessor = max(threads // gpu.multiprocessors, WARP)
        block = min(largest, gpu.threads_per_multiprocessor // 8, per_multiprocessor) // WARP * WARP
        return function, -(-threads // block), block

    def launch(self, names: list[str], jobs: int, images: int) -> None:
        for name in names:
            function, blocks, block = self._launches[name]
            function.prepared_async_call((blocks, images), (block, 1, 1), self._stream, jobs)

    def close(self) -> None:
        self._launches.clear()
        self._module = self._stream = None
