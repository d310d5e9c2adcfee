"""Timing, the test frame, and the table of figures and targets."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from yolo_trt_ros import Detector

# The same code moves this much between hosts, so a nearer miss is no regression.
HOST_SPREAD = 0.05
MET, NOT_YET, REGRESSED = "met", "not yet", "REGRESSED"


def interleaved_ms(
    jobs: Mapping[str, Callable[[], object]],
    rounds: int = 10,
    calls: int = 50,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, np.ndarray]:
    """The jobs alternate, so that a machine that drifts treats all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            for call in range(-3, calls):
                started = clock()
                job()
                if call >= 0:
                    times[name].append(1000 * (clock() - started))
    return {name: np.array(values) for name, values in times.items()}


def medians_ms(jobs: Mapping[str, Callable[[], object]], **options: Any) -> dict[str, float]:
    return {name: float(np.median(v)) for name, v in interleaved_ms(jobs, **options).items()}


def busy_photo(data: Path, detector: Detector, detections: int = 20) -> np.ndarray:
    """The photo, at 1280x720, whose number of detections is nearest to that."""
    photos = sorted((data / "coco/photos").glob("*.jpg"))
    pictures = [cv2.resize(cv2.imread(str(photo)), (1280, 720)) for photo in photos]
    counts = np.array([len(result) for result in detector.detect(pictures, masks=False)])
    return pictures[abs(counts - detections).argmin()]


def one_frame(detector: Detector, picture: np.ndarray) -> Callable[[], object]:
    return lambda: detector.detect([picture])[0].instance_mask


@dataclass
class Report:
    figures: dict[str, float] = field(default_factory=dict)
    targets: dict[str, dict[str, object]] = field(default_factory=dict)

    def add(self, group: str, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self.figures[f"{group}: {name}"] = round(value, 4)
            print(f"          {group}: {name} = {value:.4f}", flush=True)

    def target(
        self,
        name: str,
        value: float,
        at_most: float = np.inf,
        at_least: float = -np.inf,
        so_far: float | None = None,
    ) -> None:
        """`so_far` is for a goal that is far from reached: the worst that may be measured."""
        met = bool(at_least <= value <= at_most)
        is_ceiling = at_most < np.inf
        if is_ceiling:
            holds = value <= (so_far or at_most * (1 + HOST_SPREAD))
        else:
            holds = value >= (so_far or at_least * (1 - HOST_SPREAD))
        state = MET if met else NOT_YET if holds else REGRESSED
        limit = f"<= {at_most}" if is_ceiling else f">= {at_least}"
        self.targets[name] = {"value": round(value, 3), "target": limit, "met": met, "state": state}
        print(f"{state:9} {name}: {value:.3f} ({limit})", flush=True)

    def conclude(self) -> int:
        """Lists the goals not yet met apart from what regressed; only that fails the run."""
        for state, heading in ((NOT_YET, "Goals not yet met"), (REGRESSED, "Regressed")):
            rows = [(name, t) for name, t in self.targets.items() if t["state"] == state]
            print(f"{heading}: {len(rows) or 'none'}")
            for name, target in rows:
                print(f"  {name}: {target['value']} ({target['target']})")
        return int(any(target["state"] == REGRESSED for target in self.targets.values()))
