"""The anchors that a family usually has. Training may change them, and no export holds them."""

from __future__ import annotations

from typing import Tuple

from yolo_trt_ros.models.description import Description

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
