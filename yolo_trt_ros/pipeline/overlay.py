"""Draws a Result on its frame, and the stage that publishes that."""

from __future__ import annotations

import colorsys
import functools
from typing import Tuple

import cv2
import numpy as np

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.image_message import COMPRESSED_IMAGE, IMAGE, write_image, write_jpeg
from yolo_trt_ros.pipeline.stage import FrameContext, Stage, Topic
from yolo_trt_ros.runners.cpu.masks import pixel_bounds

MASK_OPACITY = 0.45
KEYPOINT_THRESHOLD = 0.5
_GOLDEN_RATIO = 0.618034
_FONT = cv2.FONT_HERSHEY_SIMPLEX
# COCO's 17 body keypoints, joined.
_BODY = (
    (0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10),
    (5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16),
)  # fmt: skip
Colour = Tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def colour_of(index: int) -> Colour:
    """RGB; neighbouring indices get far-apart hues."""
    hue = (0.33 + index * _GOLDEN_RATIO) % 1
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.75, 1.0))


def draw_overlay(frame: Frame, result: Result) -> np.ndarray:
    """An RGB picture. Tracked objects are coloured by identity, others by class."""
    canvas = cv2.cvtColor(frame.bgr(), cv2.COLOR_BGR2RGB)
    line = max(1, round(max(canvas.shape) / 500))
    ids = result.track_id_list()
    colours = [colour_of(int(id_ or k)) for id_, k in zip_equal(ids, result.class_ids)]
    if result.instance_mask is not None and colours:
        _tint_masks(canvas, result.instance_mask, result.boxes, colours)
    for index in reversed(range(len(result))):
        left, top, right, bottom = result.boxes[index].round().astype(int).tolist()
        if result.oriented_boxes is None:
            cv2.rectangle(canvas, (left, top), (right, bottom), colours[index], line)
        else:
            x, y, width, height, theta = result.oriented_boxes[index].tolist()
            corners = cv2.boxPoints(((x, y), (width, height), float(np.degrees(theta))))
            cv2.polylines(canvas, [corners.round().astype(np.int32)], True, colours[index], line)
        if result.keypoints is not None:
            _draw_keypoints(canvas, result.keypoints[index], colours[index], line)
        name = f"{result.labels[index]} #{ids[index]}" if ids[index] else result.labels[index]
        if result.refined_labels and result.refined_labels[index]:
            name += f" ({result.refined_labels[index]})"
        _draw_caption(canvas, f"{name} {result.scores[index]:.2f}", left, top, colours[index])
    return canvas


def _tint_masks(
    canvas: np.ndarray, labels: np.ndarray, boxes: np.ndarray, colours: list[Colour]
) -> None:
    for index, (left, top, right, bottom) in enumerate(pixel_bounds(boxes).tolist()):
        window = canvas[top:bottom, left:right]
        if window.size:
            blend = np.column_stack(
                [np.eye(3) * (1 - MASK_OPACITY), np.multiply(colours[index], MASK_OPACITY)]
            )
            inside = labels[top:bottom, left:right] == index + 1
            cv2.copyTo(cv2.transform(window, blend), inside.view(np.uint8), window)


def _draw_keypoints(canvas: np.ndarray, keypoints: np.ndarray, colour: Colour, line: int) -> None:
    points = keypoints[:, :2].round().astype(int).tolist()
    seen = keypoints[:, 2] >= KEYPOINT_THRESHOLD
    for start, end in _BODY if len(points) == 17 else ():
        if seen[start] and seen[end]:
            cv2.line(canvas, points[start], points[end], colour, line, cv2.LINE_AA)
    for index in np.flatnonzero(seen):
        cv2.circle(canvas, points[index], line + 2, (255, 255, 255), -1, cv2.LINE_AA)


def _draw_caption(canvas: np.ndarray, text: str, left: int, top: int, colour: Colour) -> None:
    scale = max(0.4, max(canvas.shape) / 1800)
    weight = max(1, round(scale * 1.5))
    (width, height), descent = cv2.getTextSize(text, _FONT, scale, weight)
    left, top = max(0, min(left, canvas.shape[1] - width)), max(top, height + descent)
    cv2.rectangle(canvas, (left, top - height - descent), (left + width, top), colour, -1)
    cv2.putText(
        canvas, text, (left, top - descent + 1), _FONT, scale, (0, 0, 0), weight, cv2.LINE_AA
    )


class Overlay(Stage):
    needs, uses = ("pixels",), ("masks", "keypoints")
    topics = (
        Topic("overlay", IMAGE, is_preview=True),
        Topic("overlay/compressed", COMPRESSED_IMAGE, is_preview=True),
    )

    def run(self, result: Result, context: FrameContext) -> Result:
        self.setup.outputs.defer(functools.partial(self._publish, result, context))
        return result

    def _publish(self, result: Result, context: FrameContext) -> None:
        assert context.frame
        header, rgb = context.header, draw_overlay(context.frame, result)
        for topic in context.work[Overlay]:
            message = (
                write_image(header, rgb, "rgb8") if topic.type == IMAGE else write_jpeg(header, rgb)
            )
            self.setup.outputs.publish(topic.name, message)
