"""Outputs that still have a grid's height and width, and the anchors that a family usually has.

Training may change the anchors, and no export holds them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Tuple

import numpy as np

from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.layout import Field
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Table

Anchors = Tuple[Tuple[float, ...], ...]
USUAL_ANCHORS: dict[str, Anchors] = {
    "YOLOv5": ((10, 13, 16, 30, 33, 23), (30, 61, 62, 45, 59, 119), (116, 90, 156, 198, 373, 326)),
    "YOLOv7": ((12, 16, 19, 36, 40, 28), (36, 75, 76, 55, 72, 146), (142, 110, 192, 243, 459, 401)),
    "YOLOv7-face": ((4, 5, 6, 8, 10, 12), (15, 19, 23, 30, 39, 52), (72, 97, 123, 164, 209, 297)),
    "YOLOv5-face": (
        (4, 5, 8, 10, 13, 16),
        (23, 29, 43, 55, 73, 105),
        (146, 217, 231, 300, 335, 433),
    ),
    "Yolo-FastestV2": (
        (12.64, 19.39, 37.88, 51.48, 55.71, 138.31),
        (126.91, 78.23, 131.57, 214.55, 279.92, 258.87),
    ),
}


def given_or_usual(description: Description, family: str) -> tuple[Anchors, tuple[str, ...]]:
    """The anchors, and what the log should say of them."""
    if description.anchors:
        return description.anchors, ()
    note = f"the file does not hold its anchors, so {family}'s are assumed; `anchors` sets others"
    return USUAL_ANCHORS[family], (note,)


def ask_for_anchors(heads: int) -> str:
    return (
        "raw heads do not hold their anchors; set `anchors` to one list of width, height pairs for "
        f"each of the {heads} heads, finest grid first (config/models has the usual ones)"
    )


def anchors_for(
    description: Description, family: str, heads: int
) -> tuple[Anchors, tuple[str, ...], str]:
    """Three for each head, and what the log should say of them; or stand-ins and a question."""
    anchors, notes = given_or_usual(description, family)
    if [len(sizes) for sizes in anchors] == [6] * heads:
        return anchors, notes, ""
    return ((1.0,) * 6,) * heads, notes, ask_for_anchors(heads)


@dataclass(frozen=True)
class FeatureMap:
    name: str
    values: np.ndarray
    width: int
    height: int
    channels: int
    order: str  # "a" is the anchor, "c" the column, "n" the cell

    def table(self) -> Table:
        """A row for each cell. Not for maps with an axis of anchors."""
        cells = self.width * self.height
        if self.order == "nac":
            return Table(Field(self.name, 0, self.channels), self.values.reshape(cells, -1))
        return Table(Field(self.name, 0, 1, cells), self.values.reshape(-1, cells).T)

    def of_anchor(self, anchor: int, columns: int) -> Table:
        if self.order != "anc":
            return self.table().between(anchor * columns, (anchor + 1) * columns)
        cells = self.width * self.height
        rows = Table(Field(self.name, 0, columns), self.values.reshape(-1, columns))
        return rows.part(anchor * cells, cells)

    def stride(self, probed: ProbedOutputs) -> tuple[float, float]:
        return probed.geometry.width / self.width, probed.geometry.height / self.height


def feature_maps(probed: ProbedOutputs) -> list[FeatureMap]:
    """Finest first."""
    maps = [
        FeatureMap(name, v, v.shape[2], v.shape[1], v.shape[0] * v.shape[3], "anc")
        for name, v in probed.per_image(5).items()
    ]
    if not maps:
        plain, geometry = probed.per_image(4).items(), probed.geometry
        orders = (
            [FeatureMap(name, v, v.shape[2], v.shape[1], v.shape[0], "acn") for name, v in plain],
            [FeatureMap(name, v, v.shape[1], v.shape[0], v.shape[2], "nac") for name, v in plain],
        )
        fitting = (
            [m for m in order if m.width * geometry.height == m.height * geometry.width]
            for order in orders
        )
        maps = max(fitting, key=len)
    return sorted(maps, key=lambda feature_map: (-feature_map.width, feature_map.name))
