"""yolo_trt harvest"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.io.bags.writer import refuse_existing
from yolo_trt_ros.io.pictures import Picture, list_pictures
from yolo_trt_ros.offline.harvest import Shortlist, Sighting, chosen, with_reasons, write_data_set
from yolo_trt_ros.offline.pictures import detect_each, refuse_if_any
from yolo_trt_ros.settings.groups import RUNNING_A_MODEL, PrivacySettings
from yolo_trt_ros.system.files import new_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    common.add_inputs(parser)
    common.add_path(parser, "-o", "FOLDER")
    flag("--second", metavar="MODEL", help="also take the frames on which this model differs")
    flag("--limit", type=common.count, default=200, metavar="N", help="pictures (default: 200)")
    flag("--unsure-below", type=common.fraction, default=0.5, metavar="S", help="default: 0.5")
    common.add_flags(parser, *RUNNING_A_MODEL, PrivacySettings)


def _sightings(
    first: LoadedModel, second: LoadedModel | None, pictures: Iterator[Picture], problems: list[str]
) -> Iterator[Sighting]:
    for name, frame, result in detect_each(first, pictures, problems):
        other = next(second.detect([frame], masks=False)) if second else None
        if isinstance(result, Result) and not isinstance(other, FrameError):
            yield Sighting(name, frame, result, other)
        else:
            problems.append(f"{name}: {other if isinstance(result, Result) else result}")


def run(arguments: argparse.Namespace) -> int:
    refuse_existing(output := arguments.output)
    pictures = list_pictures(arguments.pictures, common.topic_of(arguments))
    problems: list[str] = []
    shortlist = Shortlist(arguments.limit)
    with ExitStack() as stack:
        first, second = stack.enter_context(common.load_model(arguments)), None
        if arguments.second:
            own = common.other_model(arguments.second)
            second = stack.enter_context(
                common.load_model(arguments, **own, redact=[], prompts=[], examples="")
            )
            if set(first.model.names).isdisjoint(second.model.names):
                raise InputError("the two models share no class name; give --second a description")
        sightings = _sightings(first, second, pictures, problems)
        for sighting, reasons in with_reasons(sightings, arguments.unsure_below):
            shortlist.offer(
                sighting.frame, sum(reasons.values()), partial(chosen, sighting, reasons)
            )
    frames = [content for _, content in shortlist.entries]
    if frames:
        with new_folder(output) as folder:
            write_data_set(folder, frames, first.model.names, first.model.layout.keypoints[0])
        counts = Counter(reason for frame in frames for reason in frame.reasons)
        why = ", ".join(f"{count} {reason}" for reason, count in counts.items())
        print(f"wrote {output}: {len(frames)} model-labelled pictures ({why})")
    else:
        print("no frame is worth labelling, so nothing is written")
    refuse_if_any(problems)
    return 0
