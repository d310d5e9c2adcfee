"""yolo_trt compare"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from yolo_trt_ros.cli.shared import common
from yolo_trt_ros.cli.shared.common import print_table
from yolo_trt_ros.cli.shared.inputs import refuse_overwriting
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.bags.finding import bags_by_name, holds_bags
from yolo_trt_ros.io.bags.reader import open_bag
from yolo_trt_ros.offline.comparison.compare import (
    CLASS_COLUMNS,
    BagComparison,
    Verdict,
)
from yolo_trt_ros.offline.comparison.differences import Limits
from yolo_trt_ros.offline.comparison.reports import html_page, junit_xml
from yolo_trt_ros.system.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("reference", type=common.user_path, help="a result bag, or a folder of them")
    flag("candidate", type=common.user_path, help="another")
    common.add_path(parser, "--junit", "FILE", "write JUnit XML")
    common.add_path(parser, "--html", "FILE", "write a page with the worst frames")
    common.add_flags(parser, Limits)


def _verdicts(comparison: BagComparison, paths: Sequence[Path], name: str) -> list[Verdict]:
    with open_bag(paths[0]) as reference, open_bag(paths[1]) as candidate:
        return list(comparison.verdicts(reference, candidate, name))


def _of_folders(
    comparison: BagComparison, folders: Sequence[Path]
) -> tuple[list[Verdict], dict[str, Sequence[Path]]]:
    """With the pairs of bags by their name. A bad one fails alone."""
    reference, candidate = (bags_by_name([folder]) for folder in folders)
    verdicts: list[Verdict] = []
    pairs: dict[str, Sequence[Path]] = {}
    for name in sorted({*reference, *candidate}):
        try:
            if name not in reference or name not in candidate:
                side = "reference" if name in reference else "candidate"
                raise InputError(f"the bag is only in the {side}")
            pairs[name] = (reference[name], candidate[name])
            verdicts += _verdicts(comparison, pairs[name], name)
        except InputError as error:
            verdicts.append(Verdict("", "every frame", str(error), name))
    return verdicts, pairs


def run(arguments: argparse.Namespace) -> int:
    paths = (arguments.reference, arguments.candidate)
    every_bag = [bag for path in paths for bag in bags_by_name([path]).values()]
    refuse_overwriting(argparse.Namespace(bag=every_bag), arguments.junit, arguments.html)
    limits = Limits(**common.flags_of(arguments, Limits))
    comparison = BagComparison(limits)
    if all(map(holds_bags, paths)):
        verdicts, pairs = _of_folders(comparison, paths)
    elif any(map(holds_bags, paths)):
        raise InputError("one is a folder of bags and the other is not; give two of a kind")
    else:
        verdicts, pairs = _verdicts(comparison, paths, ""), {"": paths}
    failures = [verdict for verdict in verdicts if verdict.problem]
    for verdict in failures:
        print(verdict)
    if failures:
        print_table(CLASS_COLUMNS, comparison.by_class())
    if arguments.junit:
        write_atomically(arguments.junit, junit_xml(verdicts))
    if arguments.html:
        write_atomically(arguments.html, html_page(verdicts, comparison.by_class(), pairs, limits))
    if comparison.not_compared:
        print("not compared, since the reference lacks them:", *sorted(comparison.not_compared))
    print(f"{len(failures)} of {len(verdicts)} messages differ")
    return 1 if failures else 0
