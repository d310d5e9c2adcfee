"""python -m benchmark.soak [FRAMES]: the node for 100,000 frames, with model swaps and size
changes.

Every answer is checked against the truth of the frame whose stamp it carries. The swaps all
fall into the first half, so that growth by the swap and growth by the frame show apart.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pynvml
import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, LabelInfo

from benchmark.through_ros import PROFILE, private_ros, running
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.io.image_message import read_image, write_image
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import CLASS_NAMES, moving_scene
from yolo_trt_ros.system.process import keep_freed_memory

SIZES = ((160, 120), (256, 192), (200, 150), (320, 180))
SCENES = [moving_scene(1.7 * k, *SIZES[k % len(SIZES)]) for k in range(23)]
COVERED = [scene.masks.any(0).ravel() for scene in SCENES]
WINDOW, SWAPS = 8, 20
MAX_GROWTH_MB = {"with swaps": 30, "without": 2}


class Soak(Node):
    def __init__(self) -> None:
        super().__init__("soak")
        self.camera = self.create_publisher(Image, "image", 2 * WINDOW)
        self.parameters = self.create_client(SetParameters, "yolo/set_parameters")
        self.create_subscription(Detection2DArray, "yolo/detections", self._on_detections, 100)
        self.create_subscription(Image, "yolo/instance_mask", self._on_mask, 100, raw=True)
        self.create_subscription(LabelInfo, "yolo/label_info", self._on_model, 10)
        self.create_timer(1, lambda: None)  # wakes the loop if the node falls silent
        self.answers = self.masks = self.wrong = self.models = 0

    def swap_to(self, path: Path) -> None:
        model = Parameter("model", value=str(path)).to_parameter_msg()
        self.parameters.call_async(SetParameters.Request(parameters=[model]))

    def _on_model(self, _: LabelInfo) -> None:
        self.models += 1

    def _on_detections(self, array: Detection2DArray) -> None:
        scene, found = SCENES[array.header.stamp.sec % len(SCENES)], np.full((3, 2), np.inf)
        for detection in array.detections:
            centre = detection.bbox.center.position
            found[CLASS_NAMES.index(detection.results[0].hypothesis.class_id)] = centre.x, centre.y
        in_order = array.header.stamp.sec == self.answers
        self.wrong += not (
            in_order and abs(found - (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2).max() < 4
        )
        self.answers += 1

    def _on_mask(self, message: bytes) -> None:
        header, image = read_image(message)
        truth, found = (
            COVERED[header.sec % len(SCENES)],
            np.frombuffer(image.data, np.uint16) > 0,
        )
        self.wrong += found.size != truth.size or np.count_nonzero(
            found ^ truth
        ) > 0.3 * np.count_nonzero(truth)
        self.masks += 1


def _memory_mb(pid: int) -> tuple[float, float]:
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    on_gpu = sum(process.usedGpuMemory for process in processes if process.pid == pid)
    return psutil.Process(pid).memory_info().rss / 1e6, on_gpu / 1e6


def _feed(soak: Soak, pid: int, frames: int, models: list[Path]) -> list[tuple[float, float]]:
    executor, sent, samples = SingleThreadedExecutor(), 0, []
    executor.add_node(soak)
    while not (soak.camera.get_subscription_count() and soak.parameters.service_is_ready()):
        executor.spin_once(timeout_sec=0.1)
    time.sleep(2)
    executor.spin_once(timeout_sec=0)
    progress = time.monotonic()
    while min(soak.answers, soak.masks) < frames and time.monotonic() - progress < 30:
        while sent < min(frames, min(soak.answers, soak.masks) + WINDOW):
            soak.camera.publish(
                write_image(Header(sent, 0, b""), SCENES[sent % len(SCENES)].picture, "bgr8")
            )
            sent, progress = sent + 1, time.monotonic()
            if sent % (frames // (2 * SWAPS)) == 0:
                samples.append(_memory_mb(pid))
                print(f"{sent} frames, {soak.wrong} wrong, MB {np.round(samples[-1])}", flush=True)
                if len(samples) <= SWAPS:
                    soak.swap_to(models[len(samples) % 2])
        executor.spin_once()
    return samples


def main(frames: int) -> int:
    keep_freed_memory()
    os.environ.update(private_ros(), FASTRTPS_DEFAULT_PROFILES_FILE=str(PROFILE))
    pynvml.nvmlInit()
    rclpy.init(args=[])
    soak = Soak()
    node = [
        "-m",
        "yolo_trt_ros.ros.main",
        "--ros-args",
        "-p",
        f"model:={SAMPLE_MODEL}",
        "-p",
        "queue:=all",
    ]
    with tempfile.TemporaryDirectory() as folder, running(node, {}) as process:
        samples = _feed(
            soak, process.pid, frames, [SAMPLE_MODEL, Path(shutil.copy(SAMPLE_MODEL, folder))]
        )
    host, gpu = np.array(samples).T
    print(f"{soak.answers} arrays, {soak.masks} masks, {soak.wrong} wrong, {soak.models} models")
    print(f"host MB: {host.round(1).tolist()}\nGPU MB: {gpu.round(1).tolist()}")
    passed = soak.answers == soak.masks == frames and not soak.wrong and gpu.min() > 0
    for (half, limit), values in zip_equal(MAX_GROWTH_MB.items(), np.array_split(samples, 2)):
        # A sample may fall into a swap, when two models are loaded; so lows are compared.
        growth = values[-4:].min(0) - values[2:6].min(0)
        print(f"growth {half}: host {growth[0]:.1f} MB, GPU {growth[1]:.1f} MB")
        passed &= growth.max() < limit
    print("PASSED" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000))
