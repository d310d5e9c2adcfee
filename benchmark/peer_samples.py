"""OpenCV, numpy and pycuda around the same engine, the way samples do it but without their waste:
pinned buffers, FP32 input (numpy casts to half slowly), and masks only within their boxes."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from yolo_trt_ros.backends.tensorrt.engine_file import read_engine
from yolo_trt_ros.backends.tensorrt.network import TensorRtNetwork
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.gpu.memory import PinnedBuffer
from yolo_trt_ros.models.tensors import image_input


def yolox_cells(size: int) -> np.ndarray:
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(size // s) for x in range(size // s)]
    return np.array(cells, np.float32)


class SamplesPipeline:
    def __init__(self, engine: Path, family: str) -> None:
        self._network = network = TensorRtNetwork(read_engine(engine))
        image = image_input(network.inputs)
        self._family, self._size = family, image.shape[-1]
        tensors = (image, *sorted(network.outputs.values(), key=lambda t: len(t.shape)))
        self._host = {
            t.name: PinnedBuffer(t.nbytes).bytes.view(t.dtype).reshape(t.shape) for t in tensors
        }
        self._cells = yolox_cells(self._size)

    def __call__(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        height, width = picture.shape[:2]
        ratio = self._size / max(height, width)
        small = cv2.resize(picture, (round(width * ratio), round(height * ratio)))
        spare = self._size - np.array(small.shape[1::-1])
        pad = spare // 2 * (self._family != "yolox")
        canvas = cv2.copyMakeBorder(
            small,
            pad[1],
            spare[1] - pad[1],
            pad[0],
            spare[0] - pad[0],
            cv2.BORDER_CONSTANT,
            value=(114,) * 3,
        )
        rows, *prototypes = self._infer(canvas)
        boxes, coefficients = self._suppress(rows)
        boxes = ((boxes - np.tile(pad, 2)) / ratio).clip(0, (width, height) * 2)
        if not prototypes:
            return boxes, None
        logits = (coefficients @ prototypes[0].reshape(32, -1)).reshape(
            -1, *prototypes[0].shape[1:]
        )
        labels = np.zeros((height, width), np.uint16)
        for index in reversed(range(len(boxes))):
            left, top, right, bottom = np.ceil(boxes[index]).astype(int).tolist()
            if right > left and bottom > top:
                shift = ((np.array([left, top]) + 0.5) * ratio + pad) / 4 - 0.5
                matrix = np.column_stack([np.eye(2) * ratio / 4, shift])
                flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                inside = (
                    cv2.warpAffine(logits[index], matrix, (right - left, bottom - top), flags=flags)
                    > 0
                )
                np.copyto(labels[top:bottom, left:right], np.uint16(index + 1), where=inside)
        return boxes, labels

    def _infer(self, canvas: np.ndarray) -> list[np.ndarray]:
        network, driver = self._network, the_gpu().driver
        (input_name, images), *outputs = self._host.items()
        planes, scale = (
            (cv2.split(canvas), 1)
            if self._family == "yolox"
            else (cv2.split(canvas)[::-1], 1 / 255)
        )
        for plane, out in zip_equal(planes, images[0]):
            np.multiply(plane, np.float32(scale), out=out)
        driver.memcpy_htod_async(network.address(input_name), images, network.stream)
        network.enqueue(1)
        for name, values in outputs:
            driver.memcpy_dtoh_async(values, network.address(name), network.stream)
        network.stream.synchronize()
        return [values[0] for _, values in outputs]

    def _suppress(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._family == "yolov8":
            rows = rows[:, rows[4:84].max(0) > 0.25].T
            scores, coefficients = rows[:, 4:84], rows[:, 84:]
        else:
            chosen = rows[:, 4] > 0.25
            rows = rows[chosen]
            scores, coefficients = rows[:, 5:85] * rows[:, 4:5], rows[:, 85:]
            if self._family == "yolox":
                cells = self._cells[chosen]
                rows[:, :4] = (
                    np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]
                )
        corner, size = rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]
        kept = cv2.dnn.NMSBoxesBatched(
            np.hstack([corner, size]), scores.max(1), scores.argmax(1), 0.25, 0.45
        )
        kept = np.array(kept, int).ravel()
        return np.hstack([corner, corner + size])[kept], coefficients[kept]
