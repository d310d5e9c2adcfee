"""Flags and helpers that several verbs share."""

from __future__ import annotations

import argparse
import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from yolo_trt_ros.convert.options import AUTO, PRECISIONS
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import BACKEND_CHOICES
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.detector.settings import BUFFER_CHOICES, Settings
from yolo_trt_ros.models.classes.selection import select
from yolo_trt_ros.system import files as paths
from yolo_trt_ros.system import progress

log = logging.getLogger(__name__)
MODEL_HELP = (
    ".onnx, .engine, .tflite, Darknet .cfg, hf://owner/repo/file, triton://HOST:PORT/NAME or a "
    "YAML description"
)
CLOCK_SECONDS = 1.0
PICTURES_HELP = "picture files, folders, videos or bags"


def user_path(text: str) -> Path:
    try:
        return paths.user_path(text)
    except InputError as error:  # argparse would replace its message
        raise argparse.ArgumentTypeError(str(error)) from error


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to 1")
    return float(text)


def amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is no number from 0 up")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def key_and_value(text: str, split: Callable[[str, str], Any] = str.partition) -> tuple[str, str]:
    key, equals, value = split(text, "=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text} as KEY=VALUE")
    return key.strip(), value.strip()


class _PrecisionGiven(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        namespace.precision, namespace.given_precision = value, value


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("the model").add_argument
    flag(
        "--description",
        metavar="YAML",
        help="a model description, or the name of one in config/models",
    )
    flag("--labels", metavar="FILE", help="class names, one a line; or the word coco")
    flag("--input-size", metavar="WxH", help="for a model with a dynamic input size")
    flag(
        "--plugin-library",
        dest="plugin_libraries",
        action="append",
        metavar="SO",
        help="a TensorRT plugin",
    )
    flag(
        "--topic", dest="topics", action="append", metavar="TOPIC", help="the image topic of a bag"
    )


def add_build_flags(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(given_precision=None)
    flag = parser.add_argument_group("engines that we build").add_argument
    flag(
        "--precision",
        choices=PRECISIONS,
        default="fp16",
        action=_PrecisionGiven,
        help="default: fp16; auto keeps the fastest that agrees with fp32",
    )
    flag(
        "--calibration",
        metavar="PATH",
        help="for int8 and auto: pictures, a video, a bag or a calibration cache",
    )
    flag("--batch", type=int, metavar="N", help="the largest batch, for a dynamic model")
    flag("--workspace-mb", type=int, metavar="MB", help="limit the builder's scratch memory")
    flag("--dla-core", type=int, metavar="N", help="run on this DLA, with GPU fallback")
    flag(
        "--optimization-level",
        type=int,
        metavar="0..5",
        help="0 builds quickest, 5 searches longest (default: TensorRT's)",
    )
    flag("--cache-dir", metavar="DIR", help="default: ~/.cache/yolo_trt_ros")


def add_detector_flags(
    parser: argparse.ArgumentParser, score: float = 0.25, iou: float = 0.45
) -> None:
    flag = parser.add_argument_group("detection").add_argument
    flag("--backend", choices=BACKEND_CHOICES, default="auto", help="default: auto")
    flag(
        "--score",
        type=fraction,
        default=score,
        metavar="S",
        help=f"score threshold (default: {score})",
    )
    flag("--iou", type=fraction, default=iou, metavar="T", help=f"NMS threshold (default: {iou})")
    flag("--classes", metavar="A,B", help="keep only these classes, by name or index")
    flag(
        "--class-threshold",
        action="append",
        type=partial(key_and_value, split=str.rpartition),
        metavar="NAME=S",
        help="one class's own threshold",
    )
    flag("--max-detections", type=int, metavar="N", help="default: 300")
    flag(
        "--buffers",
        choices=BUFFER_CHOICES,
        help="frames and masks in host memory, or copied (default: mapped on a Jetson)",
    )
    flag(
        "--mono16-range",
        metavar="LOW,HIGH",
        help="the 16-bit values that become black and white (default: a dim picture's own)",
    )
    flag("--threads", type=int, metavar="N", help="CPU threads")
    flag("--delegate", metavar="SO", help="an external LiteRT delegate")
    flag(
        "--delegate-option",
        action="append",
        type=key_and_value,
        metavar="KEY=VALUE",
        help="passed to it",
    )
    flag("--triton-timeout", type=float, metavar="SECONDS", help="for a served model (default: 2)")
    add_model_flags(parser)
    add_build_flags(parser)


def add_framing_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("where to look").add_argument
    flag("--tiles", metavar="auto|COLUMNSxROWS", help="also look at overlapping tiles")
    flag("--roi", metavar="X,Y,WIDTH,HEIGHT", help="look only at this part of the picture")
    flag("--rotate", type=int, choices=(0, 90, 180, 270), help="clockwise, to make it upright")
    flag("--ignore-mask", metavar="PICTURE", help="drop what lies mostly on its white part")


def add_classifier_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("a second look at each detection").add_argument
    flag("--classifier", metavar="MODEL", help="a classifier's file, or its YAML description")
    flag("--classifier-classes", metavar="A,B", help="the detector's classes to ask it about")
    flag("--classifier-labels", metavar="FILE", help="its class names, one a line")


def topic_of(arguments: argparse.Namespace) -> str | None:
    return str(arguments.topics[0]) if arguments.topics else None


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {**vars(arguments), "calibration_topic": topic_of(arguments)}
    given["delegate_options"] = dict(given.get("delegate_option") or ())
    return {f.name: given[f.name] for f in fields(Settings) if given.get(f.name) is not None}


@contextmanager
def progress_bar() -> Iterator[None]:
    bars: dict[str, Any] = {}

    def show(task: str, share: float) -> None:
        if task not in bars:
            layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"
            bars[task] = tqdm(desc=task, total=1.0, bar_format=layout, leave=False, mininterval=0.5)
        bars[task].update(min(share, 1.0) - bars[task].n)

    def keep_the_clock_running() -> None:
        """Classic TensorRT's builder says nothing for minutes."""
        while not ended.wait(CLOCK_SECONDS):
            for bar in list(bars.values())[-1:]:
                bar.refresh()

    ended, clock = threading.Event(), threading.Thread(target=keep_the_clock_running, daemon=True)
    clock.start()
    try:
        with progress.shown_by(show):
            yield
    finally:
        ended.set()
        clock.join()
        for bar in bars.values():
            bar.close()


def class_thresholds_of(arguments: argparse.Namespace) -> dict[str | int, float]:
    try:
        return {name: float(score) for name, score in arguments.class_threshold or ()}
    except ValueError as error:
        raise InputError(f"--class-threshold takes NAME=NUMBER: {error}") from error


def classes_of(arguments: argparse.Namespace) -> list[str]:
    return arguments.classes.split(",") if arguments.classes else []


def load_model(model: str, arguments: argparse.Namespace, **overrides: Any) -> LoadedModel:
    wanted = (arguments.score, arguments.iou, classes_of(arguments), class_thresholds_of(arguments))
    settings = Settings(**{**settings_of(arguments), **overrides})
    with progress_bar():
        return LoadedModel(model, settings, lambda names: select(names, *wanted))


def check_measured_precision(loaded: LoadedModel, asked: str | None) -> None:
    """Figures must not pass for those of a precision that did not run."""
    if asked in ("int8", AUTO) and loaded.backend != "tensorrt":
        raise InputError(
            f"--precision {asked} is for engines, and {loaded.backend} would measure the model as "
            "stored; write the graph with `yolo_trt convert --precision int8`, and give that file"
        )
    if asked == "fp16" and loaded.precision not in (asked, "as built"):
        log.warning(
            "`precision` has no effect: these figures are of the model %s", loaded.precision
        )


def warn_of_builder_flags(arguments: argparse.Namespace) -> None:
    """For a command that writes a graph and builds nothing."""
    for name in ("workspace_mb", "optimization_level", "cache_dir"):
        if getattr(arguments, name) is not None:
            log.warning("--%s has no effect: no engine is built", name.replace("_", "-"))
