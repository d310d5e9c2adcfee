"""Runs a reader a few items ahead on another thread, so that reading overlaps inference."""

from __future__ import annotations

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Generator[T, None, None], count: int = 2) -> Generator[T, None, None]:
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
