"""Cuts detections out of their frame, and adds a classifier's answer to each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.core.errors import non_finite_output
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.models.classes import Selection
from yolo_trt_ros.models.classifier import ClassifierModel
from yolo_trt_ros.models.preprocessing import Placement, place
from yolo_trt_ros.models.views.view import Region, View
from yolo_trt_ros.runners.cpu.letterbox import letterbox


class Crops(Protocol):
    def run(self, pixels: Any, placements: Sequence[Placement]) -> np.ndarray:
        """The classifier's output for each. `pixels` is the frame as its runner holds it."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Classifier:
    model: ClassifierModel
    crops: Crops
    is_chosen: np.ndarray  # for each of the detector's classes

    def classify(self, result: Result, selection: Selection, turns: int, pixels: Any) -> Result:
        is_strong = result.scores > selection.thresholds[result.class_ids]
        rows = np.flatnonzero(self.is_chosen[result.class_ids] & is_strong)
        ids, scores = np.full(len(result), -1), np.zeros(len(result), np.float32)
        if len(rows):
            outputs = self.crops.run(pixels, self._placements(result, rows, turns))
            if not np.isfinite(outputs).all():
                raise non_finite_output()
            probabilities = self.model.probabilities(outputs)
            ids[rows], scores[rows] = probabilities.argmax(1), probabilities.max(1)
        labels = [self.model.names[k] if k >= 0 else "" for k in ids.tolist()]
        return replace(result, refined_ids=ids, refined_scores=scores, refined_labels=labels)

    def _placements(self, result: Result, rows: np.ndarray, turns: int) -> list[Placement]:
        size, geometry = (result.width, result.height), self.model.geometry
        low = np.floor(result.boxes[rows, :2]).astype(int).clip(0, np.subtract(size, 1))
        high = np.ceil(result.boxes[rows, 2:]).astype(int).clip(low + 1, size)
        views = (View(size, Region(*box), turns) for box in np.hstack([low, high]).tolist())
        resize = self.model.preprocessing.resize
        return [place(resize, view, (geometry.width, geometry.height)) for view in views]


class CpuCrops:
    def __init__(self, classifier: ClassifierModel, network: Network) -> None:
        self._classifier, self._network = classifier, network
        self._input = np.zeros(classifier.input.shape, classifier.input.dtype)

    def run(self, pixels: np.ndarray, placements: Sequence[Placement]) -> np.ndarray:
        classifier, batch, outputs = self._classifier, len(self._input), []
        for first in range(0, len(placements), batch):
            for at, image in zip(placements[first : first + batch], self._input):
                letterbox(pixels, at, classifier.preprocessing, classifier.input, image)
            found = self._network.run({classifier.input.name: self._input})
            outputs.append(found[classifier.output.name].copy())
        return np.concatenate(outputs)[: len(placements)]

    def close(self) -> None:
        """Nothing here outlives its references."""
