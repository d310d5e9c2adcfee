"""From an image published to its detections received, with each party in its own process."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import psutil

from benchmark.measuring import Report
from benchmark.rate_steps import STEP_SECONDS, step_at
from benchmark.workload import BATCHES, FITTED, MAIN, Workload, load

PROFILE = Path(__file__).parents[1] / "config/fastdds_large_images.xml"
OFFERED_RATES = (300, 600, 1000, 1500, 2500)
# Hz. Cameras that run freely pass through all phases, and these do so within a run.
DRIFTS = (0, 0.25, -0.25, 0.5, -0.5, 0.75, -0.75, 1)
NODES = ("-m", "benchmark.ros_nodes")


def private_ros() -> dict[str, str]:
    is_humble = os.environ.get("ROS_DISTRO") == "humble"
    local = (
        {"ROS_LOCALHOST_ONLY": "1"} if is_humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    )
    return {"ROS_DOMAIN_ID": str(51 + os.getpid() % 40), **local}


@contextmanager
def running(
    arguments: list[object], environment: dict[str, str]
) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()


class _Run(NamedTuple):
    arrivals: np.ndarray
    latencies_ms: np.ndarray
    cpu_seconds: float
    stages: dict[str, float]


def _run(
    work: Workload,
    kind: str,
    count: int,
    rates: Sequence[float],
    seconds: float,
    profile: bool,
    parameters: Sequence[str] = (),
    clients: Sequence[Sequence[str]] = (),
) -> _Run:
    """`parameters` are the node's, and each of `clients` is a role with its arguments."""
    names, engine = [f"camera{index}" for index in range(count)], work.engine(MAIN, count)
    ours = ["-m", "yolo_trt_ros.ros.main", "--ros-args", "-p", f"cameras:=[{','.join(names)}]"]
    from_file = (
        f"model:={work.model(MAIN)}",
        f"input_size:={FITTED}",
        f"cache_dir:={work.folder}",
        f"camera0.source:={work.folder / 'video.avi'}",
    )
    node = {
        "empty answers": [*NODES, "echo", *names],
        "Ultralytics": [*NODES, "ultralytics", engine, *names],
        "ours": [*ours, "-p", f"model:={engine}"],
        "source": [*ours, *(word for parameter in from_file for word in ("-p", parameter))],
    }[kind]
    node += [word for parameter in parameters for word in ("-p", parameter)]
    environment = {
        **private_ros(),
        **({"FASTRTPS_DEFAULT_PROFILES_FILE": str(PROFILE)} if profile else {}),
    }
    with ExitStack() as stack:
        subject = psutil.Process(stack.enter_context(running(node, environment)).pid)
        for name, drift in zip(names, DRIFTS):
            own = [rate + drift for rate in rates]
            stack.enter_context(
                running([*NODES, "camera", work.folder / "picture.npy", name, *own], environment)
            )
        for client in clients:
            stack.enter_context(running([*NODES, *client], environment))
        listener = stack.enter_context(running([*NODES, "listener", seconds, *names], environment))
        watchdog = threading.Timer(40, listener.kill)
        watchdog.start()
        stack.callback(watchdog.cancel)
        listener.stdout.readline()
        before = sum(subject.cpu_times()[:2])
        answers, stages = json.loads(listener.stdout.readline())
        return _Run(*np.transpose(answers), sum(subject.cpu_times()[:2]) - before, stages)


def _at_30_hz(work: Workload, kind: str, profile: bool) -> dict[str, float]:
    run = _run(work, kind, 1, [30], 5, profile)
    median, p99 = np.percentile(run.latencies_ms, (50, 99)).tolist()
    cpu_ms = 1000 * run.cpu_seconds / len(run.arrivals)
    return {"median ms": median, "p99 ms": p99, "CPU ms a frame": cpu_ms, **run.stages}


def latency(work: Workload, report: Report) -> None:
    for profile in (False, True):
        name = "ROS, large segment" if profile else "ROS, default DDS"
        found = {
            kind: _at_30_hz(work, kind, profile)
            for kind in ("empty answers", "ours", "Ultralytics")
        }
        for kind, figures in found.items():
            report.add(f"{name}, {kind}", figures)
        empty, ours, peer = found.values()
        report.target(
            f"{name}: ms beyond empty answers", ours["median ms"] - empty["median ms"], at_most=1.5
        )
        for figure in ("median ms", "CPU ms a frame"):
            # With the default DDS, the empty node alone takes over half of the peer's time.
            so_far = 0.85 if figure == "median ms" and not profile else None
            ratio = ours[figure] / peer[figure]
            report.target(f"{name}: {figure} over Ultralytics'", ratio, at_most=0.5, so_far=so_far)


def source(work: Workload, report: Report) -> None:
    """The node reads a video of the frame itself, and stamps each picture once it is decoded."""
    load(work.model(MAIN), input_size=FITTED, cache_dir=work.folder).close()
    codec, size = cv2.VideoWriter_fourcc(*"MJPG"), work.picture.shape[1::-1]
    video = cv2.VideoWriter(str(work.folder / "video.avi"), codec, 30, size)
    for _ in range(450):
        video.write(work.picture)
    video.release()
    report.add("ROS, source", figures := _at_30_hz(work, "source", False))
    beyond = figures["median ms"] - figures["latency total (ms)"]
    report.target("ROS, source: ms beyond the frame's own time", beyond, at_most=1)


def _answered(work: Workload, kind: str, count: int) -> dict[str, float]:
    """Answers a second, for each offered rate."""
    each = [rate / count for rate in OFFERED_RATES]
    run = _run(work, kind, count, each, STEP_SECONDS * len(each), True)
    steps = Counter(step_at(arrival) % len(each) for arrival in run.arrivals)
    return {f"{rate} offered": steps[k] / STEP_SECONDS for k, rate in enumerate(OFFERED_RATES)}


def rates(work: Workload, report: Report) -> None:
    """A flooded transport carries less than it could, so each node's best rate counts."""
    for count in BATCHES:
        found = {kind: _answered(work, kind, count) for kind in ("empty answers", "ours")}
        for kind, answered in found.items():
            report.add(f"ROS, {count} cameras, {kind}, frames/s", answered)
        empty, ours = (max(answered.values()) for answered in found.values())
        report.target(
            f"ROS, {count} cameras: share of the transport's rate", ours / empty, at_least=0.9
        )


def _tail(name: str, run: _Run, seconds: float, report: Report) -> dict[str, float]:
    figures = dict(zip(("median ms", "p99 ms"), np.percentile(run.latencies_ms, (50, 99))))
    figures.update(run.stages, **{"frames/s": len(run.arrivals) / seconds})
    figures["CPU ms a frame"] = 1000 * run.cpu_seconds / len(run.arrivals)
    report.add(name, figures)
    return figures


def _four_cameras(work: Workload, report: Report, *features: str) -> dict[str, float]:
    names = [f"camera{index}" for index in range(4)]
    parameters = ["tracking:=true"] * ("tracking" in features)
    if {"depth", "3D"} & {*features}:
        parameters += [f"{name}.depth_topic:={name}/depth" for name in names]
    topics = ["instance_mask"] * ("masks" in features) + ["detections_3d"] * ("3D" in features)
    clients = [("consumer", name, *topics) for name in names if topics]
    run = _run(work, "ours", len(names), [30], 8, True, parameters, clients)
    return _tail(f"ROS, 4 cameras, {', '.join(features) or 'detections alone'}", run, 8, report)


def everything(work: Workload, report: Report) -> None:
    """Four cameras at 30 Hz, with masks, tracking and 3D from depth; and with none of them."""
    off, on = _four_cameras(work, report), _four_cameras(work, report, "masks", "tracking", "3D")
    report.target("ROS, 4 cameras, everything: frames lost", on["frames lost"], at_most=0)
    report.target(
        "ROS, 4 cameras, everything: p99 over that alone", on["p99 ms"] / off["p99 ms"], 1.5
    )


def each_feature(work: Workload, report: Report) -> None:
    """With "depth", the node receives it, but nobody wants 3D: that is the transport's share."""
    for feature in ("masks", "tracking", "depth", "3D"):
        _four_cameras(work, report, feature)


def snapshots(work: Workload, report: Report) -> None:
    """One camera at 30 Hz, while one snapshot after another is written; and while none is."""
    figures = []
    for name, clients in (("idle", []), ("writing", [["snapshots"]])):
        with tempfile.TemporaryDirectory() as folder:
            run = _run(work, "ours", 1, [30], 10, True, [f"snapshot_dir:={folder}"], clients)
            figures.append(_tail(f"ROS, snapshots, {name}", run, 10, report))
            written = len(list(Path(folder).glob("snapshot_*")))
    report.target("ROS, snapshots: written", written, at_least=2)
    report.target("ROS, snapshots: frames lost", figures[1]["frames lost"], at_most=0)
    for figure in ("median ms", "p99 ms"):
        more = figures[1][figure] - figures[0][figure]
        report.target(f"ROS, snapshots: {figure} more while writing", more, at_most=1)
