"""The struct through which the kernels learn everything that varies. One list gives both sides."""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.frame import ENCODINGS, Frame
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.selection import Selection

FAMILIES = ("packed", "mono16", "yuv422", "nv", "bayer")
# The sizes of the structs in kernels/types.cu.
STRUCT_BYTES = {"Candidate": 32, "Window": 32, "Counters": 40, "Report": 16}
RECORD_EXTRAS = 10
_INTEGERS = "width height step family pixel_bytes left top placed_width placed_height variable_rows"


def record_floats(model: Model) -> int:
    extras = 0 if model.layout.prototypes else model.layout.extra_columns
    return RECORD_EXTRAS + extras + extras % 2


def _members(model: Model) -> list[tuple[str, str, int]]:
    """Type, name and array length (0 for a scalar)."""
    thresholds = len(model.names) + 1
    return [
        ("const u8*", "pixels", 0),
        ("u16*", "labels", 0),
        ("void*", "input", 0),
        ("const void*", "outputs", len(model.outputs)),
        ("Counters*", "counters", 0),
        ("u64*", "keys", 0),
        ("Candidate*", "candidates", 0),
        ("Candidate*", "kept", 0),
        ("Window*", "windows", 0),
        ("float*", "coefficients", 0),
        ("Half*", "logits", 0),
        ("Report*", "report", 0),
        *(("int", name, 0) for name in _INTEGERS.split()),
        ("int", "order", 3),
        *(("float", name, 0) for name in ("gain_x", "gain_y", "iou_threshold", "lowest_floor")),
        ("float", "cells_x", 4),
        ("float", "cells_y", 4),
        ("float", "thresholds", thresholds),
        ("float", "floors", thresholds),
    ]


def job_dtype(model: Model) -> np.dtype:
    codes = {"int": "i4", "float": "f4"}
    members = [(name, codes.get(c, "u8"), (n,) if n else ()) for c, name, n in _members(model)]
    return np.dtype(members, align=True)


def job_declaration(model: Model) -> str:
    members = "".join(f"  {c} {name}{f'[{n}]' if n else ''};\n" for c, name, n in _members(model))
    sizes = {**STRUCT_BYTES, "Job": job_dtype(model).itemsize}
    checks = "".join(f"static_assert(sizeof({name}) == {size});\n" for name, size in sizes.items())
    return f"struct Job {{\n{members}}};\n{checks}"


def describe_frame(job: np.void, model: Model, frame: Frame, selection: Selection) -> None:
    encoding, at = ENCODINGS[frame.encoding], model.placement(frame.width, frame.height)
    job["width"], job["height"], job["step"] = frame.width, frame.height, frame.rows.shape[1]
    job["family"], job["pixel_bytes"] = FAMILIES.index(encoding.family), encoding.pixel_bytes
    job["order"] = (*encoding.order, 0, 0, 0)[:3]
    job["left"], job["top"], job["gain_x"], job["gain_y"] = at.left, at.top, at.gain_x, at.gain_y
    job["placed_width"], job["placed_height"] = at.width, at.height
    for name, axis in zip_equal(("cells_x", "cells_y"), model.cell_axes(at)):
        job[name] = (axis.gain, axis.offset, axis.low, axis.high)
    job["iou_threshold"] = model.iou_threshold(selection.iou_threshold)
    job["lowest_floor"] = selection.floors.min()
    job["thresholds"], job["floors"] = selection.thresholds, selection.floors
