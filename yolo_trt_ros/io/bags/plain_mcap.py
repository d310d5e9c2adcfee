"""Reads MCAP as `ros2 bag record` writes it, in chunks without compression or checksum.

The libraries copy each image three times under the GIL, along with every other topic in its chunk.
Here the kernel copies it once, outside the GIL.
"""

from __future__ import annotations

import heapq
import os
import struct
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from yolo_trt_ros.core.frame import NewMemory

# What stands before the contents of these records; see mcap.dev/spec.
_CHUNK = struct.Struct("<BQQQQIIQ")  # op, length, start, end, size, CRC, compression, size
_INDEX = struct.Struct("<BQHI")  # op, length, channel, size
_MESSAGE = struct.Struct("<BQHIQQ")  # op, length, channel, sequence, log time, publish time
_MESSAGE_OP, _NOT_IN_THE_LENGTH, _CRC = 5, 9, 5


class Record(NamedTuple):
    topic: str
    type: str
    nanoseconds: int
    data: bytes | memoryview


def _head(file: int, layout: struct.Struct, offset: int) -> tuple[int, ...]:
    return layout.unpack(os.pread(file, layout.size, offset))


def is_plain(file: int, summary: Any) -> bool:
    chunks = summary.chunk_indexes if summary else []
    return (
        any(chunk.message_index_offsets for chunk in chunks)
        and not any(chunk.compression for chunk in chunks)
        and not _head(file, _CHUNK, chunks[0].chunk_start_offset)[_CRC]
    )


def _places(file: int, chunk: Any, channels: Collection[int]) -> Iterator[tuple[int, int, int]]:
    """Each message's time, where its record starts, and where its chunk ends."""
    start = chunk.chunk_start_offset + _CHUNK.size
    end = chunk.chunk_start_offset + chunk.chunk_length
    for channel, offset in chunk.message_index_offsets.items():
        if channel in channels:
            size = min(_head(file, _INDEX, offset)[-1], chunk.message_index_length)
            for time, place in struct.iter_unpack(
                "<QQ", os.pread(file, size, offset + _INDEX.size)
            ):
                yield time, start + place, end


def _record(
    file: int, summary: Any, into: Mapping[str, NewMemory], time: int, start: int, chunk_end: int
) -> Record:
    op, length, channel_id, _, logged, _ = _head(file, _MESSAGE, start)
    end = start + _NOT_IN_THE_LENGTH + length
    if (op, logged) != (_MESSAGE_OP, time) or end > chunk_end:
        raise ValueError(f"the message at byte {start} is not as the index says")
    channel, first = summary.channels[channel_id], start + _MESSAGE.size
    if channel.topic in into and end > first:
        memory = into[channel.topic](end - first).data
        data: bytes | memoryview = memory[: os.preadv(file, [memory], first)]
    else:
        data = os.pread(file, end - first, first)
    return Record(channel.topic, summary.schemas[channel.schema_id].name, time, data)


def plain_records(
    file: int, summary: Any, topics: Collection[str] | None, into: Mapping[str, NewMemory]
) -> Iterator[Record]:
    """By time, although chunks may overlap."""
    channels = {k for k, each in summary.channels.items() if topics is None or each.topic in topics}
    waiting: list[tuple[int, int, int]] = []
    for chunk in sorted(summary.chunk_indexes, key=lambda chunk: chunk.message_start_time):
        while waiting and waiting[0][0] < chunk.message_start_time:
            yield _record(file, summary, into, *heapq.heappop(waiting))
        for place in _places(file, chunk, channels):
            heapq.heappush(waiting, place)
    for place in sorted(waiting):
        yield _record(file, summary, into, *place)
