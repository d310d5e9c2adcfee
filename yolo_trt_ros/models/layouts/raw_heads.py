"""Undecoded anchor heads: Darknet's, and those of YOLOv5, YOLOv7 and their face models.

YOLOv5's arithmetic is Darknet's with new_coords=1 and scale_x_y=2. YOLOv2's has a softmax.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.layout import DETECT, ORIENTED, POSE, Grid, Head, Layout
from yolo_trt_ros.models.layouts.grids import (
    FeatureMap,
    ask_for_anchors,
    feature_maps,
    given_or_usual,
)
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs
from yolo_trt_ros.models.row_values import FAINT_LOGIT, are_scores, had_softmax

ANCHORS_PER_CELL = 3
FACE_FAMILIES: dict[object, str] = {(5, 3): "YOLOv7-face", (5, 2): "YOLOv5-face"}
_WHICH_KEYPOINTS = (
    "the values after the objectness are no class scores, which fits keypoints before the classes; "
    "set `keypoints: [COUNT, 2]` (`task: detect` if they are scores)"
)


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    maps, description = feature_maps(probed), probed.description
    # Beside a decoded output, feature maps are prototypes or an exporter's leftovers.
    if not maps or (probed.per_image(3) and description.layout is None):
        return
    if (
        maps[0].order != "anc"
        and not description.layout
        and had_softmax(maps[0].table().values[:, 15:])
    ):
        return  # Yolo-FastestV2's
    keypoints = description.keypoints or _keypoints_shown(probed, maps)
    if family := FACE_FAMILIES.get(keypoints):
        anchors, notes = given_or_usual(description, family)
        faces = replace(description, anchors=anchors, keypoints=keypoints)
        for guess in _guess(replace(probed, description=faces), maps, "yolov5_raw"):
            yield replace(guess, layout=replace(guess.layout, assumptions=notes))
        return
    yield from _guess(probed, maps, "yolov5_raw")
    if maps[0].order != "anc":
        yield from _guess(probed, maps, "yolov2" if description.layout == "yolov2" else "darknet")


def _typical_row(maps: list[FeatureMap], columns: int) -> np.ndarray:
    return np.asarray(np.median(np.vstack([m.of_anchor(0, columns).values for m in maps]), 0))


def _keypoints_shown(probed: ProbedOutputs, maps: list[FeatureMap]) -> tuple[int, int] | None:
    """Sixteen or eleven classes have the faces' shapes too, but most of their logits are low."""
    description = probed.description
    is_open = description.task in (None, "pose") and description.layout in (None, "yolov5_raw")
    if not is_open or probed.class_count not in (None, 1) or are_scores(maps[0].values):
        return None
    columns = {m.channels / ANCHORS_PER_CELL for m in maps}
    if columns == {21} and np.median(_typical_row(maps, 21)[6:].reshape(-1, 3)[:, :2]) > -1:
        return 5, 3
    # A lone class is always sure.
    if columns == {16} and (row := _typical_row(maps, 16))[15] > 1 and row[5:15].min() > -1:
        return 5, 2
    return None


def _guess(probed: ProbedOutputs, maps: list[FeatureMap], name: str) -> Iterator[Guess]:
    description, is_darknet = probed.description, name != "yolov5_raw"
    question = ""
    anchors = description.anchors or ()
    if len(anchors) != len(maps):
        question = ask_for_anchors(len(maps))
        counts = [len(m.values) if m.order == "anc" else ANCHORS_PER_CELL for m in maps]
        anchors = tuple((1.0, 1.0) * count for count in counts)
    widths = {m.channels / (len(sizes) // 2) for m, sizes in zip_equal(maps, anchors)}
    columns = widths.pop()
    if widths or columns % 1 or columns < 6:
        return
    xy_scales = description.scale_x_y or ((1.0,) if is_darknet else (2.0,))
    if len(xy_scales) not in (1, len(maps)):
        question = f"give `scale_x_y` one value, or one for each of the {len(maps)} heads"
    coding = "squared" if description.new_coords or not is_darknet else "exp"
    logits = description.logits
    if logits is None:
        logits = not all(are_scores(m.values) and m.values.any() for m in maps)
    if not logits and coding == "exp":
        question = "the heads have had their sigmoid, as with new_coords; set `new_coords: true`"
    has_extras = maps[0].order == "anc" or (description.keypoints and not is_darknet)
    task, extras, prototypes = probed.extras() if has_extras else (DETECT, 0, None)
    classes = int(columns) - 5 - extras
    if classes < 1 or task == ORIENTED:
        return
    typical = _typical_row(maps, int(columns))
    # Several classes of a trained model are never all likely, in cells that hold nothing.
    are_all_likely = typical[4] < FAINT_LOGIT and classes > 4 and typical[5:9].min() > -0.7
    if are_all_likely and not (
        is_darknet or extras or description.task or probed.class_count == classes
    ):
        question = _WHICH_KEYPOINTS
    keypoints_first = task == POSE and bool(description.keypoints and description.keypoints[1] == 2)
    heads = []
    for index, (feature_map, sizes) in enumerate(zip_equal(maps, anchors)):
        stride, xy_scale = feature_map.stride(probed), xy_scales[index % len(xy_scales)]
        for anchor, size in enumerate(zip_equal(sizes[::2], sizes[1::2])):
            table = feature_map.of_anchor(anchor, int(columns))
            head = Head(
                table.rows,
                box=table.first,
                objectness=table.first.column(4),
                scores=table.first.column(5 + extras * keypoints_first),
                score_columns=classes,
                softmax_columns=classes if name == "yolov2" else 0,
                extras=table.first.column(5 if keypoints_first else 5 + classes),
                logits=logits,
                grid=Grid(
                    feature_map.width,
                    stride,
                    size,
                    xy_scale,
                    coding,
                    keypoints_by_anchor=keypoints_first,
                ),
            )
            if description.objectness_only and classes == 1:
                head = replace(
                    head, objectness=None, scores=table.first.column(4), softmax_columns=0
                )
            heads.append(head)
    grids = ", ".join(f"{m.width}x{m.height}" for m in maps)
    evidence = f"raw heads of {grids} cells, {'before' if logits else 'after'} their sigmoid"
    usual = "darknet" if is_darknet else "ultralytics"
    layout = Layout(name, tuple(heads), classes, evidence, task, usual, True, prototypes)
    if task == POSE and description.keypoints:
        layout = replace(layout, keypoints=description.keypoints)
    yield Guess(layout, question=question)
