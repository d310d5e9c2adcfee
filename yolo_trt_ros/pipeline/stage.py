"""What a step of a camera's pipeline is, and what it works with."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Callable, NamedTuple, Protocol

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Frame, Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.annotations import AnnotationWriter
from yolo_trt_ros.io.bags.snapshots import Recording
from yolo_trt_ros.models.classes import Selection
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.runners.classifier import Classifier
from yolo_trt_ros.settings.config import Config

# Faults that leave the frame's detections standing.
TRUNCATED, WITHOUT_3D = "at max_detections", "without 3D"

# What a stage can need that has a value for each pixel.
PIXELWISE = frozenset({"masks", "class_mask", "class_map"})
Watcher = Callable[[Frame, Result], None]


class Now(NamedTuple):
    seconds: float  # for durations
    nanoseconds: int  # the clock that stamps are on


class Drawing(NamedTuple):
    paths: Sequence[np.ndarray]  # each Nx2, in pixels
    rgb: tuple[int, ...]
    text: str


class Outputs(Protocol):
    """The node's publishers, or a bag."""

    def wanted(self, topic: str) -> bool: ...

    def publish(self, topic: str, message: bytes | memoryview) -> None: ...

    def defer(self, kind: str, job: Callable[[], None]) -> None:
        """For work that must delay no frame. It runs on any thread, unless a newer job of its kind
        comes."""

    def now(self) -> Now: ...

    def report(self, event: str, fault: FrameError) -> None: ...


class FrameContext(NamedTuple):
    """What travels with a frame, beside its Result."""

    header: Header
    model: Model
    selection: Selection
    by_index: bool = False  # whether messages name a class by its index
    origin: Any = None  # the shell's own
    work: Mapping[type[Stage], Sequence[Topic]] = {}  # the stages that run, and what they publish
    seen: dict[type[Stage], Any] = {}  # noqa: RUF012 (each request has its own; what `look` gave)
    # Only if a stage needs it: a frame that is let go early leaves its cached memory to the next.
    frame: Frame | None = None
    located: Any = None  # the 3D, for the stages that need it
    appearance: Classifier | None = None
    needed: Collection[str] = ()  # by those stages and topics

    def class_ids(self, result: Result) -> Sequence[str]:
        return list(map(str, result.class_ids.tolist())) if self.by_index else result.labels


class Topic(NamedTuple):
    name: str
    type: str
    write: Callable[[Result, FrameContext], bytes | memoryview] | None = None  # else its stage does
    needs: Collection[str] = ()  # beyond its stage's
    is_always_sent: bool = False  # and not only to subscribers
    is_latched: bool = False  # it tells of the model; see `Stage.announcements`
    is_preview: bool = False  # for people: only the newest matters, and no bag has it
    is_view: bool = False  # it shows what other topics say, so `compare` leaves it out
    has_deadline: bool = False  # it comes five times a second, frames or not; see `Stage.tick`


class Shell(NamedTuple):
    """What the node or `replay` tells of itself."""

    name: str = "/yolo"  # where the camera's topics are
    backlog: int = 0  # how many frames the results may lag behind the sensors
    has_masks: bool = True
    annotations: AnnotationWriter | None = None
    watch: Watcher | None = None  # it is run as the user's stages are
    recording: Recording | None = None


class StageSetup(NamedTuple):
    config: Config  # the camera's
    outputs: Outputs
    transforms: TransformBuffer
    shell: Shell
    lock: threading.RLock  # held through `tick`, and while settings are applied
    stage: Callable[[type[Any]], Any]  # gives an earlier one
    on_located: Callable[[Result, FrameContext], object]  # runs the stages that need "3d"


class Stage:
    """It takes a Result and returns one, and then its topics are published.

    It exists if all that it `needs` is there: "pixels", what the model's task gives ("boxes",
    "masks", "keypoints", a semantic "class_map", a "class_mask" from either), or what an earlier
    stage `gives`. It runs for a frame only if a topic of its own is wanted, or a later stage needs
    it. What nobody needs or `uses` is not computed.
    """

    needs: Collection[str] = ()
    uses: Collection[str] = ()  # if it is there
    gives: Collection[str] = ()
    topics: Sequence[Topic] = ()
    always_runs = False

    def __init__(self, setup: StageSetup) -> None:
        self.setup = setup

    @staticmethod
    def is_on(config: Config) -> bool:
        return True

    def configure(
        self, config: Config, names: Sequence[str] | None, changed: Collection[str]
    ) -> Callable[[], None]:
        """Raises if it cannot work with these settings or class names; else gives what applies
        them. None stands for names that are not known."""
        return lambda: None

    def tick(self, pause: str) -> None:
        """At least five times a second, on any thread. `pause` says why no frames are run."""

    def problems(self) -> list[str]:
        """For the diagnostics."""
        return []

    def look(self, frame: Frame) -> Any:
        """For a little of the frame, which is let go. It changes nothing: any thread may ask."""

    def meanwhile(self, context: FrameContext) -> None:
        """While the model runs, for work that `run` would otherwise do. It may be left out."""

    def run(self, result: Result, context: FrameContext) -> Result:
        return result

    def afterwards(self) -> None:
        """Once a frame's messages are out, for work that the next one would otherwise wait for."""

    def failed(self, context: FrameContext) -> None:
        """For a frame that has no result."""

    def skip(self, context: FrameContext) -> None:
        """In place of `run`."""

    def announcements(self, header: Header, model: Model, threshold: float) -> dict[str, bytes]:
        """The messages of its latched topics."""
        return {}
