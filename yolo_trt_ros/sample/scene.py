"""Generated pictures whose boxes, masks, identities and depths are known exactly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

CLASS_NAMES = ("ball", "crate", "cone")
WALL_DEPTH = 6.0


@dataclass(frozen=True)
class Shape:
    class_id: int
    centre: tuple[float, float]
    radius: float
    colour: tuple[int, int, int]
    depth: float = 2.0


@dataclass(frozen=True)
class Scene:
    """A BGR picture and its truth. Row i of each array describes the visible part of shape i."""

    picture: np.ndarray
    class_ids: np.ndarray
    boxes: np.ndarray
    masks: np.ndarray
    depth: np.ndarray


def _silhouette(shape: Shape, width: int, height: int) -> np.ndarray:
    x = (np.arange(width, dtype=np.float32)[None, :] + 0.5 - shape.centre[0]) / shape.radius
    y = (np.arange(height, dtype=np.float32)[:, None] + 0.5 - shape.centre[1]) / shape.radius
    name = CLASS_NAMES[shape.class_id]
    if name == "ball":
        return x * x + y * y <= 1
    if name == "crate":
        return (abs(x) <= 1) & (abs(y) <= 0.8)
    return (y <= 1) & (abs(x) <= 0.45 * (y + 1))


def render(shapes: Sequence[Shape], width: int = 640, height: int = 480, seed: int = 0) -> Scene:
    """Draw shapes on a mottled wall; later shapes hide earlier ones."""
    random = np.random.default_rng(seed)
    blotches = random.integers(50, 130) + random.integers(-25, 25, (5, 7, 3))
    picture = cv2.resize(blotches.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    depth = np.full((height, width), WALL_DEPTH, np.float32)
    masks = np.zeros((len(shapes), height, width), bool)
    for index, shape in enumerate(shapes):
        inside = _silhouette(shape, width, height)
        masks[:index] &= ~inside
        masks[index] = inside
        picture[inside] = shape.colour
        depth[inside] = shape.depth
    picture = cv2.add(picture, random.integers(0, 10, picture.shape, np.uint8))
    boxes = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks], np.float32)
    boxes = boxes.reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return Scene(picture, np.array([shape.class_id for shape in shapes], int), boxes, masks, depth)


def moving_scene(seconds: float, width: int = 640, height: int = 480) -> Scene:
    """One ball, crate and cone, each swinging along its own lane at its own depth."""
    colours = ((40, 40, 230), (40, 200, 240), (230, 150, 40))
    shapes = [
        Shape(
            class_id=lane,
            centre=(
                width * (0.5 + 0.3 * np.sin(seconds * (0.5 + 0.2 * lane) + 2.0 * lane)),
                height * (0.2 + 0.3 * lane),
            ),
            radius=0.12 * min(width, height),
            colour=colours[lane],
            depth=1.5 + lane,
        )
        for lane in range(len(CLASS_NAMES))
    ]
    return render(shapes, width, height)
