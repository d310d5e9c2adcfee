"""An engine on disk: the plan, an Ultralytics header before it, or our record beside it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.system.files import MAX_TEXT_BYTES, digest, read_small, write_atomically

RECORD_VERSION = 1


@dataclass(frozen=True)
class EngineFile:
    plan: bytes
    metadata: dict[str, Any]
    record: dict[str, Any]  # empty for an engine that we did not build

    def parts(self) -> list[EngineFile]:
        """In our cache, the plan may be followed by one for the boxes alone."""
        if not (end := self.record.get("second_plan_at")):
            return [self]
        plans, record = (self.plan[:end], self.plan[end:]), {"tailoring": self.record["tailoring"]}
        return [EngineFile(plan, self.metadata, record) for plan in plans]


def _json_object(text: bytes) -> dict[str, Any] | None:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def split_header(content: bytes) -> tuple[dict[str, Any], bytes]:
    """Ultralytics writes a 4-byte length and that much JSON before the plan."""
    length = int.from_bytes(content[:4], "little")
    if length <= min(len(content) - 4, MAX_TEXT_BYTES):
        header = _json_object(content[4 : 4 + length])
        if header is not None:
            return header, content[4 + length :]
    return {}, content


def record_path(engine: Path) -> Path:
    return engine.with_name(engine.name + ".json")


def read_record(engine: Path) -> dict[str, Any]:
    path = record_path(engine)
    record = (_json_object(read_small(path)) if path.is_file() else None) or {}
    version = record.get("yolo_trt_ros_record")
    if isinstance(version, int) and version > RECORD_VERSION:
        raise InputError(f"{path} is of a later format version; upgrade yolo_trt_ros")
    return record if version == RECORD_VERSION and isinstance(record.get("metadata"), dict) else {}


def read_engine(path: Path) -> EngineFile:
    metadata, plan = split_header(path.read_bytes())
    record = read_record(path)
    if record and record.get("sha256") != digest(plan):
        raise InputError(
            f"{path} differs from the engine that {record_path(path).name} describes: it is cut "
            "short, damaged or was replaced; build it again with `yolo_trt build`, or remove that "
            "record if the engine is meant to be another"
        )
    return EngineFile(plan, record.get("metadata", metadata), record)


def new_engine(plan: bytes, metadata: dict[str, Any], facts: dict[str, Any]) -> EngineFile:
    record = {"yolo_trt_ros_record": RECORD_VERSION, "sha256": digest(plan), **facts}
    return EngineFile(plan, metadata, {**record, "metadata": metadata})


def write_engine(path: Path, engine: EngineFile) -> None:
    # The record goes first: a plan without one would pass for somebody else's engine.
    had_record = record_path(path).exists()
    previous = record_path(path).read_bytes() if had_record else b""
    write_atomically(record_path(path), json.dumps(engine.record, indent=1).encode())
    try:
        write_atomically(path, engine.plan)
    except BaseException:
        if had_record:
            write_atomically(record_path(path), previous)
        else:
            record_path(path).unlink()
        raise
