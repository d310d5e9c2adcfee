"""yolo_trt bench"""

from __future__ import annotations

import argparse
from itertools import islice
from typing import Any

import cv2

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.inputs import refuse_overwriting
from yolo_trt_ros.core.frame import Frame, check_size
from yolo_trt_ros.io.pictures import list_pictures, load_picture
from yolo_trt_ros.offline.bench import measure
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.groups import AUTO, DETECTOR_GROUPS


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
    flag("--frames", type=common.count, default=200, metavar="N", help="default: 200")
    common.add_path(parser, "--json", "FILE", "write the figures")
    common.add_flags(parser, *DETECTOR_GROUPS)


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


def _compare_buffers(
    arguments: argparse.Namespace, frames: list[Frame], usual: dict[str, Any]
) -> dict[str, dict[str, float]]:
    """Mapped memory saves two copies, but an Orin's GPU does not cache it."""
    other = "copied" if usual["buffers"] == "mapped" else "mapped"
    with common.load_model(arguments, buffers=other) as loaded:
        runs = {usual["buffers"]: usual, other: measure(loaded, frames, arguments.frames)}
    compared = {}
    for name, figures in runs.items():
        total, rate = figures["stages_ms"]["total"]["median"], figures["frames_per_second"]
        compared[name] = {"total_ms": total, "frames_per_second": rate}
        note = " (the default here)" if figures is usual else ""
        print(f"buffers {name}: {total:.3f} ms, {rate:.1f} frames a second{note}")
    return compared


def run(arguments: argparse.Namespace) -> int:
    refuse_overwriting(arguments, arguments.json)
    frames = _frames(arguments)
    with common.load_model(arguments) as loaded:
        common.check_measured_precision(loaded, arguments.precision)
        figures = measure(loaded, frames, arguments.frames)
    print(
        "{backend}, {precision}; {frame} frames with {detections:.1f} detections".format(**figures)
    )
    print(f"{'stage':20}{'median ms':>10}{'p99 ms':>10}")
    for stage, values in figures["stages_ms"].items():
        print(f"{stage:20}{values['median']:10.3f}{values['p99']:10.3f}")
        for part, value in figures["on_gpu_ms"].items() if stage == "GPU" else ():
            print(f"  {part:18}{value:10.3f}")
    print(f"{figures['frames_per_second']:.1f} frames a second when frames overlap")
    if figures["buffers"] and common.config_of(arguments).buffers == AUTO:
        figures["by_buffers"] = _compare_buffers(arguments, frames, figures)
    common.write_json(arguments.json, figures)
    return 0
