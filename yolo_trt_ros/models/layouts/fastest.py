"""FastestDet and Yolo-FastestV2: feature maps that end in classes after a softmax."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.layout import Grid, Head, Layout
from yolo_trt_ros.models.layouts.grids import FeatureMap, anchors_for, feature_maps
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs
from yolo_trt_ros.models.row_values import are_scores, had_softmax

V2_ANCHORS = 3


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    maps = feature_maps(probed)
    if len(maps) != len(probed.outputs) or len({m.channels for m in maps}) != 1:
        return
    if maps[0].order == "anc":
        return
    tables = [feature_map.table().values for feature_map in maps]
    if len(maps) == 1 and had_softmax(tables[0][:, 5:]) and are_scores(tables[0][:, 0]):
        yield _fastest_det(probed, maps[0])
    elif all(are_scores(t) and had_softmax(t[:, 5 * V2_ANCHORS :]) for t in tables):
        yield _fastest_v2(probed, maps)


def _fastest_det(probed: ProbedOutputs, feature_map: FeatureMap) -> Guess:
    """A cell holds an objectness, a box and the classes."""
    table, whole = feature_map.table(), (probed.geometry.width, probed.geometry.height)
    head = Head(
        table.rows,
        objectness=table.first,
        objectness_power=0.6,
        box=table.first.column(1),
        scores=table.first.column(5),
        score_columns=table.columns - 5,
        grid=Grid(feature_map.width, feature_map.stride(probed), whole, coding="tanh"),
    )
    evidence = f"{table}, all but five after a softmax"
    return Guess(
        Layout("fastest_det", (head,), head.score_columns, evidence, preprocessing="stretched_bgr")
    )


def _fastest_v2(probed: ProbedOutputs, maps: list[FeatureMap]) -> Guess:
    """A cell holds its anchors' boxes, their objectness, and the classes that they share."""
    anchors, notes, question = anchors_for(probed.description, "Yolo-FastestV2", len(maps))
    heads, classes = [], maps[0].channels - 5 * V2_ANCHORS
    for feature_map, sizes in zip_equal(maps, anchors):
        table = feature_map.table()
        for anchor, size in enumerate(zip_equal(sizes[::2], sizes[1::2])):
            head = Head(
                table.rows,
                box=table.first.column(4 * anchor),
                objectness=table.first.column(4 * V2_ANCHORS + anchor),
                scores=table.first.column(5 * V2_ANCHORS),
                score_columns=classes,
                grid=Grid(feature_map.width, feature_map.stride(probed), size, 2.0, "squared"),
            )
            heads.append(head)
    evidence = f"{len(maps)} feature maps whose last {classes} channels have had a softmax"
    layout = Layout(
        "fastest_v2",
        tuple(heads),
        classes,
        evidence,
        preprocessing="stretched_bgr",
        assumptions=notes,
    )
    return Guess(layout, question=question)
