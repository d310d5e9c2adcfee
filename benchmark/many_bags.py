"""How `replay` scales from one worker to two, start-up included."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time

from benchmark.bags import write_recording
from benchmark.measuring import Report
from benchmark.workload import MAIN, Workload

BAGS, FRAMES = 8, 60


def scaling(work: Workload, report: Report) -> None:
    """Each worker has one CPU thread. RAY_ADDRESS names a cluster to measure too."""
    bags, output = work.folder / "many-bags", work.folder / "many-results"
    for index in range(BAGS):
        write_recording(bags / f"bag-{index}", work, FRAMES)
    command = [sys.executable, "-m", "yolo_trt_ros", "replay", work.model(MAIN), bags, "-o", output]
    command += ["--backend", "onnxruntime", "--threads", "1", "--input-size", "model"]
    pools: dict[str, list[str]] = {"processes": []}
    if address := os.environ.get("RAY_ADDRESS"):
        pools["Ray"] = ["--ray", address]
    for pool, flags in pools.items():
        rates = {}
        for workers in ("1", "2"):
            started = time.perf_counter()
            subprocess.run([*command, *flags, "--jobs", workers], check=True, capture_output=True)
            rates[workers] = BAGS * FRAMES / (time.perf_counter() - started)
            shutil.rmtree(output)
        report.add(f"many bags on {pool}, frames/s by workers", rates)
        report.add(f"many bags on {pool}", {"two workers over one": rates["2"] / rates["1"]})
    shutil.rmtree(bags)
