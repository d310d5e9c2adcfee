"""The same few objects, written in each layout's own arithmetic, for a 640x640 network."""

from dataclasses import dataclass, field

import numpy as np

from yolo_trt_ros.core.compat import zip_equal

# cx, cy, width, height, score, class
OBJECTS = [(160, 230, 80, 60, 0.9, 1), (420, 300, 100, 140, 0.7, 0), (426, 305, 96, 136, 0.5, 2)]
SUPPRESSED = (170, 234, 80, 60, 0.6, 1)
CLASSES = 3
V5_ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
NAMES = {0: "a", 1: "b", 2: "c"}
OBJECTNESS = 0.95


@dataclass
class Planted:
    outputs: dict
    layout: str
    fit: str = "letterbox"
    metadata: dict = field(default_factory=dict)
    description: dict = field(default_factory=dict)


def expected_boxes(fit):
    """The corners in a 1280x720 picture."""
    gain_y, top = {"letterbox": (2, 140), "top_left": (2, 0), "stretch": (720 / 640, 0)}[fit]
    return np.array(
        [
            [
                (x - w / 2) * 2,
                (y - h / 2 - top) * gain_y,
                (x + w / 2) * 2,
                (y + h / 2 - top) * gain_y,
            ]
            for x, y, w, h, _, _ in OBJECTS
        ]
    ).clip(0, (1280, 720) * 2)


def logit(p):
    return np.log(p / (1 - np.asarray(p)))


def cells(width=640, height=640, repeats=1):
    """x, y and stride of each row."""
    return np.array(
        [
            (x, y, s)
            for s in (8, 16, 32)
            for _ in range(repeats)
            for y in range(height // s)
            for x in range(width // s)
        ],
        np.float32,
    )


def decoded_rows(
    repeats, objectness, extras=0, objects=(*OBJECTS, SUPPRESSED), classes=CLASSES, size=(640, 640)
):
    grid = cells(*size, repeats)
    first_class = 5 if objectness else 4
    rows = np.full((len(grid), first_class + classes + extras), 0.001, np.float32)
    rows[:, :2], rows[:, 2:4] = (grid[:, :2] + 0.5) * grid[:, 2:], 3 * grid[:, 2:]
    for index, (*box, score, class_id) in enumerate(objects):
        row = rows[(977 * (index + 1)) % len(rows)]
        row[:4] = box
        if objectness:
            row[4], score = OBJECTNESS, score / OBJECTNESS
        row[first_class + class_id] = score
    return rows[None]


def yolov8(**options):
    return np.ascontiguousarray(decoded_rows(1, False, **options).transpose(0, 2, 1))


def final_rows(count=100):
    """x1, y1, x2, y2, score, class; zero-padded."""
    rows = np.zeros((count, 6), np.float32)
    for row, (x, y, w, h, score, class_id) in zip(rows, OBJECTS):
        row[:] = x - w / 2, y - h / 2, x + w / 2, y + h / 2, score, class_id
    return rows


def yolox_raw():
    grid = cells()
    rows = np.full((len(grid), 5 + CLASSES), 0.001, np.float32)
    rows[:, :4] = np.random.default_rng(0).uniform(-0.6, 2.5, (len(grid), 4))
    for (x, y, w, h, score, class_id), s in zip_equal((*OBJECTS, SUPPRESSED), (8, 16, 32, 16)):
        row = rows[(grid == (x // s, y // s, s)).all(1).argmax()]
        row[:5] = x / s % 1, y / s % 1, np.log(w / s), np.log(h / s), OBJECTNESS
        row[5 + class_id] = score / OBJECTNESS
    return rows[None]


def raw_heads(xy_scale, squared):
    """Logits, as [1, anchors, h, w, columns] for strides 8, 16 and 32."""
    heads = [np.full((1, 3, 640 // s, 640 // s, 5 + CLASSES), -7, np.float32) for s in (8, 16, 32)]
    for (x, y, w, h, score, class_id), (level, anchor) in zip_equal(
        (*OBJECTS, SUPPRESSED), ((1, 1), (2, 0), (1, 2), (2, 1))
    ):
        s, size = 8 << level, np.array([w, h]) / V5_ANCHORS[level][2 * anchor : 2 * anchor + 2]
        row = heads[level][0, anchor, y // s, x // s]
        row[:2] = logit((np.array([x, y]) / s % 1 + (xy_scale - 1) / 2) / xy_scale)
        row[2:4] = logit(np.sqrt(size / 4)) if squared else np.log(size)
        row[4], row[5 + class_id] = logit(OBJECTNESS), logit(score / OBJECTNESS)
    return heads


def as_channels(head):
    return np.ascontiguousarray(head.transpose(0, 1, 4, 2, 3)).reshape(1, -1, *head.shape[2:4])


def named(heads):
    """Coarsest first, under names that sort in yet another order."""
    return dict(zip_equal(("m", "z", "a"), heads[::-1]))


def plugin_outputs(names, class_dtype, unit=1, count_shape=(1, 1)):
    rows = final_rows()
    rows[len(OBJECTS) :] = 9, 9, 99, 99, 0.99, 1  # left-overs past the count
    count = np.full(count_shape, len(OBJECTS), np.int32)
    values = (
        count,
        rows[None, :, :4] / np.float32(unit),
        rows[None, :, 4],
        rows[None, :, 5].astype(class_dtype),
    )
    return dict(zip_equal(names, values))


def tensorrt_demos():
    rows = np.zeros((1000, 7), np.float32)
    for row, (x, y, w, h, score, class_id) in zip(rows[7::99], (*OBJECTS, SUPPRESSED)):
        row[:] = (
            *np.array([x - w / 2, y - h / 2, w, h]) / 640,
            OBJECTNESS,
            class_id,
            score / OBJECTNESS,
        )
    return rows.reshape(1, -1, 1, 1)


def normalised(rows):
    rows[:, :4] /= 640
    return rows


def v7_rows():
    rows = final_rows(len(OBJECTS))
    return np.column_stack([np.zeros(len(rows), np.float32), rows[:, [0, 1, 2, 3, 5, 4]]])


def boxes_and_scores():
    rows = decoded_rows(1, False)
    return {"boxes": rows[:, :, None, :4], "confs": rows[..., 4:]}


def lite_rows():
    return np.hstack([1 / (1 + np.exp(-h.reshape(1, -1, 5 + CLASSES))) for h in lively_heads()])


def lively_heads():
    """Empty cells have boxes of their anchor's size at their middle, as a trained network's do."""
    heads = raw_heads(2, True)
    for head in heads:
        head[..., :4][head[..., 4] == -7] = 0
    return heads


def softmax_of(score, class_id):
    return np.where(np.arange(CLASSES) == class_id, score, (1 - score) / (CLASSES - 1))


def fastest_v2():
    """With YOLOv5's anchors of strides 16 and 32."""
    maps = {}
    for name, head in zip_equal("ab", lively_heads()[1:]):
        values = (1 / (1 + np.exp(-head[0]))).transpose(1, 2, 0, 3)
        strongest = values[..., 4].argmax(2)[..., None, None]
        shared = np.take_along_axis(values[..., 5:], strongest, 2)[:, :, 0]
        classes = softmax_of(shared.max(2, keepdims=True).clip(0.34), shared.argmax(2)[..., None])
        boxes = values[..., :4].reshape(*values.shape[:2], 12)
        maps[name] = np.float32(np.concatenate([boxes, values[..., 4], classes], 2)[None])
    return maps


def fastest_det():
    cells = np.zeros((20, 20, 5 + CLASSES), np.float32)
    cells[..., 5:] = 1 / CLASSES
    for index, (x, y, w, h, score, class_id) in enumerate((*OBJECTS, SUPPRESSED)):
        column, row = x // 32 + (index > 1), y // 32
        box = (*np.arctanh([x / 32 - column, y / 32 - row]), *logit(np.array([w, h]) / 640))
        cells[row, column] = ((score / 0.9**0.4) ** (1 / 0.6), *box, *softmax_of(0.9, class_id))
    return cells.transpose(2, 0, 1)[None]


def bin_levels(strides, bins, origin):
    """For each stride, cells by bins and cells by scores. `origin` gives a point's pixel offset."""
    levels = [
        (np.full(((640 // s) ** 2, 4, bins), 2.0), np.full(((640 // s) ** 2, CLASSES), 0.001))
        for s in strides
    ]
    for index, (x, y, w, h, score, class_id) in enumerate((*OBJECTS, SUPPRESSED)):
        s, (distances, scores) = strides[1 + index // 2], levels[1 + index // 2]
        cell = y // s * (640 // s) + x // s
        px, py = x // s * s + origin(s), y // s * s + origin(s)
        edges = np.array([px - x + w / 2, py - y + h / 2, x + w / 2 - px, y + h / 2 - py]) / s
        distances[cell] = np.log((1 - abs(np.arange(bins) - edges[:, None])).clip(1e-9)) + 8
        scores[cell, class_id] = score
    return [(np.float32(d.reshape(1, len(d), -1)), np.float32(s[None])) for d, s in levels]


def separate_bins(name, *arguments):
    levels = bin_levels(*arguments)
    return {
        name.format(2 * k + n): part
        for k, parts in enumerate(levels)
        for n, part in enumerate(parts)
    }


def nanodet_plus():
    return np.hstack(
        [np.dstack(parts[::-1]) for parts in bin_levels((8, 16, 32, 64), 8, lambda s: 0)]
    )


def queries():
    """Centres and sizes in 0..1, and logits."""
    boxes, logits = np.full((1, 100, 4), (0.5, 0.5, 0.1, 0.1)), np.full((1, 100, CLASSES), -6.0)
    for index, (*box, score, class_id) in enumerate(OBJECTS):
        boxes[0, 7 * index], logits[0, 7 * index, class_id] = np.divide(box, 640), logit(score)
    return np.float32(boxes), np.float32(logits)


def softmax_queries():
    boxes, logits = queries()
    logits = np.pad(np.where(logits == -6, -20, logits), ((0, 0), (0, 0), (0, 1))) + 3
    return {"pred_boxes": boxes, "logits": logits}


def tensorrtx():
    rows = np.full((1000, 6), (9, 9, 99, 99, 0.99, 1), np.float32)  # left-overs past the count
    rows[:4] = (*OBJECTS, SUPPRESSED)
    return np.append(np.float32(4), rows).reshape(1, -1, 1, 1)


V5_RAW = {"layout": "yolov5_raw", "anchors": V5_ANCHORS}
DARKNET = {"layout": "darknet", "anchors": V5_ANCHORS}
EFFICIENT = ("num_dets", "det_boxes", "det_scores", "det_classes")
TAO = ("BatchedNMS", "BatchedNMS_1", "BatchedNMS_2", "BatchedNMS_3")
CASES = {
    "yolov5": lambda: Planted({"output0": decoded_rows(3, True)}, "yolov5"),
    "yolov8": lambda: Planted({"output0": yolov8()}, "yolov8"),
    "yolov8 normalised": lambda: Planted({"output0": normalised(yolov8())}, "yolov8"),
    "yolov8 transposed": lambda: Planted(
        {"output0": decoded_rows(1, False)}, "yolov8", metadata={"names": NAMES}
    ),
    "yolox": lambda: Planted({"output": yolox_raw()}, "yolox", "top_left"),
    "yolox decoded": lambda: Planted(
        {"output": decoded_rows(1, True)},
        "yolox_decoded",
        "top_left",
        description={"layout": "yolox_decoded"},
    ),
    "yolov5 raw": lambda: Planted(
        named(raw_heads(2, True)), "yolov5_raw", description={"anchors": V5_ANCHORS}
    ),
    "yolov5 raw at the convolutions": lambda: Planted(
        named([as_channels(h) for h in raw_heads(2, True)]), "yolov5_raw", description=V5_RAW
    ),
    "yolov5 raw channels last": lambda: Planted(
        named([as_channels(h).transpose(0, 2, 3, 1) for h in raw_heads(2, True)]),
        "yolov5_raw",
        description=V5_RAW,
    ),
    "darknet": lambda: Planted(
        named([as_channels(h) for h in raw_heads(1.1, False)]),
        "darknet",
        "stretch",
        description={**DARKNET, "scale_x_y": 1.1},
    ),
    "darknet new_coords": lambda: Planted(
        named([1 / (1 + np.exp(-as_channels(h))) for h in raw_heads(2, True)]),
        "darknet",
        "stretch",
        description={**DARKNET, "scale_x_y": 2, "new_coords": True},
    ),
    "end to end": lambda: Planted({"output0": final_rows(300)[None]}, "end_to_end"),
    "yolov7 end to end": lambda: Planted({"output": v7_rows()}, "yolov7_end_to_end"),
    "efficient nms": lambda: Planted(plugin_outputs(EFFICIENT, np.int32), "efficient_nms"),
    "efficient nms with int64 and other names": lambda: Planted(
        dict(reversed(plugin_outputs("dcba", np.int64).items())), "efficient_nms"
    ),
    "batched nms of tao": lambda: Planted(
        plugin_outputs(TAO, np.float32, 640, (1,)), "batched_nms"
    ),
    "tensorrt_demos": lambda: Planted(
        {"detections": tensorrt_demos()}, "tensorrt_demos", "stretch"
    ),
    "boxes and scores": lambda: Planted(
        boxes_and_scores(), "boxes_and_scores", description={"box_format": "centre"}
    ),
    "yolov5 lite": lambda: Planted({"output": lite_rows()}, "yolov5_lite", "stretch"),
    "fastest v2": lambda: Planted(
        fastest_v2(), "fastest_v2", "stretch", description={"anchors": V5_ANCHORS[1:]}
    ),
    "fastest det": lambda: Planted({"758": fastest_det()}, "fastest_det", "stretch"),
    "nanodet": lambda: Planted(
        separate_bins("{}", (8, 16, 32), 8, lambda s: s / 2 - 0.5), "nanodet"
    ),
    "picodet": lambda: Planted(
        separate_bins("save_infer_model/scale_{}.tmp_1", (8, 16, 32, 64), 8, lambda s: s / 2),
        "picodet",
        "stretch",
    ),
    "nanodet plus": lambda: Planted({"output": nanodet_plus()}, "nanodet_plus", "stretch"),
    "rf-detr": lambda: Planted(dict(zip_equal(("dets", "labels"), queries())), "detr", "stretch"),
    "detr with a softmax": lambda: Planted(softmax_queries(), "detr", "stretch"),
    "tensorrtx": lambda: Planted({"prob": tensorrtx()}, "tensorrtx"),
}
