"""Flags and helpers that several verbs share."""

from __future__ import annotations

import argparse
import json
import logging
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.settings.config import SETTINGS, Config
from yolo_trt_ros.settings.declaration import Group, declared_in, help_of
from yolo_trt_ros.settings.groups import AUTO, ModelSettings
from yolo_trt_ros.system import files, progress
from yolo_trt_ros.system.files import write_atomically

log = logging.getLogger(__name__)

MODEL_HELP = help_of("model", Config)
CLOCK_SECONDS = 1.0
# MODEL and --topic stand for the first three, and only `replay` leaves a JPEG to the GPU.
_WITHOUT_FLAGS = ("model", "topic", "calibration_topic", "jpeg_decoder")
PICTURES_HELP = "picture files, folders, videos or bags"


def _cell(value: object) -> str:
    text = f"{value:.3f}" if isinstance(value, float) else "-" if value is None else str(value)
    return "".join(character if character.isprintable() else "?" for character in text)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(map(_cell, row)) for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def user_path(text: str) -> Path:
    try:
        return files.user_path(text)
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


def add_path(parser: argparse.ArgumentParser, flag: str, metavar: str, help: str = "") -> None:
    """-o is --output too, and required."""
    names = ("-o", "--output") if flag == "-o" else (flag,)
    parser.add_argument(*names, type=user_path, metavar=metavar, help=help, required=flag == "-o")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("pictures", nargs="+", type=user_path, help=PICTURES_HELP)


def write_json(path: Path | None, content: object) -> None:
    if path:
        write_atomically(path, json.dumps(content, indent=1).encode())


def add_flags(
    parser: argparse.ArgumentParser, *groups: type[Group], also: str = "", **defaults: Any
) -> None:
    """One for each setting. They hold text, and None where they are not given."""
    parser.set_defaults(**defaults)
    if ModelSettings in groups:
        parser.add_argument(
            "--topic", dest="topics", action="append", metavar="TOPIC", help="of a bag"
        )
    for group in groups:
        add = parser.add_argument_group(group.__doc__).add_argument
        for name, declared in declared_in(group).items():
            if name in _WITHOUT_FLAGS and name != also:
                continue
            flag = declared.flag or name.replace("_", "-")
            default = defaults.get(name, declared.default)
            notes = "; ".join(
                filter(None, (declared.constraint, default and f"default: {default}"))
            )
            text = help_of(name, group) + f" ({notes})" * bool(notes)
            if isinstance(default, bool):
                add(f"--{flag}", dest=name, action="store_const", const=True, help=text)
                add(f"--no-{flag}", dest=name, action="store_const", const=False)
            else:
                is_repeated = declared.flag and isinstance(default, (list, dict))
                action = "append" if is_repeated else "store"
                add(f"--{flag}", dest=name, action=action, metavar="VALUE", help=text)


def flags_of(arguments: argparse.Namespace, group: type[Group]) -> dict[str, Any]:
    """Those that are given. A bad value's message names the flag."""
    return {
        name: replace(declared, name=declared.flag or name).parse(value)
        for name, declared in declared_in(group).items()
        if (value := getattr(arguments, name, None)) is not None
    }


def config_of(
    arguments: argparse.Namespace, base: Config | None = None, **overrides: Any
) -> Config:
    """A flag replaces the value in `base`, or adds to a mapping there."""
    flags = flags_of(arguments, Config)
    for name in (name for name in flags if base and isinstance(SETTINGS[name].default, dict)):
        flags[name] = {**getattr(base, name), **flags[name]}
    if not base and "calibration" in flags and overrides.get("calibration") != "":
        flags["calibration_topic"] = topic_of(arguments)
    return (base or Config()).overridden({**flags, **overrides})


def topic_of(arguments: argparse.Namespace) -> str | None:
    return str(arguments.topics[0]) if arguments.topics else None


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


def load_model(arguments: argparse.Namespace, **overrides: Any) -> LoadedModel:
    with progress_bar():
        return LoadedModel(config_of(arguments, **overrides))


def other_model(name: str) -> dict[str, Any]:
    """Overrides for a second model, since what describes the first does not describe it."""
    return {"model": name, "description": "", "labels": "", "input_size": ""}


def check_measured_precision(loaded: LoadedModel, asked: str | None) -> None:
    """Figures must not pass for those of a precision that did not run."""
    asked = asked and SETTINGS["precision"].parse(asked)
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
