"""A storage file's records: through its index, where damage surfaces as any error; or else
from its start until the damage."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

from yolo_trt_ros.core.frame import NewMemory
from yolo_trt_ros.io.bags.plain_mcap import Record, is_plain, plain_records
from yolo_trt_ros.io.bags.storage_files import is_ros_1_bag, under_a_plain_name
from yolo_trt_ros.system.extras import require


def salvage(file: Path) -> Iterator[Record]:
    return _mcap_records(file) if file.suffix == ".mcap" else _sqlite_records(file)


def _mcap_records(file: Path) -> Iterator[Record]:
    reader = require("mcap.reader", "reading a damaged bag")
    # The caller has reported the damage, which surfaces as any error of the parser.
    with file.open("rb") as stream, suppress(Exception):
        messages = reader.NonSeekingReader(stream).iter_messages(log_time_order=False)
        for schema, channel, message in messages:
            yield Record(
                channel.topic, schema.name if schema else "", message.log_time, message.data
            )


def _sqlite_records(file: Path) -> Iterator[Record]:
    uri = f"{file.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, uri=True)) as database:
        # This lets SQLite read a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema=ON")
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        last = -1
        # One row a query, because a cursor reads ahead and would lose the last good row.
        query = (
            "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"
        )
        while row := database.execute(query, (last,)).fetchone():
            last, topic, time, data = row
            if topic in topics and isinstance(data, bytes):
                name, type_name = topics[topic]
                yield Record(name, type_name, time, data)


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
