"""What lies in the engine cache, and its removal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from yolo_trt_ros.backends.tensorrt.engine_file import read_record, record_path
from yolo_trt_ros.core.errors import InputError

# By our own names, so that a wrong --cache-dir loses nobody's files.
_OURS = {
    "engine": "engines/" + "[0-9a-f]" * 24 + ".engine",
    "kernels": "kernels/" + "[0-9a-f]" * 32 + ".bin",
    "RTX kernels": "rtx/" + "[0-9a-f]" * 32,
    "timings": "timings/" + "[0-9a-f]" * 24 + ".bin",
}


def lock_of(entry: Path) -> BaseFileLock:
    """The kernel drops it when its holder dies, so a killed build blocks nobody."""
    return FileLock(entry.with_suffix(".lock"))


class Entry(NamedTuple):
    kind: str
    path: Path
    size: int
    last_used: float
    about: str

    def remove(self) -> bool:
        """False if a build of it is under way."""
        lock = lock_of(self.path)
        with suppress(Timeout), lock.acquire(0) if self.kind == "engine" else nullcontext():
            self.path.unlink(missing_ok=True)
            record_path(self.path).unlink(missing_ok=True)
            return True
        return False


def _about(engine: Path) -> str:
    with suppress(InputError, KeyError, TypeError):
        record = read_record(engine)
        platform = f"{record['tensorrt']} on {record['gpu']}"
        return f"{record['source']}, {record['options']['precision']}, {platform}"
    return "its record is missing or damaged"


def _entries(cache_dir: Path) -> Iterator[Entry]:
    for kind, pattern in _OURS.items():
        for path in cache_dir.glob(pattern):
            with suppress(FileNotFoundError):
                stat, about = path.stat(), _about(path) if kind == "engine" else ""
                yield Entry(kind, path, stat.st_size, max(stat.st_atime, stat.st_mtime), about)


def cache_entries(cache_dir: Path) -> list[Entry]:
    """The last used first."""
    return sorted(_entries(cache_dir), key=lambda entry: -entry.last_used)
