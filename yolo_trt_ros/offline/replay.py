"""Runs every frame of a bag, and writes the node's messages to another."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.inference.detector import Detector, loaded_of, selection_of, stream
from yolo_trt_ros.io.bags.read_ahead import read_ahead
from yolo_trt_ros.io.bags.reader import Bag, Message
from yolo_trt_ros.io.bags.writer import LABEL_INFO, bag_writer
from yolo_trt_ros.io.image_message import COMPRESSED_IMAGE, read_frame
from yolo_trt_ros.io.video import video_writer
from yolo_trt_ros.perception.messages.detections import label_info
from yolo_trt_ros.perception.overlay import draw_overlay
from yolo_trt_ros.perception.pipeline import MESSAGE_TYPES, Pipeline
from yolo_trt_ros.system import progress

log = logging.getLogger(__name__)


@dataclass
class Tally:
    frames: int = 0
    detections: int = 0
    bad: Counter[str] = field(default_factory=Counter)

    def skip(self, topic: str, nanoseconds: int, error: FrameError) -> None:
        if not self.bad[error.kind]:
            log.warning("skipped a frame of %s at %.3f s: %s", topic, nanoseconds / 1e9, error)
        self.bad[error.kind] += 1


class _UnderWay(NamedTuple):
    topic: str
    nanoseconds: int
    header: Header
    # Only for the video: a frame that is let go early leaves its memory, still cached, to the next.
    frame: Frame | None


def _frame_rate(bag: Bag, topic: str) -> float:
    times = [message.nanoseconds for message in islice(bag.messages([topic]), 30)]
    period = float(np.median(np.diff(times))) if len(times) > 1 else 0
    return float(np.clip(1e9 / period, 1, 240)) if period > 0 else 30.0


@dataclass(frozen=True)
class Replay:
    bag: Bag
    prefixes: Mapping[str, str]  # for each image topic, where its outputs go, such as /yolo/front
    node_name: str
    new_pipeline: Callable[[], Pipeline]
    score_threshold: float
    masks: bool = True
    video: Path | None = None

    def run(self, detector: Detector, output: Path) -> Tally:
        model, tally = loaded_of(detector).model, Tally()
        names = [name for name in model.layout.task.topics if self.masks or "mask" not in name]
        types = {
            f"{p}/{name}": MESSAGE_TYPES[name] for p in self.prefixes.values() for name in names
        }
        labels_topic, filmed = f"{self.node_name}/label_info", next(iter(self.prefixes))
        pipelines = {topic: self.new_pipeline() for topic in self.prefixes}
        under_way: deque[_UnderWay] = deque()
        with ExitStack() as stack:
            write = stack.enter_context(
                bag_writer(output, self.bag.storage, {**types, labels_topic: LABEL_INFO})
            )
            film = self.video and stack.enter_context(
                video_writer(self.video, _frame_rate(self.bag, filmed))
            )
            messages = stack.enter_context(closing(read_ahead(self.bag.messages(self.prefixes))))
            outcomes = stream(detector, self._frames(messages, under_way, tally), self.masks)
            for outcome in stack.enter_context(closing(outcomes)):
                topic, time, header, frame = under_way.popleft()
                if isinstance(outcome, FrameError):
                    tally.skip(topic, time, outcome)
                    continue
                if not tally.frames:
                    write(labels_topic, time, label_info(header, model.names, self.score_threshold))
                processed = pipelines[topic].process(header, outcome, model, selection_of(detector))
                for name in names:
                    if data := processed.message(name):
                        write(f"{self.prefixes[topic]}/{name}", time, data)
                if film and frame and topic == filmed:
                    film(draw_overlay(frame, processed.result, processed.track_ids))
                tally.frames += 1
                tally.detections += len(processed.result)
            if not tally.frames:
                raise InputError(
                    f"no frame of {self.bag.path} could be processed, so no bag is written"
                )
        return tally

    def _frames(
        self,
        messages: Iterator[Message],
        under_way: deque[_UnderWay],
        tally: Tally,
    ) -> Iterator[Frame]:
        total = max(sum(self.bag.counts[topic] for topic in self.prefixes), 1)
        for count, (topic, time, data) in enumerate(messages, 1):
            if count * 200 // total != (count - 1) * 200 // total:
                progress.report("replaying", count / total)
            try:
                header, frame = read_frame(data, self.bag.types[topic] == COMPRESSED_IMAGE)
            except FrameError as error:
                tally.skip(topic, time, error)
                continue
            under_way.append(_UnderWay(topic, time, header, frame if self.video else None))
            yield frame
