"""python -m benchmark.chart FIGURES.json CHART.svg. Needs matplotlib."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from yolo_trt_ros.system.files import replacing

MODEL_TITLES = {
    "yolov8n-seg": "YOLOv8n-seg",
    "yolov5n-seg": "YOLOv5n-seg",
    "yolov5n": "YOLOv5n",
    "yolox_nano": "YOLOX-nano",
}
RIVALS = {
    "floor": ("Floor", "#bbbbbb"),
    "ours": ("yolo_trt_ros", "#0072b2"),
    "Ultralytics": ("Ultralytics", "#e69f00"),
    "samples": ("Samples", "#cc79a7"),
}


def _draw_bars(axes: Axes, figures: dict[str, float]) -> None:
    rows = np.arange(len(MODEL_TITLES)) * (len(RIVALS) + 1)
    for place, (rival, (label, colour)) in enumerate(RIVALS.items()):
        times = [figures[f"{model} ms: {rival}"] for model in MODEL_TITLES]
        bars = axes.barh(rows + place, times, 0.9, color=colour, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.set_yticks(rows + (len(RIVALS) - 1) / 2, MODEL_TITLES.values())
    axes.invert_yaxis()


def main(report_path: str, chart_path: str) -> None:
    report = json.loads(Path(report_path).read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "same ids every time"})
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    _draw_bars(axes, report["figures"])
    axes.set_title(f"A 1280x720 frame, FP16. {report['machine']}", fontsize=10)
    axes.set_xlabel("Median ms, from a host image to boxes and masks on the host")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with replacing(Path(chart_path)) as scratch:
        figure.savefig(scratch, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
