"""Outputs that still have a grid's height and width."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from yolo_trt_ros.models.layout import Field
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Table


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
