"""Decides which detections of a frame's tiles are one object, and joins their Results.

kernels/merge.cu decides the same.

Two views are compared only where both see. What agrees with a detection that a seam cut off
completes it; what agrees with a whole one is a duplicate. A cut one that lies on a larger
object, and that no view continues past the seam, is a sliver, which a model takes for anything.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from yolo_trt_ros.core.boxes import probabilistic_iou
from yolo_trt_ros.core.result import MaskSource, Result
from yolo_trt_ros.models.views.framing import Framing
from yolo_trt_ros.models.views.view import View

# A cut detection goes before a whole one only if it scores twice as much.
CUT_WEIGHT = 0.5
# IoUs, where both views see: of a cut detection with the rest of its object; and of two
# detections that are the same object although their classes differ.
AGREEING, SAME_OBJECT = 0.5, 0.8
# The share of a cut detection that must lie within an object to be a part of it.
WITHIN = 0.7
# The share of a sliver that lies on its object.
SLIVER_ON = 0.4
# A detection completes another only if it has this share of its score.
LEAST_SCORE = 0.25


def owners_in(members: np.ndarray, view: int, count: int) -> np.ndarray:
    """The object that each of a view's first rows belongs to; -1 for one that was dropped."""
    owners, own = np.full(count, -1), members[(members[:, 1] == view) & (members[:, 2] < count)]
    owners[own[:, 2]] = own[:, 0]
    return owners


def _enclosing(oriented: np.ndarray) -> tuple[float, ...]:
    shapes = [((x, y), (w, h), np.degrees(angle)) for x, y, w, h, angle in oriented.tolist()]
    centre, size, degrees = cv2.minAreaRect(np.vstack(list(map(cv2.boxPoints, shapes))))
    return (*centre, *size, np.radians(degrees))


def joined_result(
    parts: Mapping[int, Result], members: np.ndarray, truncated: bool, masks: MaskSource | None
) -> Result:
    """`members` has rows of object, view and row in that view. `parts` are by view, in order."""

    def gathered(name: str) -> np.ndarray:
        return np.asarray(np.concatenate([getattr(part, name) for part in parts.values()])[rows])

    starts = np.zeros(max(parts) + 1, int)
    starts[list(parts)] = np.cumsum([0, *map(len, parts.values())])[:-1]
    rows = starts[members[:, 1]] + members[:, 2]
    # Each object's best piece comes first, and speaks for it.
    rows = rows[np.lexsort((rows, -gathered("scores"), members[:, 0]))]
    _, firsts, counts = np.unique(members[:, 0], return_index=True, return_counts=True)
    labels, first = [name for part in parts.values() for name in part.labels], parts[min(parts)]
    result = Result(
        first.width,
        first.height,
        (boxes := gathered("boxes"))[firsts],
        gathered("scores")[firsts],
        gathered("class_ids")[firsts],
        [labels[row] for row in rows[firsts].tolist()],
        truncated=truncated,
        mask_source=masks,
    )
    if first.keypoints is not None:
        result.keypoints = (keypoints := gathered("keypoints"))[firsts]
    if first.oriented_boxes is not None:
        result.oriented_boxes = (oriented := gathered("oriented_boxes"))[firsts]
    for index in np.flatnonzero(counts > 1).tolist():
        own = slice(firsts[index], firsts[index] + counts[index])
        result.boxes[index] = (*boxes[own, :2].min(0), *boxes[own, 2:].max(0))
        if result.keypoints is not None:
            surest = keypoints[own, :, 2].argmax(0)
            result.keypoints[index] = keypoints[own][surest, np.arange(len(surest))]
        if result.oriented_boxes is not None:
            result.oriented_boxes[index] = _enclosing(oriented[own])
    return result


def _common(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[..., :2], second[..., :2])
    return np.concatenate([low, np.minimum(first[..., 2:], second[..., 2:])], -1)


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1))


class _Pieces:
    """The detections of all views, end to end."""

    def __init__(
        self, parts: Sequence[Result], strong_counts: Sequence[int], views: Sequence[View]
    ) -> None:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        self.boxes, self.scores, self.classes = map(joined, ("boxes", "scores", "class_ids"))
        self.oriented = None if parts[0].oriented_boxes is None else joined("oriented_boxes")
        self.view = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        self.row = np.concatenate([np.arange(len(part)) for part in parts])
        self.is_strong = self.row < np.array(strong_counts)[self.view]
        self.is_cut = np.concatenate([v.cuts(part.boxes) for v, part in zip(views, parts)])
        self.regions = np.array([view.region for view in views], np.float32)[self.view]

    def agreement(self, one: int) -> np.ndarray:
        """With each piece of another view; 0 within its own, which NMS has seen to."""
        shared = _common(self.regions, self.regions[one])
        ours, theirs = _common(self.boxes[one], shared), _common(self.boxes, shared)
        overlap = _area(_common(ours, theirs))
        iou = overlap / np.maximum(_area(ours) + _area(theirs) - overlap, np.float32(1e-9))
        if self.oriented is not None and not self.is_cut[one]:
            iou = np.where(self.is_cut, iou, probabilistic_iou(self.oriented, self.oriented[one]))
        return np.asarray(iou * (self.view != self.view[one]))


def _past(boxes: np.ndarray, limits: Sequence[float] | np.ndarray) -> np.ndarray:
    """For the left, top, right and bottom."""
    return np.asarray((boxes - np.array(limits, np.float32)) * (-1, -1, 1, 1) > 0)


def _is_sliver(pieces: _Pieces, one: int, view: View, class_agnostic: bool) -> bool:
    boxes, box = pieces.boxes, pieces.boxes[one]
    goes_on = _past(boxes, view.region) & _past(box, view.uncut) & pieces.is_strong[:, None]
    lies_on = (_area(_common(boxes, box)) > SLIVER_ON * _area(box)) & (_area(boxes) > _area(box))
    is_alike = class_agnostic | (pieces.classes == pieces.classes[one])
    confirms = is_alike & (pieces.agreement(one) > AGREEING)
    return bool((goes_on[lies_on].any(0) & ~goes_on[confirms].any(0)).any())


def merge(
    parts: Sequence[Result],
    strong_counts: Sequence[int],
    views: Sequence[View],
    framing: Framing,
    iou_threshold: float,
    class_agnostic: bool,
    limit: int,
) -> tuple[np.ndarray, bool]:
    """Rows of object, view and the row in that view; and whether there were too many objects."""
    pieces = _Pieces(parts, strong_counts, views)
    boxes, scores, is_cut, is_strong = pieces.boxes, pieces.scores, pieces.is_cut, pieces.is_strong
    is_free, truncated = is_strong | ~is_cut, False
    for piece in np.flatnonzero(is_strong & is_cut).tolist():
        is_free[piece] = not _is_sliver(pieces, piece, views[pieces.view[piece]], class_agnostic)
    objects: list[list[int]] = []
    wholes = np.zeros_like(boxes)  # each object's box, in its leader's row
    for leader in np.lexsort((-np.where(is_cut, CUT_WEIGHT * scores, scores), ~is_strong)):
        if not is_free[leader]:
            continue
        is_free[leader], members = False, [leader]
        is_alike = class_agnostic | (pieces.classes == pieces.classes[leader])
        may_join = is_strong & (scores >= LEAST_SCORE * scores[leader])
        for member in members:  # it grows meanwhile
            if is_cut[member]:
                agrees = pieces.agreement(member) > np.where(is_alike, AGREEING, SAME_OBJECT)
                rest = np.flatnonzero(is_free & may_join & agrees)
                is_free[rest] = False
                members.extend(rest)
        box = np.append(boxes[members, :2].min(0), boxes[members, 2:].max(0))
        for member in members:
            enough = np.where(is_cut | is_cut[member], AGREEING, iou_threshold)
            is_free &= pieces.agreement(member) <= np.where(is_alike, enough, SAME_OBJECT)
        is_free &= ~(is_alike & is_cut & (_area(_common(boxes, box)) > WITHIN * _area(boxes)))
        if framing.ignored and framing.ignored.hides(box[None], views[0].frame_size)[0]:
            continue
        # Pieces that did not agree may still add up to the same object twice.
        overlap = _area(_common(wholes, box)) * (is_alike & (pieces.oriented is None))
        if (overlap > np.float32(iou_threshold) * (_area(wholes) + _area(box) - overlap)).any():
            continue
        wholes[leader] = box
        if len(objects) == limit:
            truncated = bool(is_strong[leader])
            break
        objects.append(members)
    objects.sort(key=lambda members: (not is_strong[members[0]], -scores[members].max()))
    rows = [(k, pieces.view[m], pieces.row[m]) for k, each in enumerate(objects) for m in each]
    return np.array(rows, int).reshape(-1, 3), truncated
