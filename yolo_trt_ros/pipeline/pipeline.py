"""One camera's way: images and what 3D needs in; messages out. All are serialised.

The node and `replay` are shells around it. They pass its requests to the scheduler, and hand back
what comes of them, in order and on one thread.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Container, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

from yolo_trt_ros.checks.implausible import Watch
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Frame, Header, brightened
from yolo_trt_ros.core.mono16 import parse_range
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.detector.fitting import ANY_SHAPE, USUAL_STRIDE, NeedsFit
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.detector.scheduler import Inference
from yolo_trt_ros.io.codecs.jpeg import decoded
from yolo_trt_ros.io.image_message import ReadFrame
from yolo_trt_ros.models.model import Model
from yolo_trt_ros.models.views.framing import framing_of
from yolo_trt_ros.pipeline.detections import DetectionTopics
from yolo_trt_ros.pipeline.finding import Finder
from yolo_trt_ros.pipeline.health.stage import Health
from yolo_trt_ros.pipeline.overlay import Annotator, Overlay
from yolo_trt_ros.pipeline.priority_lock import NUMPY_WORK
from yolo_trt_ros.pipeline.recorder import Recorder
from yolo_trt_ros.pipeline.redaction import RedactedPictures, Redaction
from yolo_trt_ros.pipeline.spatial.following import Following, TrackFrames, check_following
from yolo_trt_ros.pipeline.spatial.locator import Locator
from yolo_trt_ros.pipeline.spatial.surfaces import Surfaces
from yolo_trt_ros.pipeline.spatial.topics import SpatialTopics
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.pipeline.stage import (
    PIXELWISE,
    FrameContext,
    Outputs,
    Shell,
    Stage,
    StageSetup,
    Topic,
)
from yolo_trt_ros.pipeline.tracking.stage import Tracking
from yolo_trt_ros.pipeline.user_stages import UserStages
from yolo_trt_ros.pipeline.zones.stage import Zones, ZonesInMetres
from yolo_trt_ros.runners.runner import Request
from yolo_trt_ros.runners.tasks import task_class
from yolo_trt_ros.settings.config import Config

S = TypeVar("S", bound=Stage)
STAGES: tuple[type[Stage], ...] = (
    Redaction,
    Recorder,
    Tracking,
    UserStages,
    Health,
    Zones,
    DetectionTopics,
    Locator,
    ZonesInMetres,
    Following,
    TrackFrames,
    SpatialTopics,
    Surfaces,
    Finder,
    RedactedPictures,
    Annotator,
    Overlay,
)
PLAIN_SHELL = Shell()
TOPICS = {topic.name: topic for stage in STAGES for topic in stage.topics}


class Published(NamedTuple):
    detections: int
    time: float  # when the first message went out, on the monotonic clock; the others followed


class Pipeline:
    def __init__(
        self,
        config: Config,
        outputs: Outputs,
        transforms: TransformBuffer,
        shell: Shell = PLAIN_SHELL,
    ) -> None:
        self._outputs, self._watch = outputs, Watch()
        self._mono16_range, self._framing = parse_range(config.mono16_range), framing_of(config)
        self._by_index = config.class_id_format == "index"
        check_following(config)
        self.lock = threading.RLock()
        self._stages: list[Stage] = []
        setup = StageSetup(config, outputs, transforms, shell, self.lock, self.stage, self._run)
        self._stages.extend(stage(setup) for stage in STAGES if stage.is_on(config))
        self._plans: dict[type | None, dict[Stage, list[Topic]]] = {}
        self.shape: Fraction | None = None  # of its pictures, for fitting the model's input
        self._checked: tuple[Model | None, tuple[int, int]] = None, (0, 0)
        self.locator = next((each for each in self._stages if isinstance(each, Locator)), None)

    def stage(self, kind: type[S]) -> S:
        return next(each for each in self._stages if isinstance(each, kind))

    def configure(
        self, config: Config, names: Sequence[str] | None, changed: Collection[str] = ()
    ) -> Callable[[], None]:
        """As a stage's. Its topics may be others afterwards."""
        check_following(config)
        changes = [stage.configure(config, names, changed) for stage in self._stages]

        def apply() -> None:
            with self.lock:
                for change in changes:
                    change()
                self._plans = {}

        return apply

    def reload(self) -> bool:
        """Reads the files that have changed. True if its topics may be others now."""
        if has_changed := self.stage(Zones).reload():
            self._plans = {}
        return has_changed

    def tick(self, pause: str = "") -> None:
        with self.lock:
            for stage in self._stages:
                stage.tick(pause)

    def problems(self) -> list[str]:
        with self.lock:
            return [problem for stage in self._stages for problem in stage.problems()]

    def _plan(self, model: Model | None) -> dict[Stage, list[Topic]]:
        """The stages and topics that have what they need."""
        if (task := task_class(model) if model else None) not in (plans := self._plans):
            there, plan = {"pixels", *(task.gives if task else ())}, {}
            for stage in self._stages:
                if there.issuperset(stage.needs):
                    there.update(stage.gives)
                    plan[stage] = [each for each in stage.topics if there.issuperset(each.needs)]
                elif beats := [each for each in stage.topics if each.has_deadline and not task]:
                    plan[stage] = beats  # they say that there is no model
            plans[task] = plan
        return plans[task]

    def topics(self, model: Model | None) -> list[Topic]:
        return [topic for topics in self._plan(model).values() for topic in topics]

    def announce(self, header: Header, model: Model, threshold: float) -> None:
        for stage, topics in self._plan(model).items():
            messages = stage.announcements(header, model, threshold)
            for name in (topic.name for topic in topics if topic.is_latched):
                self._outputs.publish(name, messages[name])

    def _work(self, model: Model) -> tuple[dict[type[Stage], Sequence[Topic]], set[str]]:
        """What is wanted now, and all that it needs."""
        work: dict[type[Stage], Sequence[Topic]] = {}
        needed: set[str] = set()
        for stage, topics in reversed(self._plan(model).items()):
            own = [
                each
                for each in topics
                if each.is_always_sent or (not each.is_latched and self._outputs.wanted(each.name))
            ]
            if own or stage.always_runs or not needed.isdisjoint(stage.gives):
                work[type(stage)] = own
                needed.update(stage.needs, stage.uses, *(each.needs for each in own))
        return work, needed

    def shape_of(self, frame: Frame) -> Fraction:
        size = (frame.width, frame.height)
        return Fraction(*self._framing.views(size, size)[0].size)

    def _check_fit(self, loaded: LoadedModel, frame: Frame) -> None:
        """A camera that outgrows its input gets the model's own, so that it waits only once."""
        model, size = loaded.model, (frame.width, frame.height)
        if self._checked[0] is model and self._checked[1] == size:
            return
        shape = self.shape_of(frame)
        if min(size) < USUAL_STRIDE and not loaded.is_waiting:
            return  # no stray speck is worth a build
        is_first = self.shape is None and loaded.is_guess
        if not (loaded.suits([shape]) if is_first else loaded.takes(shape)):
            self.shape = shape if self.shape in (None, shape) else ANY_SHAPE
            raise NeedsFit
        self.shape, self._checked = shape if self.shape is None else self.shape, (model, size)

    def request(
        self, loaded: LoadedModel, read: ReadFrame, origin: Any, looks: bool = True
    ) -> Request:
        """Decodes an image, or raises a FrameError or NeedsFit. Any thread may ask. Unless it
        `looks`, `meanwhile` must follow."""
        header, frame = read()
        self._check_fit(loaded, frame)
        frame = brightened(frame if loaded.decodes_jpeg else decoded(frame), self._mono16_range)
        model = loaded.model_for(selection := loaded.selection)
        work, needed = self._work(model)
        seen = self._look(frame, work) if looks else {}
        kept = frame if "pixels" in needed else None
        context = FrameContext(
            header,
            model,
            selection,
            self._by_index,
            origin,
            work,
            seen,
            kept,
            appearance=loaded.appearance,
            needed=needed,
        )
        masks, keypoints = not PIXELWISE.isdisjoint(needed), "keypoints" in needed
        return Request(frame, selection, masks, context, self._framing, keypoints=keypoints)

    def _look(self, frame: Frame, work: Container[type[Stage]]) -> dict[type[Stage], Any]:
        return {type(stage): stage.look(frame) for stage in self._stages if type(stage) in work}

    def meanwhile(self, request: Request, is_next: bool) -> None:
        """While the model runs. `is_next` is whether all frames before it are published."""
        context = request.context
        context.seen.update(self._look(request.frame, context.work))
        for stage in self._stages:
            if is_next and type(stage) in context.work:
                stage.meanwhile(context)

    def publish(self, inference: Inference) -> Published:
        """Raises the FrameError of a frame that has no result."""
        outcome = self._watch.judged(inference.outcome, inference.context.selection.iou_threshold)
        if isinstance(outcome, FrameError):
            for stage in self._stages:
                stage.failed(inference.context)
            raise outcome
        published = self._run(outcome, inference.context)
        NUMPY_WORK.calm()
        for stage in self._stages:
            stage.afterwards()
        return published

    def _run(self, result: Result, context: FrameContext) -> Published:
        """A frame comes here again once it has its 3D, which may be frames later."""
        sent = 0.0
        for stage in self._plan(context.model):
            if type(stage) not in context.work and not context.located:
                stage.skip(context)
            if type(stage) not in context.work or ("3d" in stage.needs) != bool(context.located):
                continue
            result = stage.run(result, context)
            for topic in context.work[type(stage)]:
                if topic.write:
                    if not topic.is_always_sent:
                        NUMPY_WORK.give_way()
                    self._outputs.publish(topic.name, topic.write(result, context))
                    sent = sent or time.monotonic()
        return Published(len(result), sent or time.monotonic())
