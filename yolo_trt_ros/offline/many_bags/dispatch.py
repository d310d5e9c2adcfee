"""Hands bags to workers. A worker that dies is replaced, and its bag is tried again."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from queue import Empty, SimpleQueue

from yolo_trt_ros.offline.many_bags.job import FAILED, BagReport, Job, scratch_for
from yolo_trt_ros.offline.many_bags.workers import Pool, Remote, WorkerDied

TRIES = 3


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
