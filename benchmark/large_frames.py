"""Tiles, JPEG, and a lone frame on an engine for batches."""

from __future__ import annotations

import time
from functools import partial

import cv2
import numpy as np

from benchmark.floor import Floor
from benchmark.measuring import Report, medians_ms, one_frame
from benchmark.peer_ultralytics import UltralyticsPipeline
from benchmark.workload import MAIN, Workload
from yolo_trt_ros import Detector
from yolo_trt_ros.gpu.context import in_context
from yolo_trt_ros.gpu.nvjpeg import nvjpeg
from yolo_trt_ros.io.codecs.compressed import decode_message
from yolo_trt_ros.models.views.framing import framing_of
from yolo_trt_ros.settings.groups import ViewSettings

UHD, FULL_HD, BATCH = (3840, 2160), (1920, 1080), 8


def _photos_on_4k(work: Workload) -> np.ndarray:
    photos = sorted((work.data / "coco/photos").glob("*.jpg"))[:48]
    cells = np.array([cv2.resize(cv2.imread(str(photo)), (480, 360)) for photo in photos])
    return np.vstack([np.hstack(row) for row in cells.reshape(6, 8, 360, 480, 3)])


@in_context
def tiles(work: Workload, report: Report) -> None:
    picture, engine = _photos_on_4k(work), work.engine(MAIN, BATCH)
    for grid in ("auto", "5x3"):
        views = len(framing_of(ViewSettings(tiles=grid)).views(UHD, (640, 640)))
        with Detector(engine, tiles=grid, max_detections=1000) as detector:
            bare = Floor(engine, picture, batch=BATCH)
            jobs = {"ours": one_frame(detector, picture), "floor": partial(bare.frame, views)}
            median = medians_ms(jobs, rounds=3, calls=8)
            found = len(detector.detect([picture])[0])
            bare.close()
        report.add(f"4K, tiles {grid}", {"views": views, "detections": found, **median})
        report.target(f"4K, tiles {grid}: over the floor", median["ours"] / median["floor"], 1.3)


@in_context
def slicer(work: Workload, report: Report) -> None:
    """supervision's, around Ultralytics, with tiles as large as ours. Both make masks."""
    import supervision

    picture, engine = _photos_on_4k(work), work.engine(MAIN)
    peer, ours = UltralyticsPipeline(engine, "yolov8", True), Detector(engine, tiles="auto")
    size = framing_of(ViewSettings(tiles="auto")).views(UHD, (640, 640))[1].size
    sliced = supervision.InferenceSlicer(
        lambda tile: supervision.Detections.from_ultralytics(peer.result(tile)),
        slice_wh=size,
        compact_masks=True,
        overlap_wh=(size[0] // 5, size[1] // 5),
    )
    peer.result(picture[:640, :640])
    started, count = time.perf_counter(), len(sliced(picture))
    theirs = 1000 * (time.perf_counter() - started)
    regions = [
        view.region for view in framing_of(ViewSettings(tiles="auto")).views(UHD, (640, 640))[1:]
    ]
    jobs = {
        "ours": one_frame(ours, picture),
        "Ultralytics on the tiles, unmerged": lambda: [
            peer(picture[top:bottom, left:right]) for left, top, right, bottom in regions
        ],
    }
    median = medians_ms(jobs, rounds=1, calls=3)
    report.add("4K, batch 1, ms", {**median, "supervision": theirs, "its detections": count})
    report.target("tiles: times as fast as supervision", theirs / median["ours"], at_least=5)


def jpeg(work: Workload, report: Report) -> None:
    picture = _photos_on_4k(work)[: FULL_HD[1], : FULL_HD[0]]
    data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    detector = Detector(work.engine(MAIN))
    decoders = {
        "nvJPEG": lambda: decode_message("jpeg", data, keep_jpeg=True),
        "jpeg_decoder cpu": lambda: decode_message("jpeg", data),
        "OpenCV": lambda: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR),
    }
    jobs = {name: lambda d=decode: detector.detect([d()]) for name, decode in decoders.items()}
    if nvjpeg(True):
        in_hardware = Detector(work.engine(MAIN), jpeg_decoder="hardware")
        jobs["jpeg_decoder hardware"] = lambda: in_hardware.detect([decoders["nvJPEG"]()])
    report.add("1080p JPEG", {"kB": len(data) / 1000})
    for name, clock, limit in (
        ("ms", time.perf_counter, 0.5),
        ("CPU ms", time.process_time, 0.333),
    ):
        report.add(
            f"1080p JPEG, {name}", median := medians_ms(jobs, rounds=3, calls=15, clock=clock)
        )
        report.target(
            f"JPEG: {name} over OpenCV's", median["nvJPEG"] / median["OpenCV"], limit, so_far=0.6
        )


def lone_frame(work: Workload, report: Report) -> None:
    detectors = {
        f"batch {size}": Detector(work.engine(MAIN, size), batch=size) for size in (1, BATCH)
    }
    median = medians_ms({name: one_frame(each, work.picture) for name, each in detectors.items()})
    report.add("a lone frame, ms", median)
    ratio = median[f"batch {BATCH}"] / median["batch 1"]
    report.target(f"a lone frame at batch {BATCH} over batch 1", ratio, at_most=1.1)
