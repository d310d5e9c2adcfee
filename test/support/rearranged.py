"""Trained models with their heads rearranged as other families export theirs.

Each case says which file it starts from, so that what it must find is known.
"""

from dataclasses import dataclass

import numpy as np

from support.surgery import Surgery

V8, POSE, SEG = "models/yolo11n.onnx", "models/yolo11n-pose.onnx", "models/yolov8n-seg.onnx"
V5, YOLOX = "models/yolov5n.onnx", "models/yolox_nano.onnx"
DEIM = "strangers/deimv2_hgnetv2_atto_coco.onnx"
IMAGENET = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 1, 3, 1, 1)
CASES = {}


@dataclass
class Case:
    source: str
    layout: str
    rearrange: object
    truth: str = "same"  # or "stretched", "people", "best class"
    metadata: dict = None

    def write(self, data, path):
        graph = Surgery(data / self.source)
        return graph.save(path, self.rearrange(graph), self.metadata)


def case(source, layout, **options):
    def register(rearrange):
        CASES[rearrange.__name__] = Case(source, layout, rearrange, **options)
        return rearrange

    return register


def v8_parts(g):
    rows = g.Transpose("output0", perm=[0, 2, 1])
    return g.part(rows, 0, 4), g.part(rows, 4)


def v5_parts(g):
    return g.part("output0", 0, 4), g.Mul(g.part("output0", 4, 5), g.part("output0", 5))


def yolox_boxes(g):
    cells = np.float32(
        [(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)]
    )
    centres = g.Mul(g.Add(g.part("output", 0, 2), cells[:, :2]), cells[:, 2:])
    return g.Concat(centres, g.Mul(g.Exp(g.part("output", 2, 4)), cells[:, 2:]), axis=2)


def yolox_parts(g):
    return yolox_boxes(g), g.Mul(g.part("output", 4, 5), g.part("output", 5))


def six_columns(g, boxes, scores):
    return g.Concat(g.corners(boxes), *g.best_class(scores), axis=2)


def after_nms(g, boxes, scores):
    """Rows of corners, score and class, without a batch axis."""
    rows = six_columns(g, boxes, scores)
    apart = g.Add(g.part(rows, 0, 4), g.Mul(g.part(rows, 5), 4000.0))
    best = g.Transpose(g.part(rows, 4, 5), perm=[0, 2, 1])
    chosen = g.Gather(g.NonMaxSuppression(apart, best, [300], [0.45], [0.25]), 2, axis=1)
    return g.Gather(g.Gather(rows, 0, axis=0), chosen, axis=0)


def with_image_index(g, rows):
    return g.Concat(g.Mul(g.part(rows, 0, 1, axis=1), 0.0), rows, axis=1)


def head(branch, level, block=23):
    return f"/model.{block}/cv{branch}.{level}/cv{branch}.{level}.2/Conv_output_0"


@case(V8, "yolov6")
def yolov6(g):
    boxes, scores = v8_parts(g)
    return {"outputs": g.Concat(boxes, np.ones((1, 8400, 1)), scores, axis=2)}


@case(V8, "yolox_decoded")
def yolov6_with_a_real_objectness(g):
    boxes, scores = v8_parts(g)
    best = g.Max(g.ReduceMax(scores, axes=[2]), 1e-12)
    return {"outputs": g.Concat(boxes, best, g.Div(scores, best), axis=2)}


@case(YOLOX, "yolox_decoded")
def yolox_decoded(g):
    return {"output": g.Concat(yolox_boxes(g), g.part("output", 4), axis=2)}


@case(V8, "yolov8")
def yolov8_transposed_with_corners(g):
    boxes, scores = v8_parts(g)
    return {"output0": g.Concat(g.corners(boxes), scores, axis=2)}


@case(V8, "yolov8")
def yolov9_with_its_auxiliary_branch(g):
    return {"output0": g.Mul("output0", 0.8), "1672": "output0"}


@case(V8, "deepstream")
def deepstream_yolov8(g):
    g.feed("input")
    return {"output": six_columns(g, *v8_parts(g))}


@case(V5, "deepstream")
def deepstream_yolov5(g):
    return {"output": six_columns(g, *v5_parts(g))}


@case(YOLOX, "deepstream")
def deepstream_yolox(g):
    return {"output": six_columns(g, *yolox_parts(g))}


@case(V8, "deepstream")
def deepstream_with_three_outputs(g):
    boxes, scores = v8_parts(g)
    return {"boxes": boxes, **dict(zip(("scores", "classes"), g.best_class(scores)))}


@case(V8, "end_to_end")
def best_rows_before_nms(g):
    return {"output0": g.best_rows(six_columns(g, *v8_parts(g)), 4, 900)}


@case(V8, "yolo_nas")
def yolo_nas_flat(g):
    g.feed("input", np.uint8, lambda pixels: g.Div(g.floats(pixels), 255.0))
    return {"graph2_flat_predictions": with_image_index(g, after_nms(g, *v8_parts(g)))}


@case(YOLOX, "yolo_nas")
def yolox_with_its_own_nms(g):
    return {"output": with_image_index(g, after_nms(g, *yolox_parts(g)))}


@case(V8, "boxes_and_scores")
def yolo_nas_without_nms(g):
    boxes, scores = v8_parts(g)
    return {"913": g.corners(boxes), "904": scores}


@case(V8, "boxes_and_scores", truth="stretched")
def pp_yoloe(g):
    g.feed("image")
    factor = g.Gather(g.add_input("scale_factor", [1, 2]), [1, 0, 1, 0], axis=1)
    boxes = g.Div(g.corners(v8_parts(g)[0]), factor)
    return {"tmp_17": boxes, "concat_14.tmp_0": g.part("output0", 4, axis=1)}


@case(V8, "yolov8")
def int8_input(g):
    g.feed("images", np.int8, lambda stored: g.DequantizeLinear(stored, 1 / 255, np.int8(-128)))
    return {"output0": "output0"}


@case(V8, "tensorrtx")
def tensorrtx_yolov8(g):
    rows = g.best_rows(six_columns(g, *v8_parts(g)), 4, 1000)
    count = g.ReduceSum(g.floats(g.Greater(g.part(rows, 4, 5), 0.1)))
    records = g.Reshape(g.Concat(rows, np.zeros((1, 1000, 84)), axis=2), [1, -1, 1])
    return {"output": g.Reshape(g.Concat(count, records, axis=1), [1, -1, 1, 1])}


def split_heads(g, block, more=()):
    outputs = []
    for level in range(3):
        scores = g.Sigmoid(head(3, level, block))
        total = g.Min(g.ReduceSum(scores, [1]), 1.0)
        outputs += [head(2, level, block), scores, total, *(head(k, level, block) for k in more)]
    return {str(500 - index): tensor for index, tensor in enumerate(outputs)}


@case(V8, "distance_bins")
def rockchip(g):
    return split_heads(g, 23)


@case(SEG, "distance_bins")
def rockchip_with_masks(g):
    return {**split_heads(g, 22, [4]), "proto": "output1"}


@case(V8, "distance_bins")
def raw_yolov8_channels_last(g):
    maps = (g.Concat(head(2, level), head(3, level), axis=1) for level in range(3))
    return {f"head{k}": g.Transpose(each, perm=[0, 2, 3, 1]) for k, each in enumerate(maps)}


@case(POSE, "distance_bins")
def yolov8_face(g):
    return {f"{9 - k}": g.Concat(head(2, k), head(3, k), head(4, k), axis=1) for k in range(3)}


@case(POSE, "yolov8")
def pose_without_metadata(g):
    return {"output0": "output0"}


@case(POSE, "yolov8", metadata={"task": "pose", "kpt_shape": [17, 3]})
def pose_with_normalised_boxes_and_keypoints_in_pixels(g):
    return {"output0": g.Div("output0", np.float32([640] * 4 + [1] * 52)[:, None])}


@case(POSE, "yolov8")
def pose_with_boxes_in_pixels_and_normalised_keypoints(g):
    return {"output0": g.Div("output0", np.float32([1] * 5 + [640, 640, 1] * 17)[:, None])}


@case(V5, "yolov5", truth="people")
def yolov7_face_decoded(g):
    """Each of its five keypoints is the box's centre."""
    is_best = g.floats(g.Equal(g.ArgMax(g.part("output0", 5), axis=2), 0))
    person = g.Mul(g.part("output0", 5, 6), is_best)
    point = g.Concat(g.part("output0", 0, 2), g.part("output0", 4, 5), axis=2)
    return {"output": g.Concat(g.part("output0", 0, 5), person, *[point] * 5, axis=2)}


def deim_parts(g):
    """Centres and sizes in 0..1, and logits."""
    split = next(node for node in g.graph.node if node.name == "/postprocessor/Split")
    sigmoid = next(node for node in g.graph.node if node.name == "/postprocessor/Sigmoid")
    return split.input[0], sigmoid.input[0]


@case(
    DEIM,
    "detr",
    truth="best class",
    metadata={"task": "detect", "names": dict(enumerate(map(str, range(80)))), "stride": 32},
)
def ultralytics_rt_detr_with_class_scores(g):
    boxes, logits = deim_parts(g)
    return {"output0": g.Concat(boxes, g.Sigmoid(logits), axis=2)}


def rt_detr_rows(g):
    queries = g.Reshape("/postprocessor/Div_output_0", [-1])
    columns = (g.Reshape(g.floats(name), [1, -1, 1]) for name in ("scores", "labels"))
    return {"output0": g.Concat(g.Gather(deim_parts(g)[0], queries, axis=1), *columns, axis=2)}


CASES["ultralytics_rt_detr"] = Case(
    DEIM,
    "detr",
    rt_detr_rows,
    metadata={"task": "detect", "head": "RTDETRDecoder", "end2end": True},
)
CASES["ultralytics_rt_detr_without_metadata"] = Case(DEIM, "detr", rt_detr_rows)


def take_imagenet_input(g):
    g.feed("input", through=lambda normalised: g.Add(g.Mul(normalised, IMAGENET[1]), IMAGENET[0]))


@case(DEIM, "detr")
def rf_detr(g):
    take_imagenet_input(g)
    return dict(zip(("dets", "labels"), deim_parts(g)))


@case(DEIM, "detr", truth="best class")
def detr_with_a_class_for_nothing(g):
    """Only each query's best class keeps its logit, so the softmax gives what the sigmoid gave."""
    take_imagenet_input(g)
    boxes, logits = deim_parts(g)
    best = g.ReduceMax(logits, axes=[2])
    alone = g.Where(g.Equal(logits, best), logits, -30.0)
    return {"logits": g.Add(g.Concat(alone, g.Mul(best, 0.0), axis=2), 8.0), "pred_boxes": boxes}
