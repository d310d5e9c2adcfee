"""What a cfg's [yolo] and [region] sections say about decoding."""

from __future__ import annotations

from yolo_trt_ros.convert.darknet.files import Section
from yolo_trt_ros.models.description import Description


def _new_coords(head: Section, description: Description) -> bool:
    return (
        bool(head.integer("new_coords", 0))
        if description.new_coords is None
        else description.new_coords
    )


def head_activation(last: Section, head: Section, description: Description) -> str:
    """The last convolution's activation, such that the sigmoid is applied exactly once."""
    if last.kind not in ("convolutional", "conv"):
        raise head.error("must follow a [convolutional] layer")
    needed = "logistic" if _new_coords(head, description) else "linear"
    found = last.text("activation", "logistic")
    if found != needed and (description.new_coords is None or found not in ("linear", "logistic")):
        raise last.error(
            f"has activation={found} but the [yolo] after it has new_coords="
            f"{int(_new_coords(head, description))}, which needs {needed}, so the sigmoid would "
            "not be applied exactly once; set `new_coords: true` (as in yolov4-csp) or "
            "`new_coords: false` in a model description, as the weights were trained",
            "activation",
        )
    return needed


def _anchors(head: Section) -> tuple[float, ...]:
    numbers = head.numbers("anchors")
    mask = head.integers("mask") if "mask" in head.options else range(head.integer("num", 1))
    if len(numbers) % 2 or min(numbers) <= 0 or not all(0 <= k < len(numbers) // 2 for k in mask):
        raise head.error("needs `anchors` as pairs above 0, one for each `mask` entry", "anchors")
    return tuple(number for index in mask for number in numbers[2 * index : 2 * index + 2])


def _describe_region(heads: list[Section], stride: tuple[float, float], usual: str) -> Description:
    head = heads[0]
    if len(heads) > 1 or "tree" in head.options or not head.integer("softmax", 0):
        raise head.error("must be the only head, with softmax=1 and no `tree`, as in YOLOv2")
    # Its anchors count in cells.
    anchors = tuple(size * stride[index % 2] for index, size in enumerate(_anchors(head)))
    return Description(layout="yolov2", preprocessing=usual, anchors=(anchors,), logits=True)


def describe_heads(
    net: Section, heads: list[Section], strides: list[tuple[float, float]], description: Description
) -> Description:
    """`heads` come finest "
    "grid first."""
    usual = "darknet_letterbox" if net.integer("letter_box", 0) else "darknet"
    if any(head.kind == "region" for head in heads):
        return _describe_region(heads, strides[0], usual)
    for head in heads:
        if _new_coords(head, description) != _new_coords(heads[0], description):
            raise head.error(
                "differs from another head in new_coords; make them agree", "new_coords"
            )
        if head.integer("classes", 20) != heads[0].integer("classes", 20):
            raise head.error("differs from another head in classes; make them agree", "classes")
    new_coords = _new_coords(heads[0], description)
    return Description(
        layout="darknet",
        preprocessing=usual,
        anchors=tuple(map(_anchors, heads)),
        scale_x_y=tuple(head.numbers("scale_x_y", "1")[0] for head in heads),
        new_coords=new_coords,
        logits=not new_coords,
    )
