"""Engines built on first use. A cache hit imports neither onnx nor onnxruntime."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from yolo_trt_ros.backends.tensorrt.engine_file import (
    EngineFile,
    read_engine,
    read_record,
    record_path,
    write_engine,
)
from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, version_text
from yolo_trt_ros.convert.precision.calibration_cache import looks_like_cache
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.engines.auto_precision import choose, try_engines
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.models.description import TEXT_KEYS
from yolo_trt_ros.models.source import ModelSource
from yolo_trt_ros.settings.groups import AUTO, BuildSettings
from yolo_trt_ros.system.child import POLL_SECONDS, ChildDied, call_in_child, while_waiting
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import digest, files_below, key_of

log = logging.getLogger(__name__)

# By our own names, so that a wrong --cache-dir loses nobody's files.
_OURS = {
    "engine": "engines/" + "[0-9a-f]" * 24 + ".engine",
    "kernels": "kernels/" + "[0-9a-f]" * 32 + ".bin",
    "RTX kernels": "rtx/" + "[0-9a-f]" * 32,
    "fit": "fits/" + "[0-9a-f]" * 24 + ".json",
    "vectors": "vectors/" + "[0-9a-f]" * 32,
    "timings": "timings/" + "[0-9a-f]" * 24 + ".bin",
}
# Raise this whenever a model would be built differently, so that cached engines are built again.
CONVERTER_REVISION = 5
_HASHED_WHOLE_BYTES = 16 << 20
_NOT_IN_THE_ENGINE = ("model", "weights", "names", "class_agnostic", *TEXT_KEYS)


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


def _platform() -> str:
    """Every Orin has the same name, and its power mode turns multiprocessors off."""
    gpu, version = the_gpu(), version_text(import_tensorrt())
    return f"{version} {gpu.name} {gpu.compute_capability} {gpu.multiprocessors}"


def timings_path(cache_dir: Path) -> Path:
    return cache_dir / "timings" / f"{digest(_platform().encode())[:24]}.bin"


def calibration_fingerprint(path: Path) -> list[object]:
    """Large files, such as bags, count by size and time so that start-up stays quick."""
    if not path.exists():
        raise InputError(f"the calibration data {path} does not exist; check the path")
    files = [file for file in files_below(path) if file.is_file()] if path.is_dir() else [path]
    sizes = [file.stat().st_size for file in files]
    if sum(sizes) <= _HASHED_WHOLE_BYTES:
        return [digest(file.read_bytes()) for file in files]
    return [(f.name, size, f.stat().st_mtime_ns) for f, size in zip_equal(files, sizes)]


def cache_key(source: ModelSource, options: BuildSettings, platform: str) -> str:
    files = [source.path, source.weights] if source.kind == "darknet" else [source.path]
    keys = {k: v for k, v in source.description.as_dict().items() if k not in _NOT_IN_THE_ENGINE}
    calibration = options.calibration_path and calibration_fingerprint(options.calibration_path)
    return key_of(
        converter=CONVERTER_REVISION,
        platform=platform,
        files=[digest(file.read_bytes()) for file in files],
        description=keys,
        options={**options.for_the_record(), "calibration": calibration},
    )[:24]


def fit_path(source: ModelSource, options: BuildSettings) -> Path:
    return options.cache_path / "fits" / f"{cache_key(source, options, _platform())}.json"


def _make_engine(source: ModelSource, options: BuildSettings) -> EngineFile:
    require("onnx", "building an engine")
    from yolo_trt_ros.engines.checked_build import make_engine

    return make_engine(source, options, timings_path(options.cache_path))


def summary(engine: EngineFile) -> str:
    record = engine.record
    shares = ", ".join(f"{share:.0%} {name}" for name, share in record["convolutions"].items())
    what = record.get("tailoring") or f"tensors: {', '.join(record['tensors'])}"
    return (
        f"{record['options']['precision']} engine of {len(engine.plan) / 1e6:.1f} MB; "
        f"convolutions: {shares or 'none'}; {what}"
    )


def _build(source: ModelSource, options: BuildSettings) -> EngineFile:
    """In a child: it can be cancelled at once, and takes the builder's memory with it."""
    log.info(
        "building an %s engine of %s; on a Jetson this takes minutes",
        options.precision,
        source.path,
    )
    try:
        engine = call_in_child(_make_engine, source, options)
    except ChildDied as error:
        raise InputError(
            f"the engine build ended with {error}; SIGKILL means that memory ran out (set "
            "`workspace_mb`, add swap); otherwise try another precision or export"
        ) from error
    log.info("built an %s", summary(engine))
    return engine


def _build_fastest(source: ModelSource, options: BuildSettings) -> EngineFile:
    """Each candidate is cached too, so an interrupted choice goes on where it was."""
    if options.calibration_path is None or looks_like_cache(options.calibration_path):
        raise InputError(
            "precision auto compares the precisions on your pictures; set `calibration` "
            "(--calibration) to a folder of them, a video or a bag"
        )
    plain = replace(options, precision="fp32", calibration="", calibration_topic="", dla_core=None)
    engines, failures = {"fp32": cached_engine(source, plain)}, {}
    for precision in ("fp16", "int8"):
        try:
            candidate = replace(options, precision=precision)
            engines[precision] = cached_engine(source, candidate)
        except InputError as error:
            failures[precision] = str(error)
    try:
        figures = call_in_child(try_engines, source, options, engines)
    except ChildDied as error:
        raise InputError(f"timing the engines ended with {error}; name a precision") from error
    if options.dla_core is not None:
        del figures["fp32"]  # it ran on the GPU, only as the reference
    best, reason = choose(figures, failures)
    return replace(engines[best], record={**engines[best].record, "choice": reason})


@contextmanager
def _locked(entry: Path) -> Iterator[None]:
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock = lock_of(entry)
    for attempt in count():
        with suppress(Timeout):
            held = lock.acquire(POLL_SECONDS)
            break
        if not attempt:
            log.info("another process is building this engine; waiting for it")
        while_waiting.get()()
    with held:
        for leftover in entry.parent.glob(f".{entry.stem}.*.partial*"):
            leftover.unlink()
        yield


def _read_entry(entry: Path, source: ModelSource) -> EngineFile | None:
    with suppress(OSError, InputError, KeyError):
        engine = read_engine(entry)
        hashes = engine.record["side_files"].items()
        if all(digest((source.path.parent / name).read_bytes()) == sha for name, sha in hashes):
            return engine
    return None


def cached_engine(
    source: ModelSource,
    options: BuildSettings,
    unless: EngineFile | None = None,
) -> EngineFile:
    """The engine for this model, GPU and TensorRT. `unless` is an entry that failed to load."""
    entry = options.cache_path / "engines" / f"{cache_key(source, options, _platform())}.engine"

    def usable() -> EngineFile | None:
        engine = _read_entry(entry, source)
        return None if engine == unless else engine

    if engine := usable():
        log.info("using the cached engine %s", entry)
        with suppress(OSError):  # for `yolo_trt cache`; many disks do not note a read themselves
            os.utime(entry, ns=(time.time_ns(), entry.stat().st_mtime_ns))
        return engine
    with ExitStack() as held:
        with suppress(OSError):
            held.enter_context(_locked(entry))
        if engine := usable():
            return engine
        if entry.exists():
            log.warning("the cached engine %s is stale or damaged; building it again", entry)
        build = _build_fastest if options.precision == AUTO else _build
        engine = build(source, options)
        try:
            write_engine(entry, engine)
        except OSError as error:
            log.warning(
                "cannot cache the engine (%s), so it will be built at every start; free some "
                "space, or set `cache_dir` to a writable folder",
                error,
            )
        return engine
