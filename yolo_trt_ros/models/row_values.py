"""What a table's values show about its columns. Each question is about one test picture."""

from __future__ import annotations

import numpy as np

# Quantised scores overshoot 0..1 by a step or two.
SCORE_SLACK = 0.1
# Most cells hold nothing, so a trained class's logit is typically below this.
FAINT_LOGIT = -3.0
# Fewer rows than this may line up by chance.
MANY_ROWS = 50


def are_scores(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    return not ((values < -SCORE_SLACK) | (values > 1 + SCORE_SLACK)).any()


def are_whole(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    return bool((abs(values - values.round()) < 1e-3).all())


def had_softmax(values: np.ndarray) -> bool:
    return are_scores(values) and bool((abs(values.sum(1) - 1) < 0.05).all())


def is_objectness(first: np.ndarray, others: np.ndarray) -> bool:
    """Beside an objectness, classes are not trained to be faint where there is nothing."""
    best_class = np.median(others.max(1))
    return bool(best_class > 0.02 and best_class > 20 * np.median(first))


def filled(boxes: np.ndarray) -> np.ndarray:
    """Which rows are no padding."""
    return np.isfinite(boxes).all(1) & boxes.any(1)


def box_format_of(boxes: np.ndarray) -> str:
    """ "centre", "corners", or nothing if they do not show it. Corners are always in order."""
    boxes = boxes[filled(boxes)]
    disordered = np.count_nonzero((boxes[:, 2:] < boxes[:, :2]).any(1))
    if disordered > 0.4 * len(boxes) and disordered > 3:
        return "centre"
    return "corners" if len(boxes) >= MANY_ROWS and disordered < 0.1 * len(boxes) else ""


def stay_within_their_cells(boxes: np.ndarray) -> bool:
    """Of centres in 0..1, one for each cell. Decoded ones are spread evenly over that range."""
    low, high = np.percentile(boxes[:, :2], (25, 75))
    return bool(low > 0.33 and high < 0.67)


def _follows(columns: np.ndarray, leader: np.ndarray) -> np.ndarray:
    columns, leader = columns - columns.mean(0), leader - leader.mean()
    return leader @ columns > 0.6 * np.linalg.norm(leader) * np.linalg.norm(columns, axis=0)


def keypoints_in(boxes: np.ndarray, rest: np.ndarray) -> tuple[int, int] | None:
    """How many keypoints end the rows, and the values of each. In any unit, they go where the
    box goes."""
    rows = filled(boxes) & np.isfinite(rest).all(1)
    if rows.sum() < MANY_ROWS or not 2 <= rest.shape[1] <= 1000:
        return None
    boxes, rest = boxes[rows].astype(float), rest[rows].astype(float)
    centres = boxes[:, :2] + (boxes[:, 2:] if box_format_of(boxes) == "corners" else 0)
    is_x, is_y = _follows(rest, centres[:, 0]), _follows(rest, centres[:, 1])
    start = int(is_x.argmax())
    for values in (3, 2):
        count, left_over = divmod(rest.shape[1] - start, values)
        if (
            count
            and not left_over
            and is_x[start::values].all()
            and is_y[start + 1 :: values].all()
        ):
            return count, values
    return None
