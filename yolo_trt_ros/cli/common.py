"""Flags and helpers that several verbs share."""

import argparse
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from tqdm import tqdm

from yolo_trt_ros.convert.options import PRECISIONS
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.inference.detector import Detector, stream
from yolo_trt_ros.inference.loaded_model import BACKENDS
from yolo_trt_ros.inference.settings import Settings
from yolo_trt_ros.io.pictures import Picture, load_picture
from yolo_trt_ros.runners.runner import Outcome
from yolo_trt_ros.system import progress

MODEL_HELP = ".onnx, .engine, .tflite, Darknet .cfg, hf://owner/repo/file or a YAML description"
PICTURES_HELP = "picture files, folders, videos or bags"


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to 1")
    return float(text)


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text} as KEY=VALUE")
    return key.strip(), value.strip()


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("the model").add_argument
    flag("--description", metavar="YAML", help="a model description; see config/models")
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
    flag = parser.add_argument_group("engines that we build").add_argument
    flag("--precision", choices=PRECISIONS, default="fp16", help="default: fp16")
    flag(
        "--calibration",
        metavar="PATH",
        help="for int8: pictures, a video, a bag or a calibration cache",
    )
    flag("--batch", type=int, metavar="N", help="the largest batch, for a dynamic model")
    flag("--workspace-mb", type=int, metavar="MB", help="limit the builder's scratch memory")
    flag("--dla-core", type=int, metavar="N", help="run on this DLA, with GPU fallback")
    flag("--cache-dir", metavar="DIR", help="default: ~/.cache/yolo_trt_ros")


def add_detector_flags(
    parser: argparse.ArgumentParser, score: float = 0.25, iou: float = 0.45
) -> None:
    flag = parser.add_argument_group("detection").add_argument
    flag("--backend", choices=BACKENDS, default="auto", help="default: auto")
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
        type=key_and_value,
        metavar="NAME=S",
        help="one class's own threshold",
    )
    flag("--max-detections", type=int, metavar="N", help="default: 300")
    flag("--threads", type=int, metavar="N", help="CPU threads")
    flag("--delegate", metavar="SO", help="an external LiteRT delegate")
    flag(
        "--delegate-option",
        action="append",
        type=key_and_value,
        metavar="KEY=VALUE",
        help="passed to it",
    )
    add_model_flags(parser)
    add_build_flags(parser)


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

    try:
        with progress.shown_by(show):
            yield
    finally:
        for bar in bars.values():
            bar.close()


def open_detector(model: str, arguments: argparse.Namespace, **overrides: Any) -> Detector:
    try:
        thresholds: dict[str | int, float] = {
            k: float(v) for k, v in arguments.class_threshold or ()
        }
    except ValueError as error:
        raise InputError(f"--class-threshold takes NAME=NUMBER: {error}") from error
    with progress_bar():
        return Detector(
            model,
            score_threshold=arguments.score,
            iou_threshold=arguments.iou,
            classes=arguments.classes.split(",") if arguments.classes else None,
            class_thresholds=thresholds,
            **{**settings_of(arguments), **overrides},
        )


def detect_each(
    detector: Detector, pictures: Iterable[Picture], unreadable: list[str], masks: bool = True
) -> Iterator[tuple[str, Frame, Outcome]]:
    """A picture that does not load adds its message to `unreadable`, and the rest go on."""
    under_way: deque[tuple[str, Frame]] = deque()

    def frames() -> Iterator[Frame]:
        for picture in pictures:
            try:
                under_way.append((picture.name, load_picture(picture)))
            except FrameError as error:
                unreadable.append(str(error))
            else:
                yield under_way[-1][1]

    with closing(stream(detector, frames(), masks)) as outcomes:
        for outcome in outcomes:
            yield *under_way.popleft(), outcome


def refuse_if_any(problems: list[str]) -> None:
    if problems:
        more = f" (and {len(problems) - 1} more pictures)" if len(problems) > 1 else ""
        raise InputError(problems[0] + more)


def refuse_overwriting(output: Path, *inputs: Path) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input of this command; write to another name")
