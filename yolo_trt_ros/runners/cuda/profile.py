"""The GPU's time for each stage, measured with events."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.gpu.bindings import capture
from yolo_trt_ros.gpu.context import in_context, the_gpu
from yolo_trt_ros.models.classes import Selection
from yolo_trt_ros.runners.cuda.runner import CudaRunner
from yolo_trt_ros.runners.runner import Request

REPEATS = 30


@in_context
def stage_milliseconds(runner: CudaRunner, frame: Frame, selection: Selection) -> dict[str, float]:
    """The stages run in order with an event after each, which adds a microsecond or two apiece."""
    submission = runner.submit([request := Request(frame, selection, True)])
    runner.collect(submission)
    network, kernels, slot = runner.network, runner.kernels, submission.slot
    stream, batch = network.stream, network.batch_sizes[0]
    # The pixels are still there, but the label buffer was handed out.
    buffers = slot.places[0]
    buffers.prepare(request, None, bool(runner.classifier))
    buffers.evict_masks()
    slot.jobs.upload(stream)
    plain = partial(network.enqueue, batch)
    graph = capture(stream, plain) if slot.graphs else None
    steps: dict[str, Callable[[], None]] = {
        name: partial(kernels.launch, [name], slot.jobs.address, batch)
        for name in (*kernels.before_engine, "engine", *kernels.after_engine)
    }
    steps["engine"] = graph.launch if graph else plain
    steps["download"] = partial(buffers.labels.download, stream)
    events = [the_gpu().driver.Event() for _ in range(len(steps) + 1)]
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(REPEATS):
        # Work ahead of the first event lets the host queue everything before the clock starts.
        steps["engine"]()
        events[0].record(stream)
        for step, event in zip_equal(steps.values(), events[1:]):
            step()
            event.record(stream)
        stream.synchronize()
        for name, start, end in zip(steps, events, events[1:]):
            times[name].append(end.time_since(start))
    buffers.release()
    if graph:
        graph.close()
    return {name: statistics.median(values) for name, values in times.items()}
