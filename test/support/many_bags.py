"""Folders of bags, and `replay` of them in a process of its own."""

import json
import subprocess
import sys
import time

from support.bags import stored_messages, write_bag
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene


def write_bags(folder, names, frames=4):
    """Each shows another stretch of the scene."""
    for index, name in enumerate(names):
        pictures = [moving_scene(index + k / 10, 160, 120).picture for k in range(min(frames, 20))]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        repeated = [pictures[k % len(pictures)] for k in range(frames)]
        write_bag(folder / name, repeated, ("mcap", "sqlite3")[index % 2])
    return folder


def summary_of(folder):
    return {bag["name"]: bag for bag in json.loads((folder / "summary.json").read_text())["bags"]}


def statuses(folder):
    return {name: bag["status"] for name, bag in summary_of(folder).items()}


def assert_equal_single_replays(cli, bags, results, names, *flags):
    for name in names:
        alone = results.with_name("alone") / name
        assert cli("replay", SAMPLE_MODEL, bags / name, "-o", alone, "--threads", 1, *flags)[0] == 0
        assert stored_messages(results / name) == stored_messages(alone)
    assert not list(results.rglob(".*"))


def start_replay(*arguments, **options):
    command = [sys.executable, "-m", "yolo_trt_ros", "replay", SAMPLE_MODEL, *arguments]
    return subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, **options)


def worker_in_mid_bag(parents, results, seconds=120):
    """The process, among those that `parents` started, that has a result open."""
    import psutil

    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for child in (c for pid in parents for c in psutil.Process(pid).children(recursive=True)):
            try:
                if any(file.path.startswith(f"{results}/.") for file in child.open_files()):
                    return child
            except psutil.NoSuchProcess:
                continue
        time.sleep(0.02)
    return None
