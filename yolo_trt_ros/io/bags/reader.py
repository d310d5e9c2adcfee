"""Reads a bag through `rosbags`, file by file, so that a damaged one still gives the rest."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

from yolo_trt_ros.core.errors import InputError, one_line, suggestion
from yolo_trt_ros.core.frame import NewMemory
from yolo_trt_ros.io.bags.message_types import TRANSLATIONS, Translation
from yolo_trt_ros.io.bags.plain_mcap import Record
from yolo_trt_ros.io.bags.records import records, salvage, topic_counts
from yolo_trt_ros.io.bags.storage_files import is_ros_1_bag, storage_files
from yolo_trt_ros.io.image_message import IMAGE_TYPES
from yolo_trt_ros.system.extras import require

log = logging.getLogger(__name__)

T = TypeVar("T")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_MESSAGE_BYTES = 1 << 30


def read_ahead(items: Generator[T, None, None], count: int = 2) -> Generator[T, None, None]:
    """Runs a reader a few items ahead on another thread, so that reading overlaps inference."""
    # Two plain queues, because a bounded one or a future for each item holds the GIL for longer.
    permits: SimpleQueue[bool] = SimpleQueue()
    ready: SimpleQueue[T | None] = SimpleQueue()

    def read() -> None:
        try:
            # SQLite wants its connection closed by the thread that opened it.
            with closing(items):
                while permits.get() and (item := next(items, None)) is not None:
                    ready.put(item)
        finally:
            ready.put(None)

    with ThreadPoolExecutor(1, "reader") as reader:
        try:
            reading = reader.submit(read)
            for _ in range(count):
                permits.put(True)
            while (item := ready.get()) is not None:
                permits.put(True)
                yield item
            reading.result()
        finally:
            permits.put(False)


class BagMessage(NamedTuple):
    topic: str
    nanoseconds: int
    data: bytes | memoryview


class Bag:
    """Messages of ROS 1 and of Foxglove's schemas are given as those of sensor_msgs."""

    def __init__(self, path: Path, scratch: ExitStack) -> None:
        self.path, (stored, missing) = path, storage_files(path)
        self.damage = ""  # why it is not whole, as far as it has been read
        if missing:
            self._note(f"{path} is cut short: it lacks {', '.join(missing)}")
        for library in ("rosbags.rosbag2", "mcap.reader"):
            require(library, "reading a bag")  # here, or its lack would pass for damage
        self._zstd = require("zstandard", "reading a bag")
        self._files = [self._unpacked(file, scratch) for file in stored]
        self.storage = "sqlite3" if self._files[0].suffix == ".db3" else "mcap"
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self._damaged: set[Path] = set()
        self._translations: dict[str, Translation] = {}
        for file in self._files:
            self._list_topics(file)
        if not self.types:
            raise InputError(f"nothing in {path} is readable; record or copy the bag again")

    def _note(self, damage: str) -> None:
        self.damage = self.damage or damage
        log.warning("%s; reading what is readable", damage)

    def _unpacked(self, file: Path, scratch: ExitStack) -> Path:
        if file.suffix != ".zstd":
            return file
        target = Path(scratch.enter_context(tempfile.TemporaryDirectory()), file.stem)
        with file.open("rb") as source, target.open("wb") as sink:
            try:
                self._zstd.ZstdDecompressor().copy_stream(source, sink)
            except self._zstd.ZstdError as error:
                self._note(f"{file} is damaged ({error})")
        return target

    def _list_topics(self, file: Path) -> None:
        try:
            listing = topic_counts(file)
        except Exception as error:  # damage surfaces as any error of the storage libraries
            self._note_damage(file, error)
            seen = Counter((record.topic, record.type) for record in salvage(file))
            listing = [(topic, type_name, count) for (topic, type_name), count in seen.items()]
        for topic, type_name, count in listing:
            if translation := TRANSLATIONS.get(type_name):
                self._translations[topic] = translation
                if type_name.startswith("foxglove."):  # here, or its lack would pass for damage
                    require("foxglove_schemas_protobuf", "reading Foxglove's messages")
            self.types[topic] = translation.type if translation else type_name
            self.counts[topic] += count

    def _note_damage(self, file: Path, error: Exception) -> None:
        if is_ros_1_bag(file):
            raise InputError(
                f"{file} is a ROS 1 bag that is cut short or damaged ({one_line(error, 100)}); "
                "mend a copy with `rosbag reindex`"
            ) from error
        self._damaged.add(file)
        self._note(f"{file} is cut short or damaged ({one_line(error, 100)})")

    def _records(
        self, file: Path, topics: Collection[str], into: Mapping[str, NewMemory]
    ) -> Iterator[Record]:
        given: Counter[str] = Counter()
        if file not in self._damaged:
            try:
                for record in records(file, topics, into):
                    given[record.topic] += 1
                    yield record
                return
            except Exception as error:
                self._note_damage(file, error)
        for record in salvage(file):
            given[record.topic] -= 1
            if record.topic in topics and given[record.topic] < 0:
                yield record

    def messages(
        self, topics: Collection[str], into: Mapping[str, NewMemory] | None = None
    ) -> Generator[BagMessage, None, None]:
        """A topic in `into` is read into that memory, where the storage allows."""
        for file in self._files:
            for topic, _, time, data in self._records(file, topics, into or {}):
                data = self._inflated(data) if data[:4] == _ZSTD_MAGIC else data
                translation = self._translations.get(topic)
                yield BagMessage(topic, time, translation.of(bytes(data)) if translation else data)

    def _inflated(self, data: bytes | memoryview) -> bytes | memoryview:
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
            others = ", ".join(f"{topic} ({kind})" for topic, kind in sorted(self.types.items()))
            raise InputError(
                f"{self.path} has no image topic (Image, CompressedImage or CompressedVideo); "
                f"it has {others}"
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
        hint = f": it is a {self.types[absolute]}" if absolute in self.types else ""
        raise InputError(
            f"{self.path} has no image topic {asked}{hint or suggestion(asked, images)}; it has "
            f"{', '.join(images)}"
        )


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    with ExitStack() as scratch:
        yield Bag(path.expanduser(), scratch)
