"""Reads a rosbag2 through `rosbags`, file by file, so that a damaged one still gives the rest."""

from __future__ import annotations

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from yolo_trt_ros.core.errors import InputError, one_line, suggestion
from yolo_trt_ros.io.bags.salvage import Record, salvage
from yolo_trt_ros.io.image_message import IMAGE_TYPES
from yolo_trt_ros.system.extras import require

log = logging.getLogger(__name__)
_STORAGE_FILE = re.compile(r"[^.].*\.(mcap|db3)(\.zstd)?")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_MESSAGE_BYTES = 1 << 30


class Message(NamedTuple):
    topic: str
    nanoseconds: int
    data: bytes


def _storage_files(path: Path) -> list[Path]:
    def numbered(file: Path) -> list[str]:
        return [part.zfill(12) for part in re.split(r"(\d+)", file.name)]

    folder = path.parent if path.name == "metadata.yaml" else path
    files = folder.iterdir() if folder.is_dir() else [path] if path.is_file() else []
    return sorted((file for file in files if _STORAGE_FILE.fullmatch(file.name)), key=numbered)


def is_bag(path: Path) -> bool:
    return bool(_storage_files(path))


class Bag:
    def __init__(self, path: Path, scratch: ExitStack) -> None:
        self.path, stored = path, _storage_files(path)
        if not stored:
            hint = (
                "convert a ROS 1 bag with rosbags-convert" if path.is_file() else "check the path"
            )
            raise InputError(f"{path} is no ROS 2 bag: it has no .mcap or .db3 file; {hint}")
        self._rosbags = require("rosbags.rosbag2", "reading a bag")
        self._zstd = require("zstandard", "reading a bag")
        self._check_metadata(stored)
        self._files = [self._unpacked(file, scratch) for file in stored]
        self.storage = "mcap" if self._files[0].suffix == ".mcap" else "sqlite3"
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self._damaged: set[Path] = set()
        for file in self._files:
            self._list_topics(file)
        if not self.types:
            raise InputError(f"nothing in {path} is readable; record or copy the bag again")

    def _check_metadata(self, stored: list[Path]) -> None:
        metadata = stored[0].with_name("metadata.yaml")
        if self.path == stored[0]:
            return
        if not metadata.exists():
            log.warning(
                "%s lacks metadata.yaml; reading its %d storage files", self.path, len(stored)
            )
            return
        listed = re.findall(
            r"[^\s/'\"]+\.(?:mcap|db3)(?:\.zstd)?", metadata.read_text(errors="replace")
        )
        if missing := sorted(set(listed) - {file.name.split()[-1] for file in stored}):
            log.warning(
                "%s is cut short: it lacks %s; reading the rest", self.path, ", ".join(missing)
            )

    def _unpacked(self, file: Path, scratch: ExitStack) -> Path:
        if file.suffix != ".zstd":
            return file
        target = Path(scratch.enter_context(tempfile.TemporaryDirectory()), file.stem)
        with file.open("rb") as source, target.open("wb") as sink:
            try:
                self._zstd.ZstdDecompressor().copy_stream(source, sink)
            except self._zstd.ZstdError as error:
                log.warning("%s is damaged (%s); reading what unpacks", file, error)
        return target

    def _list_topics(self, file: Path) -> None:
        try:
            journal = file.with_name(file.name + "-wal")
            if journal.exists() and journal.stat().st_size:
                raise ValueError("its recorder did not close it")
            with self._rosbags.Reader(file) as reader:
                listing = [(c.topic, c.msgtype, c.msgcount) for c in reader.connections]
        except Exception as error:  # damage surfaces as any error of the storage libraries
            self._note_damage(file, error)
            seen = Counter((record.topic, record.type) for record in salvage(file))
            listing = [(topic, type_name, count) for (topic, type_name), count in seen.items()]
        for topic, type_name, count in listing:
            self.types[topic] = type_name
            self.counts[topic] += count

    def _note_damage(self, file: Path, error: Exception) -> None:
        self._damaged.add(file)
        log.warning(
            "%s is cut short or damaged (%s); reading what is readable", file, one_line(error, 100)
        )

    def _records(self, file: Path, topics: Collection[str]) -> Iterator[Record]:
        given: Counter[str] = Counter()
        if file not in self._damaged:
            try:
                with self._rosbags.Reader(file) as reader:
                    wanted = [c for c in reader.connections if c.topic in topics]
                    for connection, time, data in reader.messages(wanted) if wanted else ():
                        given[connection.topic] += 1
                        yield Record(connection.topic, connection.msgtype, time, data)
                return
            except Exception as error:
                self._note_damage(file, error)
        for record in salvage(file):
            given[record.topic] -= 1
            if record.topic in topics and given[record.topic] < 0:
                yield record

    def messages(self, topics: Collection[str]) -> Generator[Message, None, None]:
        for file in self._files:
            for topic, _, time, data in self._records(file, topics):
                yield Message(
                    topic, time, self._inflated(data) if data[:4] == _ZSTD_MAGIC else data
                )

    def _inflated(self, data: bytes) -> bytes:
        """A message that does not inflate is passed on, to be counted as a bad one."""
        try:
            if self._zstd.frame_content_size(data) <= MAX_MESSAGE_BYTES:
                return bytes(self._zstd.decompress(data, MAX_MESSAGE_BYTES))
        except self._zstd.ZstdError:
            pass
        return data

    def image_topic(self, asked: str | None) -> str:
        images = sorted(t for t, kind in self.types.items() if kind in IMAGE_TYPES)
        if not images:
            raise InputError(
                f"{self.path} has no image topic; it has {', '.join(sorted(self.types))}"
            )
        if asked is None and len(images) == 1:
            return images[0]
        if asked is None:
            raise InputError(
                f"{self.path} has several image topics; choose with --topic: {', '.join(images)}"
            )
        absolute = "/" + asked.strip("/")
        for topic in (asked, absolute, f"{absolute}/compressed"):
            if topic in images:
                return topic
        raise InputError(
            f"{self.path} has no image topic {asked}{suggestion(asked, images)}; it has "
            f"{', '.join(images)}"
        )


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    with ExitStack() as scratch:
        yield Bag(path.expanduser(), scratch)
