"""A model that is ready for frames. The Detector, the node and the commands each hold one."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from yolo_trt_ros.checks.implausible import Watch
from yolo_trt_ros.core.frame import Frame, brightened
from yolo_trt_ros.core.mono16 import parse_range
from yolo_trt_ros.core.result import Result, truncation_warning
from yolo_trt_ros.detector.backends import choose_backend
from yolo_trt_ros.detector.classifier import chosen_classes, classifier_source, load_classifier
from yolo_trt_ros.detector.idle_settings import idle_settings
from yolo_trt_ros.detector.scheduler import Request, Scheduler
from yolo_trt_ros.detector.settings import Settings
from yolo_trt_ros.models.classes.selection import Selection
from yolo_trt_ros.runners.runner import Outcome

log = logging.getLogger(__name__)


class LoadedModel:
    """`select` turns the class names into the first `selection`, which its holder may replace."""

    def __init__(
        self, path: str | Path, settings: Settings, select: Callable[[Sequence[str]], Selection]
    ) -> None:
        options, source = settings.load_options(), settings.source(path)
        self.mono16_range, self.framing = parse_range(settings.mono16_range), settings.framing()
        classifier = classifier_source(settings)
        backend, reason = choose_backend(options.backend, source)
        log.info("back end %s: %s", backend.name, reason)
        self.backend = backend.name
        self.model, runner, self.precision = backend.load(source, options)
        self.scheduler = Scheduler(runner)
        self.close = weakref.finalize(self, self.scheduler.close)
        self._reported_limit, self._watch = False, Watch()
        self._describe(source.path.name)
        for warning in idle_settings(settings, source, backend.name, self.precision):
            log.warning("%s", warning)
        try:
            self.selection = select(self.model.names)
            if classifier:
                is_chosen = chosen_classes(settings, self.model.names)
                runner.classifier = load_classifier(classifier, is_chosen, backend, options)
        except BaseException:
            self.close()
            raise

    def _describe(self, name: str) -> None:
        model = self.model
        log.info(
            "%s: %s at %dx%d, fed %s", name, model.layout, *model.input_size, model.preprocessing
        )
        if not model.has_names:
            log.info("the model has no class names, so indices stand in; `labels` gives it some")

    def detect(self, frames: Iterable[Frame], masks: bool = True) -> Iterator[Outcome]:
        """Lazily and in order, with a bad frame's error in place of its Result."""
        requests = (
            Request(brightened(frame, self.mono16_range), self.selection, masks, None, self.framing)
            for frame in frames
        )
        for inference in self.scheduler.stream(requests):
            outcome = self._watch.judged(inference.outcome, self.selection.iou_threshold)
            if isinstance(outcome, Result) and outcome.truncated and not self._reported_limit:
                self._reported_limit = True
                log.warning("%s", truncation_warning(outcome))
            yield outcome

    def __enter__(self) -> LoadedModel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
