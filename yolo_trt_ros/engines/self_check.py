"""Do an engine's outputs plainly disagree with ONNX Runtime's?"""

from __future__ import annotations

import numpy as np

from yolo_trt_ros.models.model import Model
from yolo_trt_ros.runners.cpu.decode import ImageOutputs
from yolo_trt_ros.runners.cpu.output_rows import Outputs, best_scores, box_sizes, every_row

# Each limit is many times what FP16 costs a sound model.
MAX_SCORE_ERROR = 0.2
MAX_LOG_SCORE_ERROR = 0.3
MAX_RELATIVE_ERROR = 0.1
MIN_MASK_OVERLAP = 0.75
BEST_ROWS, BEST_MASKS = 200, 30


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1e-6))


def disagreement(
    model: Model | None, found: Outputs, expected: Outputs, is_int8: bool = False
) -> str:
    """What is wrong with `found`, or nothing. Without a model, all tensors are compared whole.

    INT8 moves the mask prototypes far more than the masks, so it is judged by detections alone.
    """
    for name, values in found.items():
        if not np.isfinite(values).all():
            return f"'{name}' holds non-finite values"
    whole = list(found)
    if model:
        prototypes = model.layout.prototypes
        whole = [prototypes.values.tensor] if prototypes and not is_int8 else []
    for name in whole:
        if (error := _relative_error(found[name], expected[name])) > MAX_RELATIVE_ERROR:
            return f"'{name}' is off by {error:.0%}"
    if model is None:
        return ""
    problem = _detections_differ(model, found, expected)
    return problem or (_masks_differ(model, found, expected) if is_int8 else "")


def _masks_differ(model: Model, found: Outputs, expected: Outputs) -> str:
    if not (prototypes := model.layout.prototypes):
        return ""
    ours, theirs = every_row(model, found), every_row(model, expected)
    rows = np.argsort(-theirs.scores)[:BEST_MASKS]
    # Where the graph orders the rows itself, they do not correspond, and only prototypes can.
    coefficients = ours.extras if model.layout.has_fixed_rows else theirs.extras
    y, x = np.divmod(np.arange(prototypes.height * prototypes.width), prototypes.width)
    cells = (np.column_stack([x, y]) + 0.5) * model.input_size[0] / prototypes.width
    boxes = theirs.boxes[rows]
    inside = ((cells[:, None] >= boxes[:, :2]) & (cells[:, None] < boxes[:, 2:])).all(2)

    def masks(outputs: Outputs, weights: np.ndarray) -> np.ndarray:
        read = ImageOutputs(model, outputs, 0).read
        return inside & (
            read(prototypes.values, len(cells), prototypes.channels) @ weights[rows].T > 0
        )

    first, second = masks(found, coefficients), masks(expected, theirs.extras)
    union = np.count_nonzero(first | second)
    overlap = np.count_nonzero(first & second) / union if union else 1.0
    return f"its masks overlap by only {overlap:.0%}" if overlap < MIN_MASK_OVERLAP else ""


def _detections_differ(model: Model, found: Outputs, expected: Outputs) -> str:
    ours, theirs = every_row(model, found), every_row(model, expected)
    if not model.layout.has_fixed_rows:
        # The graph chose and ordered these rows, perhaps with a threshold of its own.
        best = [best_scores(c, 10).clip(0.5) for c in (ours, theirs)]
        error = abs(best[0] - best[1]).max()
        return f"its best scores are off by {error:.2f}" if error > MAX_SCORE_ERROR else ""
    if len(ours.scores) != len(theirs.scores):
        return "it gives scores below 0"
    if (error := abs(ours.scores - theirs.scores).max()) > MAX_SCORE_ERROR:
        return f"a score is off by {error:.2f}"
    # The picture may hold nothing that the model knows, so faint scores are compared by ratio.
    rows = np.argsort(-theirs.scores)[:BEST_ROWS]
    ratios = ours.scores[rows].clip(1e-7) / theirs.scores[rows].clip(1e-7)
    if (error := np.median(abs(np.log(ratios)))) > MAX_LOG_SCORE_ERROR:
        return f"its scores are typically off by a factor of {np.exp(error):.1f}"
    boxes = theirs.boxes[rows]
    sizes = box_sizes(model, boxes)
    shifts = abs(ours.boxes[rows] - boxes).max(1) / sizes.max(1).clip(1)
    if (error := np.median(shifts)) > MAX_RELATIVE_ERROR:
        return f"its boxes are typically off by {error:.0%} of their size"
    return ""
