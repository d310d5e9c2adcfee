"""yolo_trt replay"""

from __future__ import annotations

import argparse
import logging
from typing import Any

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.many_bags import replay_many
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.settings import JPEG_DECODERS
from yolo_trt_ros.io.bags.finding import holds_bags
from yolo_trt_ros.io.bags.reader import open_bag
from yolo_trt_ros.io.bags.storage_files import is_bag
from yolo_trt_ros.io.bags.writer import STORAGES, refuse_existing
from yolo_trt_ros.offline.many_bags.job import Job
from yolo_trt_ros.pipeline.parameters.file import named_for, read_parameter_file
from yolo_trt_ros.pipeline.parameters.table import DEFAULTS
from yolo_trt_ros.pipeline.parameters.values import (
    FOREIGN,
    CheckedParameters,
    idle_parameters,
)
from yolo_trt_ros.system.files import user_path

log = logging.getLogger(__name__)
_ONLY_FOR_THE_NODE = ("autostart", "build_only", "on_demand", "queue_size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", nargs="?", help=f"{common.MODEL_HELP}; default: the parameter file's")
    flag(
        "bag",
        nargs="+",
        type=common.user_path,
        help="MCAP, sqlite3 or ROS 1 bags, or a folder of them",
    )
    flag(
        "-o",
        "--output",
        type=common.user_path,
        required=True,
        metavar="PATH",
        help="the result; with several bags, the folder of the results",
    )
    flag("--with-input", action="store_true", help="also copy the images, CameraInfo and TF")
    flag("--storage", choices=STORAGES, help="default: the input's; mcap keeps masks small")
    many = parser.add_argument_group("several bags").add_argument
    many("--jobs", type=common.count, metavar="N", help="workers (default: 1; with --ray, all)")
    many("--ray", metavar="ADDRESS", help="run on this Ray cluster: HOST:PORT, or auto")
    many("--redo", action="store_true", help="replace results of another model or parameters")
    many("--json", type=common.user_path, metavar="FILE", help="a copy of summary.json")
    flag(
        "--params-file",
        type=common.user_path,
        metavar="FILE",
        help="the node's parameter file; flags override it",
    )
    flag(
        "--video",
        type=common.user_path,
        metavar="FILE",
        help="also write the first camera's overlay, .mp4 or .avi",
    )
    flag("--no-masks", action="store_true", help="leave the mask topics out")
    flag("--tracking", action="store_true", help="fill in Detection2D.id")
    flag("--no-tracking", action="store_false", dest="tracking", help="whatever the file says")
    flag(
        "--no-camera-motion",
        action="store_false",
        dest="camera_motion",
        default=None,
        help="track as if the camera stood still",
    )
    flag("--track-timeout", type=float, metavar="SECONDS", help="default: 1")
    flag("--jpeg-decoder", choices=JPEG_DECODERS, help="default: auto")
    flag("--class-id-format", choices=("name", "index"), help="default: name")
    flag(
        "--name",
        default="/yolo",
        help="the node's full name, in the parameter file and the output topics (default: /yolo)",
    )
    common.add_detector_flags(parser)
    common.add_framing_flags(parser)
    common.add_classifier_flags(parser)
    # A flag that is not given leaves the file's value, or else the node's default.
    parser.set_defaults(backend=None, precision=None, score=None, iou=None, tracking=None)


def _from_file(arguments: argparse.Namespace, node: str) -> dict[str, Any]:
    if not (path := arguments.params_file):
        return dict(DEFAULTS)
    given = read_parameter_file(path, node)
    try:
        checked = CheckedParameters(given, named_for(path, node))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if checked.foreign:
        log.warning("%s: %s", path, FOREIGN.format(", ".join(checked.foreign)))
    for name in _ONLY_FOR_THE_NODE:
        if checked.values[name] != DEFAULTS[name]:
            log.info("%s: %s is for the live node, and has no effect here", path, name)
    return checked.values


def _with_flags(values: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    flags = {
        **vars(arguments),
        "score_threshold": arguments.score,
        "iou_threshold": arguments.iou,
        "classes": None if arguments.classes is None else common.classes_of(arguments),
        "class_thresholds": {**values["class_thresholds"], **common.class_thresholds_of(arguments)},
        "delegate_options": {**values["delegate_options"], **dict(arguments.delegate_option or ())},
    }
    # A flag holds for every camera.
    plain = {name: name.rpartition(".")[2] for name in values}
    return {
        name: values[name] if flags.get(key) is None else flags[key] for name, key in plain.items()
    }


def _job_of(arguments: argparse.Namespace) -> Job:
    if arguments.params_file and arguments.model:
        first = user_path(arguments.model)
        if first.is_dir() or is_bag(first):  # MODEL was left out
            arguments.model, arguments.bag = None, [first, *arguments.bag]
    node = "/" + arguments.name.strip("/")
    values = _with_flags(_from_file(arguments, node), arguments)
    if not values["model"]:
        raise InputError("give MODEL and BAG, or BAG and a --params-file that sets `model`")
    for warning in idle_parameters(values):
        log.warning("%s", warning)
    options = (not arguments.no_masks, arguments.with_input, arguments.storage)
    return Job(values, node, arguments.topics or (), *options, may_replace=arguments.redo)


def run(arguments: argparse.Namespace) -> int:
    job = _job_of(arguments)
    if len(arguments.bag) > 1 or holds_bags(arguments.bag[0]):
        return replay_many(job, arguments)
    for name in ("jobs", "ray", "redo", "json"):
        if getattr(arguments, name):
            log.warning("--%s has no effect: it is for several bags, or a folder of them", name)
    refuse_existing(arguments.output)
    if arguments.video and arguments.output.resolve() in (
        arguments.video.resolve(),
        *arguments.video.resolve().parents,
    ):
        raise InputError(f"the video {arguments.video} would lie in the bag; put it beside it")
    with open_bag(arguments.bag[0]) as bag:
        replay = job.replay_of(bag, arguments.video)
        with common.progress_bar():
            loaded = job.load(replay)
        with loaded, common.progress_bar():
            tally = replay.run(loaded, arguments.output)
    print(f"wrote {arguments.output}: {tally}" + "; the bag is incomplete" * bool(bag.damage))
    return 0
