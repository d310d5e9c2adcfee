"""An evaluation's curves and confusion matrix, as PNG files."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from yolo_trt_ros.offline.evaluation.evaluate import Evaluation
from yolo_trt_ros.offline.evaluation.matches import CONFUSION_SCORE, confusion_matrix
from yolo_trt_ros.system.extras import require

FILES = ("precision_recall.png", "f1.png", "confusion.png")
NAMED_CURVES, CONFUSED_CLASSES = 10, 30  # the commonest


def _as_text(name: str) -> str:
    """matplotlib would read $ as the start of a formula, and hide a label that starts with _."""
    return " " + name[:30].replace("$", r"\$")


def _axes(size: tuple[float, float], **labels: str) -> Any:
    figure = require("matplotlib.figure", "--plots").Figure(size, dpi=110, tight_layout=True)
    return figure.add_subplot(**labels)


def _curves(found: Evaluation, x: str, y: str) -> Any:
    labels = {"scores": "Score threshold", "f1": "F1"}
    xlabel, ylabel = (labels.get(axis, axis.capitalize()) for axis in (x, y))
    axes = _axes((8, 5), title="Boxes, at IoU 0.5", xlabel=xlabel, ylabel=ylabel)
    for rank, name in enumerate(sorted(found.curves, key=lambda n: -found.classes[n]["objects"])):
        style = {"label": _as_text(name)} if rank < NAMED_CURVES else {"c": "0.85", "zorder": 1}
        axes.plot(
            getattr(found.curves[name], x), getattr(found.curves[name], y), ".-", ms=2, **style
        )
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return axes


def _confusion(found: Evaluation) -> Any:
    shown, counts = confusion_matrix(found.confusion, found.categories, CONFUSED_CLASSES)
    names, side = [*map(_as_text, shown[1:]), "background"], 4 + len(shown) / 4
    counts = np.roll(counts, -1, (0, 1))
    title = f"The commonest classes, at score {CONFUSION_SCORE}"
    axes = _axes((side, side), title=title, xlabel="Found as", ylabel="Truth")
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", size=8, c=colour)
    axes.set(xticks=range(len(names)), yticks=range(len(names)), yticklabels=names)
    axes.set_xticklabels(names, rotation=90)
    return axes


def plots_of(found: Evaluation) -> dict[str, bytes]:
    drawn = (
        _curves(found, "recall", "precision"),
        _curves(found, "scores", "f1"),
        _confusion(found),
    )
    files = {name: io.BytesIO() for name in FILES}
    for axes, file in zip(drawn, files.values()):
        axes.figure.savefig(file, format="png")
    return {name: file.getvalue() for name, file in files.items()}
