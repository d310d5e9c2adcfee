"""yolo_trt cut-examples"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.replays import add_replay_flags, job_of, open_recording
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.bags.writer import refuse_existing
from yolo_trt_ros.offline.replay import Replay
from yolo_trt_ros.pipeline.redaction import training_jpeg
from yolo_trt_ros.system.files import new_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", nargs="?", help=f"{common.MODEL_HELP}; default: the parameter file's")
    flag("bag", nargs=1, type=common.user_path, help="a bag or a video")
    common.add_path(parser, "-o", "FOLDER", "a new one, named as the object is to be")
    flag(
        "--track",
        type=common.count,
        required=True,
        metavar="ID",
        help="as in `replay --tracking --video`",
    )
    flag("--count", type=common.count, default=10, metavar="N", help="pictures (default: 10)")
    add_replay_flags(parser)


class _Cutter:
    """Keeps pictures that are spread evenly over the track's life, however long that is."""

    def __init__(self, track: int, count: int) -> None:
        self._track, self._count, self._seen, self._stride = track, count, 0, 1
        self.kept: list[tuple[bytes, str]] = []

    def run(self, frame: Frame, result: Result) -> None:
        if self._track not in (ids := result.track_id_list()):
            return
        if self._seen % self._stride == 0:
            corners = result.boxes[ids.index(self._track)].reshape(2, 2)
            low, high = corners / (frame.width, frame.height)
            label = "0 {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*(low + high) / 2, *high - low)
            self.kept.append((training_jpeg(frame, result), label))
        if len(self.kept) > 2 * self._count:
            self.kept, self._stride = self.kept[::2], 2 * self._stride
        self._seen += 1


def run(arguments: argparse.Namespace) -> int:
    refuse_existing(arguments.output)
    arguments.tracking = True
    job, cutter = job_of(arguments, masks=False), _Cutter(arguments.track, arguments.count)
    with open_recording(arguments.bag[0]) as bag, tempfile.TemporaryDirectory() as scratch:
        replay = Replay(bag, job.config, job.options, watch=cutter.run)
        with common.progress_bar(), job.load(replay) as loaded:
            replay.run(loaded, Path(scratch, "results"))
    if not cutter.kept:
        raise InputError(
            f"there is no track {arguments.track}; `yolo_trt replay --tracking --video FILE` with "
            "the same flags shows the ids"
        )
    chosen = np.unique(np.linspace(0, len(cutter.kept) - 1, arguments.count).round().astype(int))
    with new_folder(arguments.output) as folder:
        folder.mkdir()
        for number, (jpeg, label) in enumerate(cutter.kept[index] for index in chosen):
            (folder / f"{number:03}.jpg").write_bytes(jpeg)
            (folder / f"{number:03}.txt").write_text(label)
    print(f"wrote {arguments.output}: {len(chosen)} model-labelled pictures")
    return 0
