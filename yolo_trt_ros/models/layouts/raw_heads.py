"""Undecoded anchor heads: Darknet's, and those of YOLOv5, YOLOv7 and YOLOv7-face.

YOLOv5's arithmetic is Darknet's with new_coords=1 and scale_x_y=2. YOLOv2's has a softmax.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.layout import Grid, Head, Layout
from yolo_trt_ros.models.layouts.shared.anchors import ask_for_anchors, said_or_usual
from yolo_trt_ros.models.layouts.shared.feature_maps import FeatureMap, feature_maps
from yolo_trt_ros.models.probed_outputs import ProbedOutputs, Reading
from yolo_trt_ros.models.row_values import are_scores, had_softmax
from yolo_trt_ros.models.tasks import DETECT

ANCHORS_PER_CELL = 3
FACE_KEYPOINTS, FACE_COLUMNS = (5, 3), 21


def readings(probed: ProbedOutputs) -> Iterator[Reading]:
    maps, said = feature_maps(probed), probed.description
    # Beside a decoded output, feature maps are prototypes or an exporter's leftovers.
    if not maps or (probed.per_image(3) and said.layout is None):
        return
    if maps[0].order != "anc" and not said.layout and had_softmax(maps[0].table().values[:, 15:]):
        return  # Yolo-FastestV2's
    if said.keypoints == FACE_KEYPOINTS or _look_like_faces(probed, maps):
        anchors, notes = said_or_usual(said, "YOLOv7-face")
        faces = replace(said, anchors=anchors, keypoints=FACE_KEYPOINTS)
        for reading in _reading(replace(probed, description=faces), maps, "yolov5_raw"):
            yield replace(reading, layout=replace(reading.layout, assumptions=notes))
        return
    yield from _reading(probed, maps, "yolov5_raw")
    if maps[0].order != "anc":
        yield from _reading(probed, maps, "yolov2" if said.layout == "yolov2" else "darknet")


def _look_like_faces(probed: ProbedOutputs, maps: list[FeatureMap]) -> bool:
    """Sixteen classes have that shape too, but their logits are mostly well below 0."""
    said = probed.description
    is_open = said.task in (None, "pose") and said.layout in (None, "yolov5_raw")
    if not is_open or said.keypoints or probed.class_count not in (None, 1):
        return False
    if any(m.channels != ANCHORS_PER_CELL * FACE_COLUMNS or are_scores(m.values) for m in maps):
        return False
    points = np.vstack([m.of_anchor(0, FACE_COLUMNS).values[:, 6:] for m in maps])
    return bool(np.median(points.reshape(-1, 3)[:, :2]) > -1)


def _reading(probed: ProbedOutputs, maps: list[FeatureMap], name: str) -> Iterator[Reading]:
    said, is_darknet = probed.description, name != "yolov5_raw"
    question = ""
    anchors = said.anchors or ()
    if len(anchors) != len(maps):
        question = ask_for_anchors(len(maps))
        counts = [len(m.values) if m.order == "anc" else ANCHORS_PER_CELL for m in maps]
        anchors = tuple((1.0, 1.0) * count for count in counts)
    widths = {m.channels / (len(sizes) // 2) for m, sizes in zip_equal(maps, anchors)}
    columns = widths.pop()
    if widths or columns % 1 or columns < 6:
        return
    xy_scales = said.scale_x_y or ((1.0,) if is_darknet else (2.0,))
    if len(xy_scales) not in (1, len(maps)):
        question = f"give `scale_x_y` one value, or one for each of the {len(maps)} heads"
    coding = "squared" if said.new_coords or not is_darknet else "exp"
    logits = said.logits
    if logits is None:
        logits = not all(are_scores(m.values) and m.values.any() for m in maps)
    if not logits and coding == "exp":
        question = "the heads have had their sigmoid, as with new_coords; set `new_coords: true`"
    has_extras = maps[0].order == "anc" or (said.keypoints and not is_darknet)
    task, extras, prototypes = probed.extras() if has_extras else (DETECT, 0, None)
    classes = int(columns) - 5 - extras
    if classes < 1 or task.is_oriented:
        return
    heads = []
    for index, (feature_map, sizes) in enumerate(zip_equal(maps, anchors)):
        stride, xy_scale = feature_map.stride(probed), xy_scales[index % len(xy_scales)]
        for anchor, size in enumerate(zip_equal(sizes[::2], sizes[1::2])):
            table = feature_map.of_anchor(anchor, int(columns))
            head = Head(
                table.rows,
                box=table.first,
                objectness=table.first.column(4),
                scores=table.first.column(5),
                score_columns=classes,
                softmax_columns=classes if name == "yolov2" else 0,
                extras=table.first.column(5 + classes),
                logits=logits,
                grid=Grid(feature_map.width, stride, size, xy_scale, coding),
            )
            if said.objectness_only and classes == 1:
                head = replace(
                    head, objectness=None, scores=table.first.column(4), softmax_columns=0
                )
            heads.append(head)
    grids = ", ".join(f"{m.width}x{m.height}" for m in maps)
    evidence = f"raw heads of {grids} cells, {'before' if logits else 'after'} their sigmoid"
    usual = "darknet" if is_darknet else "ultralytics"
    layout = Layout(name, tuple(heads), classes, evidence, task, usual, True, prototypes)
    if task.name == "pose" and said.keypoints:
        layout = replace(layout, keypoints=said.keypoints)
    yield Reading(layout, question=question)
