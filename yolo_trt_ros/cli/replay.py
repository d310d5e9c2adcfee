"""yolo_trt replay"""

import argparse
import re

from yolo_trt_ros.cli import common
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.inference.detector import keep_weak_detections
from yolo_trt_ros.io.bags.reader import Bag, open_bag
from yolo_trt_ros.io.bags.writer import refuse_existing
from yolo_trt_ros.offline.replay import Replay
from yolo_trt_ros.perception.pipeline import Pipeline
from yolo_trt_ros.perception.tracking import WEAK_THRESHOLD, Tracker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", help=common.MODEL_HELP)
    flag(
        "bag",
        type=common.user_path,
        help="an MCAP or sqlite3 bag; for several cameras repeat --topic NAME=TOPIC",
    )
    flag("-o", "--output", type=common.user_path, required=True, metavar="BAG")
    flag(
        "--video",
        type=common.user_path,
        metavar="FILE",
        help="also write the first camera's overlay, .mp4 or .avi",
    )
    flag("--no-masks", action="store_true", help="leave the mask topics out")
    flag("--tracking", action="store_true", help="fill in Detection2D.id")
    flag("--track-timeout", type=float, default=1.0, metavar="SECONDS", help="default: 1")
    flag("--class-id-format", choices=("name", "index"), default="name", help="default: name")
    flag("--name", default="/yolo", help="the node's name in the output topics (default: /yolo)")
    common.add_detector_flags(parser)


def _prefixes(bag: Bag, asked: list[str], node: str) -> dict[str, str]:
    if len(asked) <= 1 and "=" not in "".join(asked):
        return {bag.image_topic(asked[0] if asked else None): node}
    prefixes = {}
    for text in asked:
        camera, _, name = text.rpartition("=")
        topic = bag.image_topic(name)
        prefixes[topic] = f"{node}/{camera or re.sub('/', '_', topic.strip('/'))}"
    if len(set(prefixes.values())) < len(asked):
        raise InputError("each --topic needs its own topic and its own camera name")
    return prefixes


def run(arguments: argparse.Namespace) -> int:
    for output in filter(None, (arguments.output, arguments.video)):
        refuse_existing(output)
    node = "/" + arguments.name.strip("/")

    def new_pipeline() -> Pipeline:
        tracker = Tracker(arguments.track_timeout) if arguments.tracking else None
        return Pipeline(arguments.class_id_format, tracker)

    with open_bag(arguments.bag) as bag:
        prefixes = _prefixes(bag, arguments.topics or [], node)
        replay = Replay(
            bag,
            prefixes,
            node,
            new_pipeline,
            arguments.score,
            not arguments.no_masks,
            arguments.video,
        )
        topic = next(iter(prefixes)) if arguments.topics else None
        with common.open_detector(arguments.model, arguments, calibration_topic=topic) as detector:
            if arguments.tracking:
                keep_weak_detections(detector, WEAK_THRESHOLD)
            with common.progress_bar():
                tally = replay.run(detector, arguments.output)
    skipped = "".join(f"; skipped {count} ({kind})" for kind, count in tally.bad.items())
    print(
        f"wrote {arguments.output}: {tally.frames} frames, {tally.detections} detections{skipped}"
    )
    return 0
