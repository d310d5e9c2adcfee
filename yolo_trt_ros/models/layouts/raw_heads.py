"""Undecoded anchor heads: Darknet's, and those of YOLOv5 and YOLOv7.

YOLOv5's arithmetic is Darknet's with new_coords=1 and scale_x_y=2.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.layout import Field, Grid, Head, Layout
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading, are_scores
from yolo_trt_ros.models.tasks import DETECT, SEGMENT

USUAL_ANCHORS = 3
_WHICH_ANCHORS = (
    "raw heads do not hold their anchors; set `anchors` to one list of width, height pairs for "
    "each of the {count} heads, finest grid first (config/models has the usual ones)"
)


@dataclass(frozen=True)
class _FeatureMap:
    name: str
    values: np.ndarray
    width: int
    height: int
    channels: int
    order: str  # "a" is the anchor, "c" the column, "n" the cell

    def rows_of_anchor(self, anchor: int, columns: int) -> Field:
        cells = self.width * self.height
        if self.order == "nac":
            return Field(self.name, anchor * columns, self.channels, 1)
        steps = (columns, 1) if self.order == "anc" else (1, cells)
        return Field(self.name, anchor * cells * columns, *steps)


def _feature_maps(probed: ProbedOutputs) -> list[_FeatureMap]:
    maps = [
        _FeatureMap(name, v, v.shape[2], v.shape[1], v.shape[0] * v.shape[3], "anc")
        for name, v in probed.per_image(5).items()
    ]
    for name, v in {} if maps else probed.per_image(4).items():
        options = (
            _FeatureMap(name, v, v.shape[2], v.shape[1], v.shape[0], "acn"),
            _FeatureMap(name, v, v.shape[1], v.shape[0], v.shape[2], "nac"),
        )
        width, height = probed.geometry.width, probed.geometry.height
        maps += [m for m in options if m.width * height == m.height * width][:1]
    return sorted(maps, key=lambda feature_map: -feature_map.width)


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    maps = _feature_maps(probed)
    # Beside a decoded output, feature maps are prototypes or an exporter's leftovers.
    if not maps or (probed.per_image(3) and probed.description.layout is None):
        return
    yield from _reading(probed, maps, "yolov5_raw")
    if maps[0].order != "anc":
        yield from _reading(probed, maps, "darknet")


def _reading(probed: ProbedOutputs, maps: list[_FeatureMap], name: str) -> Iterator[Reading]:
    said, is_darknet = probed.description, name == "darknet"
    question = ""
    anchors = said.anchors or ()
    if len(anchors) != len(maps):
        question = _WHICH_ANCHORS.format(count=len(maps))
        counts = [len(m.values) if m.order == "anc" else USUAL_ANCHORS for m in maps]
        anchors = tuple((1.0, 1.0) * count for count in counts)
    widths = {m.channels / (len(sizes) // 2) for m, sizes in zip_equal(maps, anchors)}
    columns = widths.pop()
    if widths or columns % 1 or columns < 6:
        return
    xy_scales = said.scale_x_y or ((1.0,) if is_darknet else (2.0,))
    if len(xy_scales) not in (1, len(maps)):
        question = f"give `scale_x_y` one value, or one for each of the {len(maps)} heads"
    squared = bool(said.new_coords) or not is_darknet
    logits = said.logits
    if logits is None:
        logits = not all(are_scores(m.values) and m.values.any() for m in maps)
    if not logits and not squared:
        question = "the heads have had their sigmoid, as with new_coords; set `new_coords: true`"
    task, extras, prototypes = probed.extras() if maps[0].order == "anc" else (DETECT, 0, None)
    classes = int(columns) - 5 - extras
    if classes < 1 or task not in (DETECT, SEGMENT):
        return
    heads = []
    for index, (feature_map, sizes) in enumerate(zip_equal(maps, anchors)):
        width, height = feature_map.width, feature_map.height
        stride = (probed.geometry.width / width, probed.geometry.height / height)
        for anchor, size in enumerate(zip_equal(sizes[::2], sizes[1::2])):
            first = feature_map.rows_of_anchor(anchor, int(columns))
            head = Head(
                width * height,
                box=first,
                objectness=first.column(4),
                scores=first.column(5),
                score_columns=classes,
                extras=first.column(5 + classes),
                logits=logits,
                grid=Grid(width, stride, size, xy_scales[index % len(xy_scales)], squared),
            )
            if said.objectness_only and classes == 1:
                head = replace(head, objectness=None, scores=first.column(4))
            heads.append(head)
    grids = ", ".join(f"{m.width}x{m.height}" for m in maps)
    evidence = f"raw heads of {grids} cells, {'before' if logits else 'after'} their sigmoid"
    preprocessing = "darknet" if is_darknet else "ultralytics"
    layout = Layout(name, tuple(heads), classes, evidence, task, preprocessing, True, prototypes)
    yield Reading(layout, question=question)
