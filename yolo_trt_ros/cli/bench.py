"""yolo_trt bench"""

import argparse
import json
import time
from collections import defaultdict
from itertools import cycle, islice
from typing import Any

import cv2
import numpy as np

from yolo_trt_ros.cli import common
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import Frame, check_size
from yolo_trt_ros.inference.detector import Detector, loaded_of, selection_of, stream
from yolo_trt_ros.io.pictures import list_pictures, load_picture
from yolo_trt_ros.runners.cuda.profile import stage_milliseconds
from yolo_trt_ros.runners.cuda.runner import CudaRunner
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.system.files import write_atomically

WARM_UP_FRAMES = 5


def _size(text: str) -> tuple[int, int]:
    width, height = map(int, text.lower().split("x"))
    check_size(width, height)
    return width, height


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", help=common.MODEL_HELP)
    flag(
        "pictures",
        nargs="*",
        type=common.user_path,
        help="default: a generated scene, where real models find little",
    )
    flag(
        "--size",
        type=_size,
        metavar="WxH",
        help="scale the pictures (the scene's default: 1280x720)",
    )
    flag("--frames", type=int, default=200, metavar="N", help="default: 200")
    flag("--json", type=common.user_path, metavar="FILE", help="write the figures")
    common.add_detector_flags(parser)


def _frames(arguments: argparse.Namespace) -> list[Frame]:
    if not arguments.pictures:
        return [Frame(moving_scene(0, *(arguments.size or (1280, 720))).picture)]
    frames = list(
        map(load_picture, islice(list_pictures(arguments.pictures, common.topic_of(arguments)), 32))
    )
    return (
        [Frame(cv2.resize(frame.bgr(), arguments.size)) for frame in frames]
        if arguments.size
        else frames
    )


def measure(detector: Detector, frames: list[Frame], count: int) -> dict[str, Any]:
    loaded, selection = loaded_of(detector), selection_of(detector)
    runner, seconds, detections = loaded.runner, defaultdict(list), []
    for frame in islice(cycle(frames), WARM_UP_FRAMES + count):
        started = time.perf_counter()
        finished = runner.collect(runner.submit([frame], selection, True))
        (result,) = finished.outcomes
        if isinstance(result, FrameError):
            raise result
        collected = time.perf_counter()
        has_masks = result.instance_mask is not None
        ended = time.perf_counter()
        lazy = {"masks": ended - collected} if has_masks and loaded.backend != "tensorrt" else {}
        for stage, value in {**finished.stage_seconds, **lazy, "total": ended - started}.items():
            seconds[stage].append(1000 * value)
        detections.append(len(result))
    started = time.perf_counter()
    for outcome in stream(detector, islice(cycle(frames), count), True):
        _ = isinstance(outcome, FrameError) or outcome.instance_mask
    rate = count / (time.perf_counter() - started)
    on_gpu = (
        stage_milliseconds(runner, frames[0], selection) if isinstance(runner, CudaRunner) else {}
    )
    return {
        "backend": loaded.backend,
        "precision": loaded.precision,
        "frame": f"{frames[0].width}x{frames[0].height}",
        "detections": float(np.mean(detections)),
        "frames_per_second": rate,
        "stages_ms": {
            stage: dict(
                zip(
                    ("median", "p99"),
                    np.percentile(values[WARM_UP_FRAMES:], (50, 99)).tolist(),
                    strict=True,
                )
            )
            for stage, values in seconds.items()
        },
        "on_gpu_ms": on_gpu,
    }


def run(arguments: argparse.Namespace) -> int:
    if arguments.frames < 1:
        raise InputError("--frames must be 1 or more")
    frames = _frames(arguments)
    with common.open_detector(arguments.model, arguments) as detector:
        figures = measure(detector, frames, arguments.frames)
    print(
        "{backend}, {precision}; {frame} frames with {detections:.1f} detections".format(**figures)
    )
    print(f"{'stage':20}{'median ms':>10}{'p99 ms':>10}")
    for stage, values in figures["stages_ms"].items():
        print(f"{stage:20}{values['median']:10.3f}{values['p99']:10.3f}")
        for part, value in figures["on_gpu_ms"].items() if stage == "GPU" else ():
            print(f"  {part:18}{value:10.3f}")
    print(f"{figures['frames_per_second']:.1f} frames a second when frames overlap")
    if arguments.json:
        write_atomically(arguments.json, json.dumps(figures, indent=1).encode())
    return 0
