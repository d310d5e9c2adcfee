"""The models, engines and frame that all parts of the benchmark share."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmark.measuring import busy_photo
from yolo_trt_ros import Detector, Frame
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.runners.runner import Request
from yolo_trt_ros.settings.config import Config

MAIN = "yolov8n-seg"
MODELS = {MAIN: "yolov8", "yolov5n": "yolov5", "yolov5n-seg": "yolov5", "yolox_nano": "yolox"}
BATCHES = (1, 4, 8)
FITTED = "640x384"  # as the node fits a 640x640 input to a 720p camera


def load(model: Path, **settings: Any) -> LoadedModel:
    """As a Detector would, for the parts that look inside."""
    return LoadedModel(Config(model, **settings))


def relaunch(
    loaded: LoadedModel, frames: list[Frame], masks: bool, times: int
) -> Callable[[], None]:
    """A job that runs the frames' CUDA graph so often, with no copy and no host work."""
    runner = loaded.runner
    submission = runner.submit([Request(frame, loaded.selection, masks) for frame in frames])
    runner.collect(submission)
    graph = submission.slot.graphs[len(frames), not masks and bool(runner.network.boxes_only)]

    def job() -> None:
        for _ in range(times):
            graph.launch()
        loaded.runner.network.stream.synchronize()

    return job


class Workload:
    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder = data, folder

    def model(self, name: str) -> Path:
        return self.data / "models" / f"{name}.onnx"

    def engine(self, name: str, batch: int = 1, size: str = "model") -> Path:
        """With the export's own inputs and outputs, as the peers run it."""
        path = self.folder / f"{name}-{batch}-{size}.engine"
        if not path.exists():
            model = self.model(name) if batch == 1 else self.with_dynamic_batch(name, path)
            flags = ["--batch", str(batch), "--input-size", size, "-o", path]
            command = [sys.executable, "-m", "yolo_trt_ros", "build", model, *flags]
            subprocess.run(command, check=True, capture_output=True)
        return path

    def with_dynamic_batch(self, name: str, beside: Path) -> Path:
        """The export's reshapes start with a literal 1; a 0 there keeps whatever the batch is."""
        model = onnx.load(self.model(name))
        shapes = {node.input[1] for node in model.graph.node if node.op_type == "Reshape"}
        for tensor in (tensor for tensor in model.graph.initializer if tensor.name in shapes):
            shape = np.append(0, onnx.numpy_helper.to_array(tensor)[1:])
            tensor.CopyFrom(onnx.numpy_helper.from_array(shape, tensor.name))
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        del model.graph.value_info[:]
        onnx.save(model, beside.with_suffix(".onnx"))
        return beside.with_suffix(".onnx")

    @cached_property
    def picture(self) -> np.ndarray:
        """Also kept as a file, for the benchmark's other processes."""
        path = self.folder / "picture.npy"
        if not path.exists():
            np.save(path, busy_photo(self.data, Detector(self.model(MAIN), "onnxruntime")))
        return np.load(path)
