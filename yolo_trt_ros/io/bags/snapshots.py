"""The last seconds of a node's messages in memory, and as bags in a folder of limited size."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Union

import yaml

from yolo_trt_ros.io.bags.writer import bag_writer, notes_of
from yolo_trt_ros.system.child import call_in_child

SNAPSHOT_NOTE = "yolo_trt_ros.snapshot"  # it holds the node's name
PARAMETER_FILE = "parameters.yaml"
# What 3D needs is kept this much longer, since it may come before its image.
LEAD_SECONDS = 1.0
MAX_LATCHED, OVERHEAD_BYTES = 1000, 300
Message = Union[bytes, memoryview]


@dataclass
class Recorded:
    topic: str
    type: str
    nanoseconds: int
    size: int
    message: Message | None  # None until it is ready
    frame: Hashable = None  # the camera and the stamp of an image, or of its result
    is_image: bool = False
    seconds: float = 0.0
    finish: Callable[[Message], Message] | None = None  # for the writer to call

    @classmethod
    def of(cls, topic: str, type_name: str, nanoseconds: int, message: Message) -> Recorded:
        return cls(topic, type_name, nanoseconds, len(message), message)


class Recording:
    """Any thread may add to it."""

    def __init__(self, seconds: float, room: int) -> None:
        self._seconds, self._room, self._size = seconds, room, 0
        self._entries: deque[Recorded] = deque()
        self._latched: dict[Hashable, Recorded] = {}
        self._lock = threading.Lock()

    def add(self, entry: Recorded) -> None:
        """Only an image makes others too old, so those of a camera that has stopped stay."""
        with self._lock:
            entry.seconds, entry.size = time.monotonic(), entry.size + OVERHEAD_BYTES
            self._entries.append(entry)
            self._size += entry.size
            oldest = (entry.seconds - self._seconds - LEAD_SECONDS) * entry.is_image
            while self._entries and (self._size > self._room or self._entries[0].seconds < oldest):
                self._size -= self._entries.popleft().size

    def latch(self, key: Hashable, entry: Recorded) -> None:
        """It replaces the one of that key, and comes first in every snapshot."""
        with self._lock:
            self._latched.pop(key, None)
            self._latched[key] = entry
            if len(self._latched) > MAX_LATCHED:
                del self._latched[next(k for k in self._latched if not isinstance(k, str))]

    def taken(self) -> list[Recorded]:
        """Nothing if there is no image. No result comes without its image."""
        with self._lock:
            latched, entries = list(self._latched.values()), list(self._entries)
        images = [each for each in entries if each.is_image and each.message]
        frames = {
            each.frame for each in images if each.seconds >= images[-1].seconds - self._seconds
        }
        kept = [
            each
            for each in entries
            if each.message and (each.frame is None or each.frame in frames)
        ]
        start = min((each.nanoseconds for each in kept), default=0)
        return [*(replace(each, nanoseconds=start) for each in latched), *kept] if frames else []


def _files_of(bag: Path) -> set[Path]:
    return {bag / name for name in (f"{bag.name}.mcap", "metadata.yaml", PARAMETER_FILE)}


def _make_room(folder: Path, node: str, room: int, newest: Path) -> None:
    """One that was renamed or added to is the user's now."""
    ours = [
        bag
        for bag in folder.glob("snapshot_*")
        if notes_of(bag).get(SNAPSHOT_NOTE) == node
        and not bag.is_symlink()
        and set(bag.iterdir()) == _files_of(bag)
    ]
    for bag in sorted(ours, key=lambda each: (each == newest, each.name), reverse=True):
        room -= sum(file.stat().st_size for file in _files_of(bag))
        if room < 0 and bag != newest:
            for file in _files_of(bag):
                file.unlink()
            bag.rmdir()


def _write(
    path: Path,
    node: str,
    types: Mapping[str, str],
    parameters: Mapping[str, Any],
    room: int,
    messages: Iterable[tuple[Any, bytes]],
) -> None:
    text = yaml.safe_dump(
        {"/**": {"ros__parameters": parameters}}, allow_unicode=True, default_flow_style=None
    )
    with bag_writer(path, "mcap", types, {SNAPSHOT_NOTE: node}, {PARAMETER_FILE: text}) as write:
        for (topic, nanoseconds, finish), message in messages:
            write(topic, nanoseconds, finish(message) if finish else message)
    _make_room(path.parent, node, room, path)


def write_snapshot(
    folder: Path, node: str, entries: Sequence[Recorded], parameters: Mapping[str, Any], room: int
) -> Path:
    """In another process, since a thread would keep the frames waiting for the GIL."""
    seconds, fraction = divmod(time.time_ns() // 10**6, 1000)
    date = time.strftime("%Y-%m-%d_%H-%M-%S", time.gmtime(seconds))
    path = folder / f"snapshot_{date}-{fraction:03}"
    types = {each.topic: each.type for each in entries}
    messages = (
        ((each.topic, each.nanoseconds, each.finish), each.message)
        for each in entries
        if each.message and each.type == types[each.topic]
    )
    call_in_child(_write, path, node, types, parameters, room, stream=messages, is_nice=True)
    return path
