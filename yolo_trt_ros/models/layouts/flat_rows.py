"""A varying number of rows for the whole batch, after NMS: image, corners, class and score.

YOLOv7 with --end2end --max-wh has them in that order. Others differ, and some name their output
after its columns.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from yolo_trt_ros.models.layout import VARIABLE_ROWS, Field, Head, Layout
from yolo_trt_ros.models.probed_outputs import Guess, ProbedOutputs
from yolo_trt_ros.models.row_values import are_scores, are_whole

_CORNERS = ("x1", "y1", "x2", "y2")
ORDERS = {
    "yolov7_end_to_end": ("batch", *_CORNERS, "class", "score"),
    "yolo_nas": ("batch", *_CORNERS, "score", "class"),
    "flat_rows": ("batch", "class", "score", *_CORNERS),
}
_COLUMN = re.compile(r"batch|class|score|[xy][12]")


def guesses(probed: ProbedOutputs) -> Iterator[Guess]:
    for name, values in probed.outputs.items():
        if values.ndim == 2 and values.shape[1] == 7:
            yield from _guesses(probed, name, values)


def _guesses(probed: ProbedOutputs, name: str, values: np.ndarray) -> Iterator[Guess]:
    spelled, orders = tuple(_COLUMN.findall(name.lower())), ORDERS
    is_spelled = sorted(spelled) == sorted(ORDERS["flat_rows"]) and any(
        "".join(box) in "".join(spelled) for box in (_CORNERS, ("y1", "x1", "y2", "x2"))
    )
    if is_spelled and spelled not in ORDERS.values():
        orders = {**ORDERS, "flat_rows": spelled}
    fitting = [
        layout
        for layout, order in orders.items()
        if are_whole(values[:, [order.index("batch"), order.index("class")]])
        and are_scores(values[:, order.index("score")])
        and (order == spelled or not is_spelled)
    ]
    question = ""
    if len(fitting) > 1 and not probed.description.layout:
        # It found nothing in the test picture, so only the exporters' own names can tell.
        is_nas = "predictions" in name or probed.image.dtype.kind == "u"
        fitting = ["yolo_nas" if is_nas else "yolov7_end_to_end"]
        if not (is_nas or name == "output"):
            options = (f"{layout} ({', '.join(order)})" for layout, order in ORDERS.items())
            question = f"nothing shows the columns' order; set `layout` to {' or '.join(options)}"
    first, evidence = Field(name, 0, 7), f"'{name}' has rows of 7 values and no batch axis"
    objection = "its name spells another order" if is_spelled else "its values do not lie so"
    for layout, order in orders.items():
        box = min(order.index("x1"), order.index("y1"))
        head = Head(
            VARIABLE_ROWS,
            image_index=first.column(order.index("batch")),
            box=first.column(box),
            box_format="corners" if order[box] == "x1" else "corners_yx",
            box_scale=probed.box_scale(values[:, box : box + 4]),
            class_id=first.column(order.index("class")),
            scores=first.column(order.index("score")),
        )
        yield Guess(
            Layout(layout, (head,), None, evidence, needs_nms=False),
            objection="" if layout in fitting else objection,
            question=question,
        )
