"""Compares two result bags, frame by frame."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple, Tuple

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.bags.reader import Bag
from yolo_trt_ros.io.image_message import read_header
from yolo_trt_ros.offline.comparison import differences
from yolo_trt_ros.perception.messages.topics import MESSAGE_TYPES
from yolo_trt_ros.runners.matching import Tolerances, compare

log = logging.getLogger(__name__)
DETECTIONS = MESSAGE_TYPES["detections"]
CLASS_COLUMNS = ("class", "reference", "candidate", "missing", "extra")
_BESIDE_DETECTIONS = ("class_mask", "keypoints", "detections_3d", "keypoints_3d", "tracks")
FrameKey = Tuple[int, int]  # the stamp, and how often it came before


class Verdict(NamedTuple):
    topic: str
    frame: str
    problem: str  # empty if the frame is the same in both
    bag: str = ""  # its name, where two folders are compared
    stamp: int | None = None

    def __str__(self) -> str:
        place = f"{self.topic} at {self.frame}" if self.topic else ""
        return ": ".join(filter(None, (self.bag, place, self.problem)))


class OtherLimits(NamedTuple):
    mask_iou: float
    keypoint_pixels: float
    metres: float  # and metres a second


def _keyed(bag: Bag, topic: str) -> Iterator[tuple[FrameKey, bytes]]:
    seen: Counter[int] = Counter()
    for message in bag.messages([topic]):
        stamp = read_header(message.data).nanoseconds
        yield (stamp, seen[stamp]), bytes(message.data)
        seen[stamp] += 1


def _paired(
    bags: tuple[Bag, Bag], topic: str
) -> Iterator[tuple[FrameKey, bytes | None, bytes | None]]:
    """Only frames whose partner has not come yet are held."""
    waiting: list[dict[FrameKey, bytes]] = [{}, {}]
    first, second = waiting
    for arrivals in zip_longest(*(_keyed(bag, topic) for bag in bags)):
        for held, arrival in zip_equal(waiting, arrivals):
            if arrival:
                key, held[key] = arrival
                if key in first and key in second:
                    yield key, first.pop(key), second.pop(key)
    yield from ((key, data, None) for key, data in first.items())
    yield from ((key, None, data) for key, data in second.items())


class BagComparison:
    """Of any number of pairs of bags, which all add to `by_class`."""

    def __init__(self, limits: Tolerances, others: OtherLimits) -> None:
        self._limits, self._others = limits, others
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        # For one camera: which rows are the same detection, in the frames where that is not plain.
        self._rows: dict[FrameKey, dict[int, int]] = {}
        self._tracks = differences.TrackNumbers()
        self._has_ids = [False, False]

    def by_class(self) -> list[tuple[object, ...]]:
        rows = sorted(self._counts.items(), key=lambda c: (-c[1]["missing"] - c[1]["extra"], c[0]))
        return [(name, *(counts[column] for column in CLASS_COLUMNS[1:])) for name, counts in rows]

    def verdicts(self, reference: Bag, candidate: Bag, name: str = "") -> Iterator[Verdict]:
        bags = (reference, candidate)
        topics = [{t for t, kind in bag.types.items() if kind == DETECTIONS} for bag in bags]
        for bag, found in zip_equal(bags, topics):
            if not any(bag.counts[topic] for topic in found):
                raise InputError(
                    f"{bag.path} holds no detections; give a bag that `yolo_trt replay` wrote"
                )
        for topic in sorted(topics[0] | topics[1]):
            self._rows, self._tracks, self._has_ids = {}, differences.TrackNumbers(), [False] * 2
            yield from self._of_topic(bags, name, topic, "detections")
            if self._has_ids[0] != self._has_ids[1]:
                log.warning("the ids of %s are not compared, since only one bag has any", topic)
            for kind in _BESIDE_DETECTIONS:
                other = f"{topic.rpartition('/')[0]}/{kind}"
                if reference.counts[other] and candidate.counts[other]:
                    yield from self._of_topic(bags, name, other, kind)
                elif reference.counts[other]:
                    yield Verdict(other, "every frame", "the candidate lacks this topic", name)
                elif candidate.counts[other]:
                    log.warning("%s is not compared, since the reference lacks it", other)

    def _of_topic(
        self, bags: tuple[Bag, Bag], name: str, topic: str, kind: str
    ) -> Iterator[Verdict]:
        for key, expected, found in _paired(bags, topic):
            if expected is None or found is None:
                problem = f"the frame is only in the {'reference' if expected else 'candidate'}"
            else:
                problem = "; ".join(self._problems(kind, key, expected, found))
            stamp, repeat = key
            frame = "{}.{:09}".format(*divmod(stamp, 10**9)) + f" (repeat {repeat})" * bool(repeat)
            yield Verdict(topic, frame, problem, name, stamp)

    def _problems(self, kind: str, key: FrameKey, expected: bytes, found: bytes) -> Iterable[str]:
        others = self._others
        if kind == "detections":
            return self._in_detections(key, expected, found)
        if expected == found:
            return ()
        if kind == "class_mask":
            return differences.in_masks(expected, found, others.mask_iou)
        if kind == "detections_3d":
            return differences.in_boxes_3d(expected, found, self._limits.min_score, others.metres)
        limit = (others.keypoint_pixels, "px") if kind == "keypoints" else (others.metres, "m")
        return differences.in_clouds(expected, found, self._rows.get(key), *limit)

    def _in_detections(self, key: FrameKey, expected: bytes, found: bytes) -> list[str]:
        reference, candidate = sides = differences.seen_in(expected), differences.seen_in(found)
        self._has_ids = [had or any(side.track_ids) for had, side in zip(self._has_ids, sides)]
        outcome = compare(reference.detections, candidate.detections, self._limits)
        if expected != found:
            self._rows[key] = {pair.reference: pair.candidate for pair in outcome.pairs}
        ours, theirs = reference.detections.classes, candidate.detections.classes
        columns = (ours, theirs, ours[outcome.missing], theirs[outcome.extra])
        for column, names in zip_equal(CLASS_COLUMNS[1:], columns):
            for name in names:
                self._counts[name][column] += 1
        breaks = self._tracks.breaks(reference, candidate, outcome)
        return [*differences.in_detections(reference, candidate, outcome), *breaks]
