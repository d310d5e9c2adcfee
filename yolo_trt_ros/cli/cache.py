"""yolo_trt cache"""

from __future__ import annotations

import argparse
import logging
import math
import time
from itertools import accumulate

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.common import print_table
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.engines.cache import Entry, cache_entries
from yolo_trt_ros.settings.config import Config
from yolo_trt_ros.settings.declaration import help_of
from yolo_trt_ros.system.files import default_cache_dir

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("action", nargs="?", choices=("list", "prune"), default="list")
    flag(
        "--older-than",
        type=common.amount,
        metavar="DAYS",
        help="prune what was not used for so long",
    )
    flag(
        "--max-mb",
        type=common.amount,
        metavar="MB",
        help="prune the longest unused down to this size",
    )
    flag("--all", action="store_true", help="prune everything")
    common.add_path(parser, "--cache-dir", "DIR", help_of("cache_dir", Config))


def _unwanted(entries: list[Entry], arguments: argparse.Namespace) -> list[Entry]:
    days, megabytes = (
        math.inf if v is None else v for v in (arguments.older_than, arguments.max_mb)
    )
    return [
        entry
        for entry, total in zip(entries, accumulate(entry.size for entry in entries))
        if arguments.all or total > megabytes * 1e6 or entry.last_used < time.time() - 86400 * days
    ]


def run(arguments: argparse.Namespace) -> int:
    folder, prunes = arguments.cache_dir or default_cache_dir(), arguments.action == "prune"
    if prunes != (arguments.all or (arguments.older_than, arguments.max_mb) != (None, None)):
        raise InputError("give `prune` together with --older-than DAYS, --max-mb MB or --all")
    entries = cache_entries(folder)
    if prunes:
        unwanted = _unwanted(entries, arguments)
        entries = [entry for entry in unwanted if entry.remove()]
        if len(entries) < len(unwanted):
            log.warning("an engine that is being built stays")
    rows = (
        (e.kind, f"{e.size / 1e6:.1f}", time.strftime("%F", time.localtime(e.last_used)), e.about)
        for e in entries
    )
    if entries:
        print_table(("kind", "MB", "last used", "made from"), rows)
    size = f"{len(entries)} entries, {sum(entry.size for entry in entries) / 1e6:.1f} MB"
    print(f"removed {size} from {folder}" if prunes else f"{size} in {folder}")
    return 0
