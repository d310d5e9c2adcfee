"""Which views of a camera's frames the model is shown: `roi`, `rotate`, `tiles`, `ignore_mask`."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import MAX_SIDE
from yolo_trt_ros.io.codecs.compressed import decode_file
from yolo_trt_ros.io.pictures import MAX_PICTURE_BYTES
from yolo_trt_ros.models.views.view import Region, View
from yolo_trt_ros.settings.groups import AUTO, ViewSettings
from yolo_trt_ros.system.files import read_small, user_path

log = logging.getLogger(__name__)

LONGEST_SIDE = 1920  # a larger mask is shrunk, to bound its memory
SHAPE_TOLERANCE = 0.02
T = TypeVar("T")
MAX_TILES_A_SIDE = 12
# Shares of a tile's side: what it has in common with its neighbour, and how near to a seam a box
# that was cut off there ends.
OVERLAP, SEAM = 0.2, 0.025
# In sides of the network's input: the largest tile of `auto`, since small objects fade as soon
# as a tile is shrunk; and the largest picture that it leaves whole.
AUTO_TILE, AUTO_WHOLE = 0.95, 1.25
MIN_TILE_SIDE = 16
# In the network's pixels. What is smaller in the whole picture is left to the tiles.
SMALLEST_BESIDE_TILES = 24


def _painted(content: bytes) -> np.ndarray:
    """What is bright. On a layer that is transparent elsewhere, paint of any colour."""
    colours = decode_file(content).bgr().max(2)
    stored = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    has_alpha = stored is not None and stored.shape == (*colours.shape, 4)
    values = stored[..., 3] if has_alpha and not stored[..., 3].all() else colours
    return np.asarray(values > values.max() // 2)


class IgnoreMask:
    def __init__(self, path: Path) -> None:
        try:
            painted = _painted(read_small(path, MAX_PICTURE_BYTES))
        except (InputError, OSError) as error:
            raise InputError(f"ignore_mask {path}: {error}") from error
        if painted.all():
            raise InputError(f"ignore_mask {path} hides everything; make what is to be seen black")
        if not painted.any():
            log.warning(
                "ignore_mask %s has no effect: it is black; paint what to ignore white", path
            )
        self._path, self._stored_size = path, painted.shape[::-1]
        shrink = min(LONGEST_SIDE / max(painted.shape), 1)
        self.size = tuple(max(round(side * shrink), 1) for side in self._stored_size)
        cells = cv2.resize(painted.view(np.uint8), self.size, interpolation=cv2.INTER_AREA)
        self.sums = cv2.integral(cells)  # of the ignored cells above and to the left

    def check_fits(self, width: int, height: int) -> None:
        own_width, own_height = self._stored_size
        if abs(own_width * height / (own_height * width) - 1) > SHAPE_TOLERANCE:
            raise FrameError(
                f"ignore_mask {self._path} is {own_width}x{own_height} and the picture "
                f"{width}x{height}; paint the mask over a picture as it comes from this camera",
                "ignore_mask of another shape",
            )

    def scale(self, frame_size: tuple[int, int]) -> np.ndarray:
        return np.divide(self.size, frame_size).astype(np.float32)

    def hides(self, boxes: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
        """Whether more than half of each box is ignored."""
        scale, size = self.scale(frame_size), np.array(self.size)
        low = np.floor(boxes[:, :2] * scale).astype(int).clip(0, size - 1)
        high = np.ceil(boxes[:, 2:] * scale).astype(int).clip(low + 1, size)
        (left, top), (right, bottom), sums = low.T, high.T, self.sums
        inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.asarray(2 * inside > (high - low).prod(1))


@dataclass(frozen=True)
class Framing:
    tiles: str | tuple[int, int] | None = None  # AUTO, or columns and rows
    roi: Region | None = None
    turns: int = 0
    ignored: IgnoreMask | None = None

    def views(self, frame_size: tuple[int, int], input_size: tuple[int, int]) -> tuple[View, ...]:
        """The whole region, then any tiles. Raises a FrameError for a frame that does not fit."""
        return _views(self, frame_size, input_size)


PLAIN = Framing()


@lru_cache(maxsize=64)
def _views(
    framing: Framing, frame_size: tuple[int, int], input_size: tuple[int, int]
) -> tuple[View, ...]:
    region = framing.roi or Region(0, 0, *frame_size)
    if region.right > frame_size[0] or region.bottom > frame_size[1]:
        raise FrameError(
            f"roi reaches to x={region.right}, y={region.bottom}, but the picture is "
            f"{frame_size[0]}x{frame_size[1]}; give x, y, width, height in the picture as it comes",
            "roi outside the picture",
        )
    if framing.ignored:
        framing.ignored.check_fits(*frame_size)
    whole = View(frame_size, region, framing.turns)
    seen = input_size[::-1] if framing.turns % 2 else input_size
    counts = framing.tiles if isinstance(framing.tiles, tuple) else (1, 1)
    if framing.tiles == AUTO:
        counts = _auto_count(region.size[0], seen[0]), _auto_count(region.size[1], seen[1])
    columns = list(_spans(region.left, region.right, counts[0]))
    rows = _spans(region.top, region.bottom, counts[1])
    tiles = [
        View(
            frame_size,
            Region(*_paired(x.ends, y.ends)),
            framing.turns,
            _paired(x.uncut, y.uncut),
            _paired(x.own, y.own),
        )
        for y in rows
        for x in columns
    ]
    if len(tiles) == 1:
        return (whole,)
    shrink = max(region.size[0] / seen[0], region.size[1] / seen[1])
    return (whole._replace(smallest=SMALLEST_BESIDE_TILES * shrink), *tiles)


def _paired(x: tuple[T, T], y: tuple[T, T]) -> tuple[T, T, T, T]:
    return x[0], y[0], x[1], y[1]


def _auto_count(length: int, input_length: int) -> int:
    tiles = math.ceil((length / (AUTO_TILE * input_length) - OVERLAP) / (1 - OVERLAP))
    return min(tiles, MAX_TILES_A_SIDE) if length > AUTO_WHOLE * input_length else 1


class _Span(NamedTuple):
    """A tile along one axis; see View."""

    ends: tuple[int, int]
    uncut: tuple[float, float]
    own: tuple[float, float]


def _spans(start: int, end: int, count: int) -> Iterator[_Span]:
    count = max(min(count, (end - start) // MIN_TILE_SIDE), 1)
    side = math.ceil((end - start) / (count - OVERLAP * (count - 1)))
    for index in range(count):
        first = start + (end - start - side) * index // max(count - 1, 1)
        uncut, own = (
            (
                first + share * side if index > 0 else -math.inf,
                first + (1 - share) * side if index < count - 1 else math.inf,
            )
            for share in (SEAM, OVERLAP - 1.2 * SEAM)
        )
        yield _Span((first, first + side), uncut, own)


def parse_tiles(value: str) -> str | tuple[int, int] | None:
    text = value.lower()
    if text in ("", "off", "false", "none"):
        return None
    if text == AUTO:
        return AUTO
    found = re.fullmatch(r"([0-9]{1,4})\s*[x\u00d7*]\s*([0-9]{1,4})", text)
    if not (found and all(1 <= int(count) <= MAX_TILES_A_SIDE for count in found.groups())):
        # YAML reads 0x3 as a number, which ends here too.
        raise InputError(
            f"tiles is {text[:40]!r}; use auto, or COLUMNSxROWS such as 3x2, each from 1 to "
            f"{MAX_TILES_A_SIDE}"
        )
    return int(found[1]), int(found[2])


def parse_roi(given: Sequence[object]) -> Region | None:
    words = re.findall(r"[^\s,;\[\]()]+", " ".join(map(str, given)))
    if not words:
        return None
    try:
        x, y, width, height = numbers = [float(word) for word in words]
        if all(0 <= n <= MAX_SIDE and not n % 1 for n in numbers) and width and height:
            return Region(int(x), int(y), int(x + width), int(y + height))
    except ValueError:
        pass
    raise InputError(
        f"roi is {', '.join(words)[:80]}; give x, y, width, height in whole pixels, "
        "such as [0, 400, 1920, 680]"
    )


def framing_of(settings: ViewSettings) -> Framing:
    ignored = IgnoreMask(user_path(settings.ignore_mask)) if settings.ignore_mask else None
    return Framing(
        parse_tiles(settings.tiles), parse_roi(settings.roi), settings.rotate // 90, ignored
    )
