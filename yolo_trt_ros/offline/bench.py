"""The latency of each stage on this machine."""

from __future__ import annotations

import time
from collections import defaultdict
from itertools import cycle, islice
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.models.views.framing import PLAIN
from yolo_trt_ros.runners.cuda.profile import stage_milliseconds
from yolo_trt_ros.runners.cuda.runner import CudaRunner
from yolo_trt_ros.runners.runner import Request

WARM_UP_FRAMES = 5


def _spread(times: list[float]) -> dict[str, float]:
    return {"median": float(np.median(times)), "p99": float(np.percentile(times, 99))}


def measure(loaded: LoadedModel, frames: list[Frame], count: int) -> dict[str, Any]:
    runner, selection = loaded.runner, loaded.selection
    seconds, detections = defaultdict(list), []
    for frame in islice(cycle(frames), WARM_UP_FRAMES + count):
        started = time.perf_counter()
        (inference,) = loaded.scheduler.stream(
            [Request(frame, selection, True, None, loaded.framing)]
        )
        if isinstance(result := inference.outcome, FrameError):
            raise result
        collected = time.perf_counter()
        has_masks = result.instance_mask is not None
        ended = time.perf_counter()
        is_lazy = has_masks and not isinstance(runner, CudaRunner)
        lazy = {"masks": ended - collected} if is_lazy else {}
        for stage, value in {**inference.stage_seconds, **lazy, "total": ended - started}.items():
            seconds[stage].append(1000 * value)
        detections.append(len(result))
    started = time.perf_counter()
    for outcome in loaded.detect(islice(cycle(frames), count)):
        _ = isinstance(outcome, FrameError) or outcome.instance_mask
    rate = count / (time.perf_counter() - started)
    on_gpu, buffers = {}, None
    if isinstance(runner, CudaRunner):
        if loaded.framing == PLAIN:
            on_gpu = stage_milliseconds(runner, frames[0], selection)
        buffers = "mapped" if runner.mapped else "copied"
    return {
        "backend": loaded.backend,
        "precision": loaded.precision,
        "buffers": buffers,
        "frame": f"{frames[0].width}x{frames[0].height}",
        "detections": float(np.mean(detections)),
        "frames_per_second": rate,
        "stages_ms": {stage: _spread(values[WARM_UP_FRAMES:]) for stage, values in seconds.items()},
        "on_gpu_ms": on_gpu,
    }
