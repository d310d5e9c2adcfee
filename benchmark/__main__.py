"""python -m benchmark DATA [PART...] [--json FILE]. See docs/speed.md for what it needs."""

import argparse
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmark import (
    acting,
    appearance,
    bags,
    choices,
    large_frames,
    latency,
    many_bags,
    prompted,
    resources,
    spatial,
    tailored,
    through_ros,
    throughput,
    tracking,
)
from benchmark.measuring import Report
from benchmark.workload import Workload
from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, version_text
from yolo_trt_ros.gpu.context import the_gpu

# The peers come last: Ultralytics changes the process's thread settings.
PARTS = {
    "floor": latency.floor,
    "loads": latency.loads,
    "tiles": large_frames.tiles,
    "jpeg": large_frames.jpeg,
    "lone-frame": large_frames.lone_frame,
    "tailored": tailored.over_the_floor,
    "semantic": tailored.semantic,
    "tailored-cpu": tailored.on_the_cpu,
    "memory": resources.memory,
    "cameras": throughput.cameras,
    "replay": bags.replay,
    "replay-without-inference": bags.without_inference,
    "many-bags": many_bags.scaling,
    "start-up": resources.start_up,
    "cpu": resources.cpu,
    "messages": resources.messages,
    "choices": choices.choices,
    "3d": spatial.spatial,
    "camera-motion": tracking.camera_motion,
    "street": tracking.street,
    "health": acting.health,
    "acting": acting.on_the_street,
    "appearance": appearance.identities,
    "ros": through_ros.latency,
    "ros-source": through_ros.source,
    "ros-rates": through_ros.rates,
    "ros-everything": through_ros.everything,
    "ros-features": through_ros.each_feature,
    "ros-snapshots": through_ros.snapshots,
    "peers": latency.peers,
    "tailored-peers": tailored.beside_ultralytics,
    "prompted": prompted.beside_transformers,
    "slicer": large_frames.slicer,
}
WITHOUT_GPU = {
    "replay-without-inference",
    "many-bags",
    "cpu",
    "tailored-cpu",
    "messages",
    "choices",
    "3d",
    "camera-motion",
    "street",
    "health",
    "acting",
    "appearance",
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmark", description=__doc__)
    parser.add_argument("data", type=Path, help="the test data; see docs/testing.md")
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--folder", type=Path, help="keep the engines here between runs")
    arguments = parser.parse_args()
    report, parts = Report(), arguments.parts or list(PARTS)
    machine = (
        "CPU"
        if set(parts) <= WITHOUT_GPU
        else f"{the_gpu().name}, {version_text(import_tensorrt())}"
    )
    print(machine)
    with tempfile.TemporaryDirectory() as scratch:
        work = Workload(arguments.data, arguments.folder or Path(scratch))
        report.add("frame", {"width": work.picture.shape[1], "height": len(work.picture)})
        for part in parts:
            PARTS[part](work, report)
    if arguments.json:
        arguments.json.write_text(
            json.dumps({"machine": machine, **asdict(report)}, indent=1) + "\n"
        )
    return report.conclude()


if __name__ == "__main__":
    raise SystemExit(main())
