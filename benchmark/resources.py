"""The CPU path's overhead, start-up time and GPU memory."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np

from benchmark.measuring import Report, medians_ms, one_frame
from benchmark.workload import MAIN, Workload, load
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.engine_file import read_engine
from yolo_trt_ros.backends.tensorrt.network import TensorRtNetwork, kernels_path
from yolo_trt_ros.core.frame import Frame, Header
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.io.image_message import write_image
from yolo_trt_ros.models.tensors import zeros_for
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.system.files import default_cache_dir
from yolo_trt_ros.system.process import keep_freed_memory

LOAD_ONLY = """
import pathlib, sys
from yolo_trt_ros.backends.tensorrt.versions import context_maker, import_tensorrt
from yolo_trt_ros.system.files import read_cached
trt = import_tensorrt()
runtime = trt.Runtime(logger := trt.Logger())
engine = runtime.deserialize_cuda_engine(plan := open(sys.argv[1], "rb").read())
compiled = read_cached(pathlib.Path(sys.argv[2]))
new_context, kernels = context_maker(trt, engine, compiled)
assert new_context()
"""
FIRST_FRAME = """
import sys, numpy
from yolo_trt_ros import Detector
Detector(sys.argv[1]).detect([numpy.zeros((720, 1280, 3), "uint8")])
"""


def cpu(work: Workload, report: Report) -> None:
    import onnxruntime

    for threads in [count for count in (2, 4) if count <= (os.cpu_count() or 2)]:
        detector = Detector(work.model(MAIN), "onnxruntime", threads=threads)
        model, options = (
            load(work.model(MAIN), backend="onnxruntime").model,
            onnxruntime.SessionOptions(),
        )
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(str(work.model(MAIN)), options)
        feed = {"images": input_tensor(Frame(work.picture), model.preprocessing, model.input)}
        jobs = {"ours": one_frame(detector, work.picture), "bare": partial(session.run, None, feed)}
        report.add(f"CPU, {threads} threads, ms", median := medians_ms(jobs, rounds=2, calls=10))
        report.target(
            f"CPU, {threads} threads: over ONNX Runtime's bare run",
            median["ours"] / median["bare"],
            at_most=1.15,
        )


def messages(work: Workload, report: Report) -> None:
    keep_freed_memory()  # as the node does
    mask, overlay = np.ones((1080, 1920), np.uint16), np.ones((1080, 1920, 3), np.uint8)
    jobs = {
        "mask": partial(write_image, Header(0, 0, b"camera"), mask),
        "overlay": partial(write_image, Header(0, 0, b"camera"), overlay, "rgb8"),
    }
    for name, ms in medians_ms(jobs, rounds=2).items():
        report.target(f"a 1080p {name} put into a message, ms", ms, at_most=1)


def start_up(work: Workload, report: Report) -> None:
    def seconds(script: str, *arguments: object) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", script, *map(str, arguments)], check=True)
        return time.perf_counter() - started

    compiled = kernels_path(default_cache_dir(), read_engine(work.engine(MAIN)), [(1, 3, 640, 640)])
    runs = [
        (seconds(LOAD_ONLY, work.engine(MAIN), compiled), seconds(FIRST_FRAME, work.model(MAIN)))
        for _ in range(3)
    ]
    bare, ours = np.min(runs, 0).tolist()
    report.add("start-up s", {"import and load": bare, "ours, to the first result": ours})
    report.target("start-up beyond importing and loading, s", ours - bare, at_most=1)


@in_context
def memory(work: Workload, report: Report) -> None:
    def used_mb() -> float:
        free, total = the_gpu().driver.mem_get_info()
        return (total - free) / 1e6

    def engine_alone() -> TensorRtNetwork:
        network = TensorRtNetwork(read_engine(work.engine(MAIN)))
        network.run(zeros_for(network.inputs))
        return network

    # The first engine also pays for TensorRT's own set-up.
    held, before = [engine_alone()], used_mb()
    held.append(engine_alone())
    engine = used_mb() - before
    with Detector(work.engine(MAIN)) as detector:
        detector.detect([work.picture] * 4)
        ours = used_mb() - before - 2 * engine
    for network in held:
        network.close()
    report.target("GPU memory of a 720p camera beyond the engine's, MB", ours, at_most=64)
