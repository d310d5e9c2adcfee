"""Runs a reader a few items ahead on another thread, so that reading overlaps inference."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Generator[T, None, None], count: int = 2) -> Generator[T, None, None]:
    def read() -> T | None:
        return next(items, None)

    with ThreadPoolExecutor(1, "reader") as reader:
        pending = deque(reader.submit(read) for _ in range(count))
        try:
            while (item := pending.popleft().result()) is not None:
                pending.append(reader.submit(read))
                yield item
        finally:
            # SQLite wants its connection closed by the thread that opened it.
            reader.submit(items.close)
