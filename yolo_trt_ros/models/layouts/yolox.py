"""YOLOX and YOLOv6: for each cell a box, objectness and classes. YOLOX's box may be relative."""

from __future__ import annotations

from collections.abc import Iterator

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.layout import Field, Grid, Head, Layout
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs, Table
from yolo_trt_ros.models.row_values import (
    are_scores,
)


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    if probed.extras()[1]:
        return
    for table in probed.tables():
        if table.columns > 5:
            yield from _guesses(probed, table)
        # So it lies in the graph, where its own NMS is cut off.
        turned = table.transposed()
        if probed.strides_for(turned.rows) and turned.columns > 5:
            is_relative = probed.box_units(turned.values[:, :4]) == "offsets"
            yield from _guesses(probed, turned) if is_relative else ()


def _guesses(probed: ProbedOutputs, table: Table) -> Iterator[Guess]:
    classes = table.columns - 5
    boxes, scores = table.values[:, :4], table.values[:, 4:]
    strides = probed.strides_for(table.rows)

    def head(rows: int, first: Field, grid: Grid | None) -> Head:
        scale = (1.0, 1.0) if grid else probed.box_scale(boxes)
        objectness, scores = first.column(4), first.column(5)
        return Head(rows, first, scores, classes, box_scale=scale, objectness=objectness, grid=grid)

    def layout(name: str, heads: list[Head], how: str) -> Layout:
        usual = "ultralytics" if name == "yolov6" else "yolox"
        return Layout(name, tuple(heads), classes, f"{table}, {how}", preprocessing=usual)

    name, how = "yolox_decoded", "with decoded boxes"
    if probed.description.layout in (name, "yolov6"):
        name = probed.description.layout
    elif (scores[:, 0] == 1).all():
        name, how = "yolov6", f"{how} and an objectness of exactly 1"
    yield Guess(
        layout(name, [head(table.rows, table.first, None)], how),
        usual_rows=strides is not None,
        objection=probed.objection_to_decoded(boxes, scores),
    )
    if strides is None:
        return
    heads, start = [], 0
    for stride, (width, height) in zip_equal(strides, probed.grid_sizes(strides)):
        grid = Grid(width, (stride, stride), (stride, stride))
        heads.append(head(width * height, table.first.from_row(start), grid))
        start += width * height
    objection = "its boxes span the input already" if probed.box_units(boxes) == "pixels" else ""
    yield Guess(
        layout("yolox", heads, f"1 for each cell of strides {strides}, with boxes near 0"),
        objection=objection if are_scores(scores) else "its scores would lie outside 0..1",
    )
