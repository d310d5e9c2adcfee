"""Hands bags to workers on this machine or on Ray. One that dies is replaced."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Callable, Protocol, Tuple

from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.offline.many_bags.job import FAILED, BagReport, Job, Worker, scratch_for
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.process import keep_freed_memory, usable_cores

STOP_SECONDS = 3
TRIES = 3


class WorkerDied(Exception):
    pass


class Remote(Protocol):
    def run(self, name: str, bag: Path, output: Path) -> BagReport: ...

    def stop(self) -> None: ...


Pool = Tuple[Callable[[], Remote], int]  # what starts a worker, and how many there may be


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)


def _serve(job: Job, connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is for the parent, which then ends us
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that no partial bag is left
    threading.Thread(target=_end_with_parent, daemon=True).start()
    keep_freed_memory()
    worker = Worker(job)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(worker.run(*connection.recv()))


class _Process:
    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(job, theirs), daemon=True)
        with theirs:
            self._process.start()

    def run(self, name: str, bag: Path, output: Path) -> BagReport:
        try:
            self._connection.send((name, bag, output))
            report: BagReport = self._connection.recv()
        except (EOFError, OSError):
            self._process.join(1)
            raise WorkerDied(f"exit code {self._process.exitcode}") from None
        return report

    def stop(self) -> None:
        self._process.terminate()
        self._process.join(STOP_SECONDS)
        self._process.kill()


@contextmanager
def on_this_machine(job: Job, count: int) -> Iterator[Pool]:
    yield partial(_Process, replace(job, cores=max(usable_cores() // count, 1))), count


class _Actor:
    def __init__(self, ray: Any, job: Job, resources: dict[str, float]) -> None:
        self._ray, self._actor = ray, ray.remote(Worker).options(**resources).remote(job)

    def run(self, name: str, bag: Path, output: Path) -> BagReport:
        try:
            report: BagReport = self._ray.get(self._actor.run.remote(name, bag, output))
        except self._ray.exceptions.RayError as error:
            raise WorkerDied(one_line(error, 300)) from None
        return report

    def stop(self) -> None:
        self._ray.kill(self._actor)


def _connect(ray: Any, address: str) -> None:
    host, _, port = address.rpartition("/")[2].rpartition(":")
    try:
        if address != "auto":  # Ray itself would try for a quarter of an hour
            socket.create_connection((host.strip("[]"), int(port)), 5).close()
        ray.init(address, log_to_driver=False, logging_level="error")
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"no Ray cluster answers at {address} ({one_line(error, 200)}); start one with "
            "`ray start --head`, and give its HOST:PORT"
        ) from error


@contextmanager
def on_ray(job: Job, address: str, asked: int | None) -> Iterator[Pool]:
    """One worker for each GPU, or without GPUs for each CPU. More can share the GPUs."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    _connect(ray := require("ray", "--ray"), address)
    try:
        cpus, gpus = (int(ray.cluster_resources().get(kind, 0)) for kind in ("CPU", "GPU"))
        if not (count := min(asked or gpus or cpus, cpus)):
            raise InputError(f"the Ray cluster at {address} has no CPUs; add a node that has")
        resources = {"num_cpus": 1, "num_gpus": (100 // -(-count // gpus)) / 100 if gpus else 0}
        yield partial(_Actor, ray, replace(job, cores=1), resources), count
    finally:
        ray.shutdown()


def _is_there(output: Path) -> bool:
    """Its folder is listed, since NFS remembers for a while that a name was missing."""
    return output.exists() or (output.parent.is_dir() and output in output.parent.iterdir())


class _Lane:
    """One worker after another, on a thread that waits for it."""

    def __init__(self, job: Job, start: Callable[[], Remote], folder: Path) -> None:
        self._job, self._start, self._folder = job, start, folder
        self._worker: Remote | None = None
        self._lock, self._is_stopped = threading.Lock(), False

    def work(
        self, bags: SimpleQueue[tuple[str, Path]], reports: SimpleQueue[BagReport | BaseException]
    ) -> None:
        try:
            while not self._is_stopped:
                reports.put(self._replay(*bags.get_nowait()))
        except Empty:
            self.stop()  # a cluster may need its place for a worker that has to start again
        except BaseException as error:
            reports.put(error)

    def _replay(self, name: str, bag: Path) -> BagReport:
        output, deaths = self._folder / name, []
        for _ in range(TRIES):
            with self._lock:
                if self._is_stopped:
                    break
                worker = self._worker = self._worker or self._start()
            try:
                report = worker.run(name, bag, output)
            except WorkerDied as death:
                deaths.append(f"its worker died ({death})")
                self._drop_worker()
                shutil.rmtree(scratch_for(output), ignore_errors=True)
                # It may have died just after finishing.
                if not (finished := self._job.settled(name, bag, output)):
                    continue
                report = finished
            if report.status != FAILED and not _is_there(output):
                error = f"{output} is only on the worker's machine; use a folder that all share"
                report = BagReport(name, FAILED, error=error, stops_the_run=True)
            report.warnings += [f"{death}, and was replaced" for death in deaths]
            return report
        return BagReport(name, FAILED, error="; ".join(deaths[-1:]) + f", {TRIES} times")

    def _drop_worker(self) -> None:
        with self._lock:
            worker, self._worker = self._worker, None
            if worker:
                worker.stop()

    def stop(self) -> None:
        self._is_stopped = True
        self._drop_worker()


def replay_all(
    job: Job, bags: Mapping[str, Path], folder: Path, pool: Pool
) -> Generator[BagReport, None, None]:
    """In the order in which they end."""
    start, count = pool
    waiting: SimpleQueue[tuple[str, Path]] = SimpleQueue()
    reports: SimpleQueue[BagReport | BaseException] = SimpleQueue()
    for name, bag in bags.items():
        if settled := job.settled(name, bag, folder / name):
            reports.put(settled)
        else:
            waiting.put((name, bag.absolute()))
    lanes = [_Lane(job, start, folder.absolute()) for _ in range(min(count, waiting.qsize()))]
    try:
        for lane in lanes:
            threading.Thread(target=lane.work, args=(waiting, reports), daemon=True).start()
        for _ in bags:
            if isinstance(report := reports.get(), BaseException):
                raise report
            yield report
    finally:
        for lane in lanes:
            lane.stop()
