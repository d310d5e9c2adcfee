"""Frames that overlap: several cameras."""

from __future__ import annotations

from functools import partial
from itertools import cycle, islice

import numpy as np

from benchmark.floor import Floor
from benchmark.measuring import Report, medians_ms
from benchmark.workload import BATCHES, MAIN, Workload, load, relaunch
from yolo_trt_ros import Frame
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.gpu.context import in_context

FRAMES = 320


def _drain(loaded: LoadedModel, frames: list[Frame], masks: bool = True) -> None:
    for result in loaded.detect(islice(cycle(frames), FRAMES), masks):
        _ = result.instance_mask


def _detect(loaded: LoadedModel, frames: list[Frame]) -> None:
    list(loaded.detect(frames))


def _as_received(loaded: LoadedModel, picture: np.ndarray) -> Frame:
    """In the memory that the node has the middleware write to."""
    pixels = loaded.frame_memory(picture.nbytes).reshape(picture.shape)
    pixels[...] = picture
    return Frame(pixels)


@in_context
def cameras(work: Workload, report: Report) -> None:
    for batch in BATCHES:
        engine = work.engine(MAIN, batch)
        loaded, bare = load(engine, batch=batch), Floor(engine, work.picture, batch=batch)
        frames = [_as_received(loaded, work.picture) for _ in range(batch)]
        arrays = [Frame(work.picture.copy()) for _ in range(batch)]
        jobs = {
            "ours": partial(_drain, loaded, frames),
            "without masks": partial(_drain, loaded, frames, False),
            "from plain arrays": partial(_drain, loaded, arrays),
            "engine and kernels": relaunch(loaded, frames, True, FRAMES // batch),
            "bare engine": partial(bare.engine, FRAMES // batch),
        }
        rates = {
            name: 1000 * FRAMES / ms for name, ms in medians_ms(jobs, rounds=2, calls=2).items()
        }
        report.add(f"batch {batch} frames/s", rates)
        report.target(
            f"{batch} cameras: share of the bare engine's rate",
            rates["ours"] / rates["bare engine"],
            at_least=0.9,
        )
        report.add(
            f"batch {batch} ms",
            medians_ms({"one camera alone": partial(_detect, loaded, frames[:1])}, rounds=2),
        )
        loaded.close()
