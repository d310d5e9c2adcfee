"""The replay of a raw bag, beside reading it alone and writing its results alone."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer

from benchmark.floor import Floor
from benchmark.measuring import Report
from benchmark.workload import MAIN, Workload, load
from yolo_trt_ros import Frame, Result
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.gpu.context import in_context
from yolo_trt_ros.io.bags.message_types import typestore
from yolo_trt_ros.io.bags.reader import open_bag
from yolo_trt_ros.io.bags.writer import METADATA_VERSION, bag_writer
from yolo_trt_ros.io.image_message import IMAGE, write_image
from yolo_trt_ros.offline.replay import Replay, ReplayOptions
from yolo_trt_ros.pipeline.detections import class_mask
from yolo_trt_ros.runners.runner import Finished, Request
from yolo_trt_ros.settings.config import Config
from yolo_trt_ros.system.process import keep_freed_memory

# Enough that opening and closing the bags counts for little.
FRAMES = 960
HEADER = Header(0, 0, b"camera")


def _best_rates(jobs: Mapping[str, Callable[[], object]], output: Path) -> dict[str, float]:
    """The jobs alternate. What one wrote is removed outside the clock."""
    rates = dict.fromkeys(jobs, 0.0)
    for _ in range(3):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            rates[name] = max(rates[name], FRAMES / (time.perf_counter() - started))
            shutil.rmtree(output, ignore_errors=True)
    return rates


def write_recording(bag: Path, work: Workload, frames: int = FRAMES) -> None:
    """Uncompressed, as `ros2 bag record` writes it."""
    shutil.rmtree(bag, ignore_errors=True)
    with Writer(bag, version=METADATA_VERSION, storage_plugin=StoragePlugin.MCAP) as writer:
        topic = writer.add_connection("/image", IMAGE, typestore=typestore())
        for index in range(frames):
            message = write_image(Header(index, 0, b"camera"), work.picture, "bgr8")
            writer.write(topic, index * 10**8, message)


def _write_masks(bag: Path, messages: Mapping[str, bytes]) -> None:
    with bag_writer(bag, "mcap", dict.fromkeys(messages, IMAGE)) as write:
        for index in range(FRAMES):
            for topic, message in messages.items():
                write(topic, index * 10**8, message)


def _result(loaded: LoadedModel, work: Workload) -> Result:
    (result,) = loaded.detect([Frame(work.picture)])
    return result


def _measure(name: str, loaded: LoadedModel, work: Workload, report: Report, **engine: Any) -> None:
    keep_freed_memory()  # as `yolo_trt replay` does
    source, output = work.folder / "raw-bag", work.folder / "results"
    write_recording(source, work)
    labels = (result := _result(loaded, work)).instance_mask
    masks = {
        "/instance_mask": write_image(HEADER, labels),
        "/class_mask": write_image(HEADER, class_mask(result, labels, len(loaded.model.names))),
    }
    with open_bag(source) as bag:

        def replay_of(masks: bool) -> Replay:
            return Replay(bag, Config(), ReplayOptions(masks=masks))

        jobs = {
            **engine,
            "reading": lambda: sum(1 for _ in bag.messages(["/image"])),
            "writing": partial(_write_masks, output, masks),
            "detections": lambda: replay_of(masks=False).run(loaded, output),
            "with masks": lambda: replay_of(masks=True).run(loaded, output),
        }
        rates = _best_rates(jobs, output)
        jobs["with masks"]()
    stored = sum(file.stat().st_size for file in output.iterdir())
    shutil.rmtree(source)
    shutil.rmtree(output)
    report.add(f"{name} frames/s", rates)
    report.add(name, {"kB a frame on disk": stored / FRAMES / 1000})
    if engine:
        report.target(
            f"{name}, detections: share of the engine's or the reader's rate",
            rates["detections"] / min(rates["reading"], rates["engine"]),
            at_least=0.9,
        )
    report.target(
        f"{name}, with masks: share of the slower of reading and writing",
        rates["with masks"] / min(rates["reading"], rates["writing"]),
        at_least=0.8,
        so_far=None if engine else 0.25,  # as on two cores
    )


@in_context
def replay(work: Workload, report: Report) -> None:
    loaded, bare = load(work.engine(MAIN)), Floor(work.engine(MAIN), work.picture)
    _measure("replay", loaded, work, report, engine=partial(bare.engine, FRAMES))


def without_inference(work: Workload, report: Report) -> None:
    """Every frame gets the first one's result, so that all the rest is timed without a GPU."""
    loaded = load(work.model(MAIN), backend="onnxruntime")
    result, runner = _result(loaded, work), loaded.runner

    def collect(requests: list[Request]) -> Finished:
        fresh = replace(result)
        fresh.instance_mask = result.instance_mask
        return Finished([fresh], {})

    runner.submit, runner.collect = list, collect
    _measure("replay without inference", loaded, work, report)
