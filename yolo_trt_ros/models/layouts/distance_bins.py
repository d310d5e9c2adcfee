"""Heads that give each edge's distance from the cell, mostly as bins under a softmax.

For each stride, Rockchip's exports, NanoDet and PicoDet have a tensor of distances and one of
scores. YOLOv8-face and other raw YOLOv8 heads join them; NanoDet-Plus joins the strides too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.layout import ORIENTED, POSE, SEGMENT, Grid, Head, Layout, Prototypes
from yolo_trt_ros.models.layouts.grids import feature_maps
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs, Table, choose_task
from yolo_trt_ros.models.row_values import FAINT_LOGIT, are_scores

STRIDES = (4, 8, 16, 32, 64)
# Four edges of 16, 17 or 8 bins, or four plain distances. The likeliest comes first.
DISTANCE_COLUMNS = (64, 68, 32, 4)


@dataclass(frozen=True)
class _Level:
    stride: float
    width: int
    tables: list[Table]


@dataclass(frozen=True)
class _Parts:
    distances: Table
    scores: Table
    extras: Table | None = None


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    levels, prototypes = _levels(probed), None
    if len(levels) > 2 and len(levels[0].tables) == 1 < len(levels[1].tables):
        finest = levels.pop(0)
        (table,) = finest.tables
        prototypes = Prototypes(
            table.first, table.columns, finest.width, table.rows // finest.width
        )
    if len(levels) < 2 or (probed.description.anchors and not probed.description.layout):
        return
    found = [_parts(probed, level.tables, prototypes) for level in levels]
    parts = [each for each in found if each]
    shapes = {(each.distances.columns, each.scores.columns) for each in parts}
    if len(parts) == len(levels) and len(shapes) == 1:
        yield from _guess(probed, levels, parts, prototypes)


def _levels(probed: ProbedOutputs) -> list[_Level]:
    """Finest first."""
    maps, tables = feature_maps(probed), list(probed.tables())
    if len(maps) == len(probed.outputs) and maps[0].order != "anc":
        by_width = groupby(maps, lambda feature_map: feature_map.width)
        return [
            _Level(probed.geometry.width / width, width, [m.table() for m in group])
            for width, group in by_width
        ]
    if len(tables) != len(probed.outputs):
        return []
    for turned in (tables, [table.transposed() for table in tables]):
        if len(turned) == 1 and (strides := probed.strides_for(turned[0].rows)):
            cells = [width * height for width, height in probed.grid_sizes(strides)]
            turned = [turned[0].part(sum(cells[:k]), rows) for k, rows in enumerate(cells)]
        levels = [
            _Level(stride, width, [table for table in turned if table.rows == width * height])
            for stride, (width, height) in zip_equal(STRIDES, probed.grid_sizes(STRIDES))
        ]
        if sum(len(level.tables) for level in levels) == len(turned):
            return [level for level in levels if level.tables]
    return []


def _are_class_scores(table: Table) -> bool:
    return are_scores(table.values) or np.median(table.values) < FAINT_LOGIT


def _are_distances(table: Table) -> bool:
    """A softmax leaves the mean of its logits where it started, near 0. Class logits sink."""
    if table.columns not in DISTANCE_COLUMNS or are_scores(table.values):
        return False
    sides = table.values.reshape(table.rows, 4, -1)
    return bool((sides.mean((0, 2)) > -1.5).all() and not are_scores(sides[:, 1:]))


def _parts(
    probed: ProbedOutputs, tables: list[Table], prototypes: Prototypes | None
) -> _Parts | None:
    if len(tables) == 1:
        return _parts_of_one(probed, tables[0])
    distances = [table for table in tables if _are_distances(table)]
    distances.sort(key=lambda table: DISTANCE_COLUMNS.index(table.columns))
    # Rockchip adds the sum of the scores, as a single column.
    others = [table for table in tables if not (distances and table is distances[0])]
    scores = sorted(filter(_are_class_scores, others), key=lambda table: -table.columns)
    rest = [table for table in others if not _are_class_scores(table)]
    wanted = [prototypes.channels] if prototypes else []
    if not (distances and scores) or [table.columns for table in rest] != wanted:
        return None
    return _Parts(distances[0], scores[0], rest[0] if rest else None)


def _parts_of_one(probed: ProbedOutputs, table: Table) -> _Parts | None:
    if table.columns > 32:
        scores, distances = table.between(0, -32), table.between(table.columns - 32)
        if are_scores(scores.values) and _are_distances(distances):
            return _Parts(distances, scores)
    if table.columns <= 64 or not _are_distances(table.between(0, 64)):
        return None
    rest = table.between(64)
    if keypoints := probed.description.keypoints:
        classes = rest.columns - keypoints[0] * keypoints[1]
    elif are_scores(rest.values):
        classes = rest.columns
    else:
        classes = int(np.append(np.median(rest.values, 0) < FAINT_LOGIT, False).argmin())
    if classes < 1 or not _are_class_scores(rest.between(0, classes)):
        return None
    extras = rest.between(classes) if classes < rest.columns else None
    return _Parts(table.between(0, 64), rest.between(0, classes), extras)


def _family(probed: ProbedOutputs, levels: list[_Level], first: _Parts) -> str:
    if probed.description.layout in ("nanodet", "nanodet_plus", "picodet", "distance_bins"):
        return str(probed.description.layout)
    if first.distances.columns != 32:
        return "distance_bins"
    if len(probed.outputs) == 1:
        return "nanodet_plus"
    names = " ".join(probed.outputs)
    is_paddle = "tmp_" in names or (len(levels) > 3 and "pred_stride" not in names)
    return "picodet" if is_paddle else "nanodet"


def _guess(
    probed: ProbedOutputs, levels: list[_Level], parts: list[_Parts], prototypes: Prototypes | None
) -> Iterator[Guess]:
    description = probed.description
    name = _family(probed, levels, parts[0])
    extras = parts[0].extras
    if extras and not prototypes and not description.keypoints:
        if extras.columns % 3:
            return
        description = replace(description, keypoints=(extras.columns // 3, 3))
    task = choose_task(description if extras else replace(description, keypoints=None), prototypes)
    if task == ORIENTED:
        return
    logits = description.logits
    if logits is None:
        logits = not all(are_scores(each.scores.values) for each in parts)
    heads = []
    for level, each in zip_equal(levels, parts):
        origin = {"nanodet": 0.5 - 0.5 / level.stride, "nanodet_plus": 0.0}.get(name, 0.5)
        grid = Grid(
            level.width,
            (level.stride, level.stride),
            coding="distances",
            bins=each.distances.columns // 4,
            origin=origin,
            clips=name.startswith("nanodet"),
        )
        head = Head(
            each.scores.rows,
            box=each.distances.first,
            scores=each.scores.first,
            score_columns=each.scores.columns,
            extras=each.extras.first if each.extras else None,
            logits=logits,
            grid=grid,
        )
        heads.append(head)
    usual = {"nanodet": "nanodet", "nanodet_plus": "nanodet_plus", "picodet": "imagenet"}
    strides = tuple(round(level.stride) for level in levels)
    layout = Layout(
        name,
        tuple(heads),
        parts[0].scores.columns,
        f"{parts[0].distances.columns} values of distances for each cell of strides {strides}",
        task,
        usual.get(name, "ultralytics"),
        prototypes=prototypes if task == SEGMENT else None,
        keypoints=description.keypoints if description.keypoints and task == POSE else (0, 0),
    )
    yield Guess(layout)
