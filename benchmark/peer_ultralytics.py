"""Ultralytics on the same engine. It is an outside reference: install it yourself."""

from __future__ import annotations

import json
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.peer_samples import yolox_cells
from yolo_trt_ros.backends.tensorrt.engine_file import read_engine
from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, is_rtx
from yolo_trt_ros.models.metadata import trained_size


def _offer_rtx_as_tensorrt() -> None:
    trt = import_tensorrt()
    if is_rtx(trt) and "tensorrt" not in sys.modules:
        stand_in = sys.modules["tensorrt"] = types.ModuleType("tensorrt")
        vars(stand_in).update(vars(trt), __version__="10.13.0")


class UltralyticsPipeline:
    """It reads only YOLOv8's layout, so other families get a few tensor operations on the GPU."""

    def __init__(self, engine: Path, family: str, segments: bool, full_masks: bool = True) -> None:
        _offer_rtx_as_tensorrt()
        from ultralytics import YOLO

        size, task = 416 if family == "yolox" else 640, "segment" if segments else "detect"
        file = read_engine(engine)
        sides = (trained_size(file.metadata) or (size, size))[::-1]
        names = {index: str(index) for index in range(80)}
        header = json.dumps(
            {"task": task, "imgsz": sides, "stride": 32, "batch": 1, "names": names}
        ).encode()
        path = engine.with_name(f"{engine.stem}-with-header.engine")
        path.write_bytes(len(header).to_bytes(4, "little") + header + file.plan)
        self._model, self._full_masks = YOLO(path, task), full_masks and segments
        self._settings = {
            "conf": 0.25,
            "iou": 0.45,
            "imgsz": list(sides),
            "retina_masks": full_masks,
            "verbose": False,
        }
        if family != "yolov8":
            self._model.add_callback(
                "on_predict_start", lambda predictor: _adapt(predictor, family, size)
            )

    def result(self, picture: np.ndarray) -> Any:
        return self._model.predict(picture, **self._settings)[0]

    def __call__(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        result = self.result(picture)
        wanted = self._full_masks and result.masks is not None
        return result.boxes.data.cpu().numpy(), result.masks.data.cpu().numpy() if wanted else None


def _adapt(predictor: Any, family: str, size: int) -> None:
    if "inference" in vars(predictor):
        return
    import torch

    plain, cells = predictor.inference, torch.from_numpy(yolox_cells(size)).cuda()

    def inference(images: Any, *arguments: Any, **options: Any) -> Any:
        outputs = plain(
            images.flip(1) * 255 if family == "yolox" else images, *arguments, **options
        )
        rows, *prototypes = sorted(
            outputs if isinstance(outputs, list) else [outputs], key=lambda t: t.ndim
        )
        boxes = rows[..., :4]
        if family == "yolox":
            boxes = (
                torch.cat([boxes[..., :2] + cells[:, :2], boxes[..., 2:].exp()], 2) * cells[:, 2:]
            )
        rows = torch.cat([boxes, rows[..., 5:85] * rows[..., 4:5], rows[..., 85:]], 2).transpose(
            1, 2
        )
        return [rows, *prototypes] if prototypes else rows

    predictor.inference = inference
