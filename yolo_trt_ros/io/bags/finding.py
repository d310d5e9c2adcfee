"""The bags that a user's paths stand for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.bags.storage_files import is_ros_1_bag, recordings_among
from yolo_trt_ros.system.files import files_below

_SUFFIX = re.compile(r"(?i)\.(mcap|db3|bag)(\.zstd|\.active)?$")


def _may_have_been_a_bag(file: Path) -> bool:
    return not file.exists() and not re.search(r"\.[A-Za-z]{2,4}$", _SUFFIX.sub("", file.name))


def bags_among(files: Iterable[Path]) -> list[Path]:
    """Also a bag that has lost its storage files, and a dead link, so that they are named."""
    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(file.parent, []).append(file)
    bags: list[Path] = []
    above_bags: set[Path] = set()
    for folder, own in sorted(folders.items(), reverse=True):  # the deepest first
        others = [file for file in own if is_ros_1_bag(file) or _may_have_been_a_bag(file)]
        recordings = recordings_among(filter(Path.exists, own))
        is_alone = len(recordings) == 1 and not others and folder not in above_bags
        found = [
            *others,
            *([folder] if is_alone or folder / "metadata.yaml" in own else recordings),
        ]
        above_bags.update(folder.parents if found else ())
        bags += found
    return sorted(bags)


def holds_bags(path: Path) -> bool:
    if not path.is_dir() or (path / "metadata.yaml").is_file():
        return False
    return bags_among(files_below(path)) != [path]


def bags_by_name(paths: Sequence[Path], leaving_out: Path | None = None) -> dict[str, Path]:
    """A bag's name is its path within the folder that was given, less a file's suffix."""
    bags: dict[str, Path] = {}
    for path in paths:
        if holds_bags(path):
            below = bags_among(files_below(path, leaving_out))
            found = {bag: str(bag.relative_to(path)) for bag in below}
            if not found:
                raise InputError(f"{path} is no bag and holds none: no .mcap, .db3 or .bag file")
        else:
            whole = path.resolve()
            found = {path: (whole.parent if whole.name == "metadata.yaml" else whole).name}
        for bag, name in found.items():
            name = _SUFFIX.sub("", name) if bag.is_file() else name
            if bags.setdefault(name, bag).resolve() != bag.resolve():
                raise InputError(
                    f"{bags[name]} and {bag} are both called {name}; give the folder that holds "
                    "them, or rename one"
                )
    return bags
