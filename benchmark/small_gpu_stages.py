"""Each stage's time on as many multiprocessors as an Orin Nano has. That is no Jetson."""

from __future__ import annotations

import multiprocessing

from benchmark.measuring import Report
from benchmark.small_gpu import confine_to
from benchmark.workload import MAIN, Workload, load
from yolo_trt_ros import Frame
from yolo_trt_ros.backends.tensorrt.engine_file import write_engine
from yolo_trt_ros.engines.cache import timings_path
from yolo_trt_ros.engines.checked_build import make_engine
from yolo_trt_ros.models.classes import select
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.runners.cuda.profile import stage_milliseconds
from yolo_trt_ros.settings.groups import BuildSettings, ModelSettings

MULTIPROCESSORS = 8


def _measured(work: Workload) -> dict[int, dict[str, float]]:
    """By the number of detections. The threshold for 300 is the highest that gives as many."""
    confine_to(MULTIPROCESSORS)
    engine, cache = work.folder / "small-gpu.engine", work.folder / "small-gpu"
    if not engine.exists():
        write_engine(
            engine,
            make_engine(
                source_of(ModelSettings(work.model(MAIN))), BuildSettings(), timings_path(cache)
            ),
        )
    loaded, frame, figures = load(engine, cache_dir=cache), Frame(work.picture), {}
    loaded.selection = select(loaded.model.names, 0, 0.45)
    (crowded,) = loaded.detect([frame])
    for threshold in (0.25, 0.999 * float(crowded.scores[-1])):
        loaded.selection = select(loaded.model.names, threshold, 0.45)
        (result,) = loaded.detect([frame])
        figures[len(result)] = stage_milliseconds(loaded.runner, frame, loaded.selection)
    return figures


def stages(work: Workload, report: Report) -> None:
    """In a process of its own, since that stays on the part of the GPU that it took."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        figures = pool.apply(_measured, [work])
    for count, times in figures.items():
        report.add(name := f"{MULTIPROCESSORS} SMs, {count} detections", times)
        ours = sum(ms for stage, ms in times.items() if stage not in ("engine", "download"))
        report.target(
            f"{name}: our kernels over the engine",
            ours / times["engine"],
            at_most=0.1,
            so_far=0.25 if count >= 300 else None,
        )
