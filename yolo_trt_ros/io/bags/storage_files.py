"""Which files of a folder make up a bag."""

from __future__ import annotations

import glob
import logging
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import MAX_TEXT_BYTES
from yolo_trt_ros.system.yaml_file import read_yaml

log = logging.getLogger(__name__)
_STORAGE_FILE = re.compile(r"[^.].*\.(mcap|db3)(\.zstd)?")
_PART = re.compile(r"(.+)_\d+\.(?:mcap|db3)(?:\.zstd)?")
PART_OVERLAP_NANOSECONDS, PART_GAP_NANOSECONDS = 10**9, 10 * 10**9
# rosbags hands SQLite a path as a URI, without quoting it.
URI_CHARACTERS = re.compile(r"[#?%]")


def _in_order(files: Iterable[Path]) -> list[Path]:
    def numbered(file: Path) -> list[str]:
        return [part.zfill(12) for part in re.split(r"(\d+)", file.name)]

    return sorted((file for file in files if _STORAGE_FILE.fullmatch(file.name)), key=numbered)


def _time_span(file: Path) -> tuple[int, int] | None:
    with suppress(Exception):  # a file that is packed or damaged shows none
        if file.suffix == ".mcap":
            with file.open("rb") as stream:
                summary = require("mcap.reader", "reading a bag").make_reader(stream).get_summary()
            return summary.statistics.message_start_time, summary.statistics.message_end_time
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            ends = (f"SELECT {end}(timestamp) FROM messages" for end in ("MIN", "MAX"))
            first, last = (int(database.execute(query).fetchone()[0]) for query in ends)
        return first, last
    return None


def _follow_each_other(parts: list[Path]) -> bool:
    """Two robots' files may be numbered too, but they overlap in time, or lie far apart."""
    spans = list(map(_time_span, parts))
    return all(
        max(a[0], a[1] - PART_OVERLAP_NANOSECONDS) < b[0] < a[1] + PART_GAP_NANOSECONDS
        for a, b in zip(spans, spans[1:])
        if a and b
    )


def recordings_among(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """For files without a metadata.yaml. The parts NAME_0, NAME_1 and so on are known as NAME."""
    groups: dict[Path, list[Path]] = {}
    # A player leaves the unpacked copy of a compressed file beside it.
    for file in {without_suffix(str(each), ".zstd"): each for each in _in_order(files)}.values():
        part = _PART.fullmatch(file.name)
        groups.setdefault(file.with_name(part[1]) if part else file, []).append(file)
    found = {}
    for name, parts in groups.items():
        # The recorder counts from 0, and names the parts after their folder.
        is_numbered = parts[0].name.startswith(f"{name.name}_0.") or name.name == name.parent.name
        is_split = parts[1:] and is_numbered and not name.exists() and _follow_each_other(parts)
        found.update({name: parts} if is_split else {part: [part] for part in parts})
    return found


def _present(path: Path) -> list[Path]:
    folder = path.parent if path.name == "metadata.yaml" else path
    if (folder / "metadata.yaml").is_file():
        return _in_order(folder.iterdir())
    if folder.is_dir():
        found = recordings_among(folder.iterdir())
        return next(iter(found.values())) if len(found) == 1 else []
    if path.is_file():
        return _in_order([path])
    return recordings_among(path.parent.glob(f"{glob.escape(path.name)}_*")).get(path, [])


def is_ros_1_bag(path: Path) -> bool:
    return path.name.lower().endswith((".bag", ".bag.active")) and path.is_file()


def present_files(path: Path) -> list[Path]:
    return [path] if is_ros_1_bag(path) else _present(path)


def is_bag(path: Path) -> bool:
    return bool(present_files(path))


def _listed(metadata: Path) -> list[str]:
    if not metadata.exists():
        log.warning("%s lacks metadata.yaml; reading all its storage files", metadata.parent)
        return []
    try:
        information = read_yaml(metadata, limit=MAX_TEXT_BYTES)["rosbag2_bagfile_information"]
        return [Path(name).name for name in information["relative_file_paths"]]
    except (InputError, KeyError, TypeError) as error:
        log.warning(
            "%s is unreadable (%s); reading all storage files", metadata, one_line(error, 100)
        )
        return []


def storage_files(path: Path) -> tuple[list[Path], list[str]]:
    """Those that the metadata lists, so that a copy beside them is not read too; and the names of
    those that are missing."""
    if is_ros_1_bag(path):
        return [path], []
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a dead link to {os.readlink(path)}; mend or remove it")
    if not (present := _present(path)):
        raise InputError(f"{path} is no ROS 2 bag: it has no .mcap or .db3 file; check the path")
    listed = _listed(present[0].with_name("metadata.yaml")) if present != [path] else []
    by_name = {without_suffix(file.name, ".zstd"): file for file in present}
    wanted = {without_suffix(name, ".zstd") for name in listed}
    missing = sorted(wanted - by_name.keys())
    if not wanted & by_name.keys():
        # Its files were renamed, or the metadata is lost.
        if len(recordings_among(present)) > max(len(wanted), 1):
            raise InputError(f"{path} holds several recordings; give each of its files as a bag")
        return list(by_name.values()), missing[len(by_name) :]
    if others := sorted(by_name.keys() - wanted):
        log.warning(
            "%s: its metadata.yaml does not list %s, so that is left out", path, ", ".join(others)
        )
    return [file for name, file in by_name.items() if name in wanted], missing


@contextmanager
def under_a_plain_name(path: Path) -> Iterator[Path]:
    """The same file or folder, by a path that SQLite does not misread."""
    if not URI_CHARACTERS.search(str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, URI_CHARACTERS.sub("_", path.name))
        link.symlink_to(path.absolute())
        yield link
