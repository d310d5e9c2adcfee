"""Reads a storage file from its start until the damage, without the index at its end."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from yolo_trt_ros.system.extras import require


class Record(NamedTuple):
    topic: str
    type: str
    nanoseconds: int
    data: bytes | memoryview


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
