"""yolo_trt describe"""

from __future__ import annotations

import argparse
import json
import logging
import os
from functools import partial
from pathlib import Path

import yaml

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.inputs import refuse_overwriting
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.backends import plain_network
from yolo_trt_ros.io.pictures import sample_frames, shrunk
from yolo_trt_ros.models.description import FORMAT_VERSION, Description
from yolo_trt_ros.models.source import ModelSource, source_of
from yolo_trt_ros.offline.describe import Trial, contact_sheet, rank
from yolo_trt_ros.settings.groups import ModelSettings
from yolo_trt_ros.system.files import write_atomically

log = logging.getLogger(__name__)
LONGEST_SIDE = 1280


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_inputs(parser)
    common.add_path(parser, "-o", "FILE.yaml")
    parser.add_argument(
        "--max-pictures", type=common.count, default=40, metavar="N", help="default: 40"
    )
    common.add_flags(parser, ModelSettings)


def _text(description: Description, source: ModelSource, folder: Path) -> str:
    def relative(path: str | Path) -> str:
        return os.path.relpath(Path(path).resolve(), folder.resolve())

    keys = {**description.as_dict(), "model": source.address or relative(source.path)}
    if description.weights:
        keys["weights"] = relative(description.weights)
    if description.plugin_libraries:
        keys["plugin_libraries"] = list(map(relative, description.plugin_libraries))
    if description.scale == 1 / 255:
        keys["scale"] = "1/255"
    plain = json.loads(json.dumps({"version": FORMAT_VERSION, "model": keys["model"], **keys}))
    return yaml.safe_dump(plain, allow_unicode=True, sort_keys=False, default_flow_style=None)


def _show(trials: list[Trial]) -> None:
    print("   evidence  detections  found again  layout and preprocessing")
    for place, trial in enumerate(trials, 1):
        symptom = f" ({trial.symptom})" if trial.symptom else ""
        figures = f"{trial.evidence:8.2f}  {trial.detections:10}  {trial.found_again:11.0%}"
        print(f"{place:2} {figures}  {trial}{symptom}")
    if trials[1:] and not trials[0].beats(trials[1], 1):
        print("These pictures do not clearly favour the first over the second; more might.")


def run(arguments: argparse.Namespace) -> int:
    output, config = arguments.output, common.config_of(arguments)
    sheet = output.with_name(f"{output.stem}.overlay.jpg")
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"the output {output} must end in .yaml")
    refuse_overwriting(arguments, output, sheet)
    source, scaled = source_of(config), partial(shrunk, longest_side=LONGEST_SIDE)
    frames = sample_frames(
        arguments.pictures, arguments.max_pictures, common.topic_of(arguments), scaled
    )
    with plain_network(source, config) as network, common.progress_bar():
        trials = rank(network, source.description, frames)
    _show(trials)
    if not (trials[0].found_again or trials[0].symptom):
        raise InputError(
            "no choice finds objects that hold in these pictures, so nothing is "
            "written; give pictures that show the model's objects"
        )
    if trials[0].symptom:
        log.warning(
            "even with the best choice, %s; the model itself may be at fault", trials[0].symptom
        )
    write_atomically(sheet, contact_sheet(trials, frames))
    write_atomically(output, _text(trials[0].full_description(), source, output.parent).encode())
    print(f"wrote {output}; give it as the model, and check the boxes in {sheet}")
    return 0
