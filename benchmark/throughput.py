"""Frames that overlap: several cameras, and the replay of a raw bag."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmark.floor import Floor
from benchmark.measuring import Report, medians_ms
from benchmark.workload import BATCHES, MAIN, Workload, load
from yolo_trt_ros import Frame
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.gpu.context import in_context
from yolo_trt_ros.inference.loaded_model import LoadedModel
from yolo_trt_ros.io.bags.reader import open_bag
from yolo_trt_ros.io.bags.writer import bag_writer
from yolo_trt_ros.io.image_message import IMAGE
from yolo_trt_ros.offline.bag_cameras import find_cameras
from yolo_trt_ros.offline.replay import Replay
from yolo_trt_ros.perception.messages import images
from yolo_trt_ros.perception.parameters.table import DEFAULTS
from yolo_trt_ros.system.allocator import keep_freed_memory

FRAMES = 320
# Enough that opening and closing the bags counts for little.
BAG_FRAMES = 960


def _drain(loaded: LoadedModel, frames: list[Frame], masks: bool = True) -> None:
    for result in loaded.detect(islice(cycle(frames), FRAMES), masks):
        _ = result.instance_mask


def _detect(loaded: LoadedModel, frames: list[Frame]) -> None:
    list(loaded.detect(frames))


def _as_received(loaded: LoadedModel, picture: np.ndarray) -> Frame:
    """In the memory that the node has the middleware write to."""
    pixels = loaded.scheduler.runner.frame_memory(picture.nbytes).reshape(picture.shape)
    pixels[...] = picture
    return Frame(pixels)


@in_context
def _engine_and_kernels(loaded: LoadedModel, frames: list[Frame]) -> None:
    """The frames' CUDA graph, over and over, with no copy and no host work."""
    runner = loaded.scheduler.runner
    submission = runner.submit(frames, loaded.selection, True)
    for _ in range(FRAMES // len(frames) - 1):
        submission.slot.graphs[len(frames)].launch()
    runner.network.stream.synchronize()
    runner.collect(submission)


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
            "engine and kernels": partial(_engine_and_kernels, loaded, frames),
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


def _best_rates(jobs: Mapping[str, Callable[[], object]], output: Path) -> dict[str, float]:
    """The jobs take turns. What one wrote is removed outside the clock."""
    rates = dict.fromkeys(jobs, 0.0)
    for _ in range(3):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            rates[name] = max(rates[name], BAG_FRAMES / (time.perf_counter() - started))
            shutil.rmtree(output, ignore_errors=True)
    return rates


def _write_images(bag: Path, work: Workload) -> None:
    """A BGR image is as large as a frame's two masks together."""
    with bag_writer(bag, "mcap", {"/image": IMAGE}) as write:
        for index in range(BAG_FRAMES):
            message = images.image(Header(index, 0, b"camera"), work.picture, "bgr8")
            write("/image", index * 10**8, message)


@in_context
def replay(work: Workload, report: Report) -> None:
    keep_freed_memory()  # as `yolo_trt replay` does
    source, output = work.folder / "raw-bag", work.folder / "results"
    shutil.rmtree(source, ignore_errors=True)
    _write_images(source, work)
    loaded, bare = load(work.engine(MAIN)), Floor(work.engine(MAIN), work.picture)
    with open_bag(source) as bag:
        replay_of = partial(Replay, bag, find_cameras(bag, DEFAULTS, "/yolo"), "/yolo")
        jobs = {
            "bare engine": partial(bare.engine, BAG_FRAMES),
            "reader": lambda: sum(1 for _ in bag.messages(["/image"])),
            "detections": lambda: replay_of(masks=False).run(loaded, output),
            "with masks": lambda: replay_of(masks=True).run(loaded, output),
            "writer of the masks alone": partial(_write_images, output, work),
        }
        rates = _best_rates(jobs, output)
    shutil.rmtree(source)
    report.add("replay frames/s", rates)
    for name, so_far in (("detections", None), ("with masks", 0.15)):
        share = rates[name] / min(rates["reader"], rates["bare engine"])
        report.target(
            f"replay, {name}: share of the engine's or the reader's rate",
            share,
            at_least=0.9,
            so_far=so_far,
        )
