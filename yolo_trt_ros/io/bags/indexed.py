"""Reads a whole storage file through its index. Damage surfaces as any error."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from yolo_trt_ros.core.frame import NewMemory
from yolo_trt_ros.io.bags.plain_mcap import is_plain, plain_records
from yolo_trt_ros.io.bags.salvage import Record
from yolo_trt_ros.io.bags.storage_files import is_ros_1_bag, under_a_plain_name
from yolo_trt_ros.system.extras import require


def _mcap_reader(stream: BinaryIO) -> Any:
    return require("mcap.reader", "reading a bag").make_reader(stream)


def _is_foreign_mcap(file: Path) -> bool:
    """As Foxglove's tools write it. rosbags reads only the profile ros2."""
    if file.suffix != ".mcap":
        return False
    with file.open("rb") as stream:
        header = _mcap_reader(stream).get_header()
    return bool(header.profile != "ros2")


def _ros_1_names(connection: Any) -> tuple[str, str]:
    """Its topic, which ROS 1 may record without the first slash, and its type."""
    return "/" + connection.topic.lstrip("/"), connection.msgtype.replace("/msg/", "/")


def _type_of(schema: Any) -> str:
    """Foxglove's schemas have one name in several encodings, and we read only protobuf."""
    is_other = schema.name.startswith("foxglove.") and schema.encoding != "protobuf"
    return f"{schema.name} as {schema.encoding}" if is_other else str(schema.name)


def topic_counts(file: Path) -> list[tuple[str, str, int]]:
    """Each topic, its type and its number of messages."""
    if is_ros_1_bag(file):
        with require("rosbags.rosbag1", "reading a bag").Reader(file) as reader:
            return [(*_ros_1_names(each), each.msgcount) for each in reader.connections]
    journal = file.with_name(file.name + "-wal")
    if journal.exists() and journal.stat().st_size:
        raise ValueError("its recorder did not close it")
    if not _is_foreign_mcap(file):
        rosbag2 = require("rosbags.rosbag2", "reading a bag")
        with under_a_plain_name(file) as plain, rosbag2.Reader(plain) as reader:
            return [(c.topic, c.msgtype, c.msgcount) for c in reader.connections]
    with file.open("rb") as stream:
        summary = _mcap_reader(stream).get_summary()
    if not (summary and summary.statistics):
        seen = Counter((record.topic, record.type) for record in records(file, None, {}))
        return [(topic, type_name, count) for (topic, type_name), count in seen.items()]
    types = {key: _type_of(schema) for key, schema in summary.schemas.items()}
    counts = summary.statistics.channel_message_counts
    return [
        (channel.topic, types.get(channel.schema_id, ""), counts.get(key, 0))
        for key, channel in summary.channels.items()
    ]


def records(
    file: Path, topics: Collection[str] | None, into: Mapping[str, NewMemory]
) -> Iterator[Record]:
    if is_ros_1_bag(file):
        with require("rosbags.rosbag1", "reading a bag").Reader(file) as reader:
            wanted = [
                c for c in reader.connections if topics is None or _ros_1_names(c)[0] in topics
            ]
            for connection, time, data in reader.messages(wanted) if wanted else ():
                yield Record(*_ros_1_names(connection), time, data)
        return
    if _is_foreign_mcap(file):
        with file.open("rb") as stream:
            reader = _mcap_reader(stream)
            for schema, channel, message in reader.iter_messages(topics, log_time_order=False):
                yield Record(
                    channel.topic,
                    _type_of(schema) if schema else "",
                    message.log_time,
                    message.data,
                )
        return
    if file.suffix == ".mcap":
        with file.open("rb") as stream:
            summary = _mcap_reader(stream).get_summary()
            if is_plain(stream.fileno(), summary):
                yield from plain_records(stream.fileno(), summary, topics, into)
                return
    rosbag2 = require("rosbags.rosbag2", "reading a bag")
    with under_a_plain_name(file) as plain, rosbag2.Reader(plain) as reader:
        wanted = [c for c in reader.connections if topics is None or c.topic in topics]
        for connection, time, data in reader.messages(wanted) if wanted else ():
            yield Record(connection.topic, connection.msgtype, time, data)
