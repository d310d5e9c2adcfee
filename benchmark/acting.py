"""What a robot acts on, against the truth of PETS 2009 S2.L1, which is street.avi."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from benchmark.measuring import Report, medians_ms
from benchmark.sway import video_frames
from benchmark.workload import Workload
from yolo_trt_ros import Frame, Result
from yolo_trt_ros.core.boxes import box_iou
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.detector.loaded_model import LoadedModel
from yolo_trt_ros.io.cdr import CdrWriter
from yolo_trt_ros.io.geometry_messages import StampedTransform
from yolo_trt_ros.pipeline.health.stage import Health
from yolo_trt_ros.pipeline.pipeline import Pipeline
from yolo_trt_ros.pipeline.spatial.topics import SpatialTopics
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer
from yolo_trt_ros.pipeline.stage import FrameContext, Now
from yolo_trt_ros.pipeline.zones.stage import Zones
from yolo_trt_ros.settings.config import Config

FRAMES, RATE = 795, 10
LINES = range(100, 701, 10)


class Outputs:
    def __init__(self, *wanted: str) -> None:
        self.wanted, self.frame = wanted.__contains__, 0

    def publish(self, *message: object) -> None:
        pass

    report = publish

    def now(self) -> Now:
        return Now(self.frame / RATE, 0)


def health(work: Workload, report: Report) -> None:
    pictures = video_frames(work.data / "street.avi", 40)  # more than the CPU's cache holds
    stage = Pipeline(Config(), Outputs("healthy"), TransformBuffer()).stage(Health)
    for size in ((1280, 720), (3840, 2160)):
        frames = itertools.cycle([Frame(cv2.resize(each, size)) for each in pictures])

        def job(frames: Iterator[Frame] = frames) -> None:
            seen = {Health: stage.look(next(frames))}
            stage.run(None, FrameContext(Header(1, 0, b""), None, None, seen=seen))

        (ms,) = medians_ms({"": job}, clock=time.process_time).values()
        report.target(f"health at {size[1]}p, CPU ms", ms, at_most=0.2)


class _Tsai:
    """The data set's own calibration. Its lengths are in millimetres."""

    def __init__(self, work: Workload) -> None:
        root = ElementTree.parse(work.data / "pets/View_001.xml").getroot()
        self._given = v = {k: float(value) for part in root for k, value in part.attrib.items()}
        self._turn = Rotation.from_euler("xyz", (v["rx"], v["ry"], v["rz"])).inv()
        self.position = -self._turn.apply((v["tx"], v["ty"], v["tz"])) / 1000
        self.pose = (*self.position, *self._turn.as_quat())

    def on_floor(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        c = self._given
        x, y = (u - c["cx"]) * c["dpx"] / c["sx"], (v - c["cy"]) * c["dpy"]
        gain = (1 + c["kappa1"] * (x * x + y * y)) / c["focal"]
        rays = self._turn.apply(np.column_stack([x * gain, y * gain, np.ones(len(x))]))
        return (self.position - rays * self.position[2] / rays[:, 2:])[:, :2]

    def camera_info(self) -> bytes:
        """With the first terms of the inverse of its distortion."""
        c = self._given
        k = np.array(
            [
                (c["focal"] * c["sx"] / c["dpx"], 0, c["cx"]),
                (0, c["focal"] / c["dpy"], c["cy"]),
                (0, 0, 1),
            ]
        )
        kappa, message = c["kappa1"] * c["focal"] ** 2, CdrWriter(Header(0, 0, b"camera"))
        message.words(576, 768)
        message.string("plumb_bob")
        message.words(5)
        message.doubles(
            -kappa, 3 * kappa**2, 0, 0, -12 * kappa**3, *k.flat, *np.eye(3).flat, *np.zeros(12)
        )
        message.words(*(0,) * 7)
        return bytes(message)


def _true_counts(truth: np.ndarray, x: int) -> np.ndarray:
    """Leftwards and rightwards in the picture, with a dead band of 4 px."""
    ways = (truth[truth[:, 1] == each] for each in np.unique(truth[:, 1]))
    offsets = (way[:, 2] + way[:, 4] / 2 - x for way in ways)
    steps = np.concatenate([np.diff(np.sign(each[abs(each) > 4])) for each in offsets])
    return np.array([(steps < 0).sum(), (steps > 0).sum()])


def _covered(result: Result, own: np.ndarray) -> tuple[list[bool], float]:
    """Whether each true head is nine tenths hidden; and the share of the picture that is."""
    hidden = np.zeros((result.height, result.width), bool)
    for left, top, right, bottom in result.hidden:
        hidden[top:bottom, left:right] = True
    heads = np.column_stack([own[:, 2:4] + own[:, 4:6] * part for part in ((0.25, 0), (0.75, 0.2))])
    windows = (hidden[t:b, a:c] for a, t, c, b in heads.round().astype(int).clip(0))
    return [each.mean() >= 0.9 for each in windows if each.size], hidden.mean()


def _placed(
    result: Result, objects: Any, own: np.ndarray, tsai: _Tsai
) -> Iterator[tuple[float, ...]]:
    """The error, the range and the stated deviation for each that is found."""
    overlaps = box_iou(
        result.boxes[objects.detections][:, None],
        np.hstack([own[:, 2:4], own[:, 2:4] + own[:, 4:6]]),
    )
    feet = tsai.on_floor(own[:, 2] + own[:, 4] / 2, own[:, 3] + own[:, 5])
    centres, covariances = objects.centres()[:, :2], objects.covariances()
    for row, true in zip(*linear_sum_assignment(overlaps, maximize=True)):
        if overlaps[row, true] >= 0.5:
            distances = (
                np.hypot(*(feet[true] - each)) for each in (centres[row], tsai.position[:2])
            )
            yield *distances, covariances[row, :2, :2].trace() ** 0.5


def on_the_street(work: Workload, report: Report) -> None:
    truth, tsai = np.loadtxt(work.data / "pets/gt.txt.gz", delimiter=","), _Tsai(work)
    lines = {f"x{x}": {"from": [x, 0], "to": [x, 576]} for x in LINES}
    (file := work.folder / "lines.yaml").write_text(json.dumps({"lines": lines}))
    given = {
        "ground_frame": "floor",
        "target_frame": "floor",
        "rectified": "false",
        "tracking": True,
    }
    config = Config(
        work.model("yolo11n"),
        classes="person",
        redact="person",
        zones=file,
        input_size="640x480",
        **given,
    )
    (transforms := TransformBuffer()).add(StampedTransform(0, "floor", "camera", tsai.pose), True)
    pipeline = Pipeline(config, outputs := Outputs("detections_3d"), transforms)
    pipeline.locator.add_camera_info("camera_info_topic", tsai.camera_info())
    heads, shares, placed = [], [], []

    def judge(result: Result, context: FrameContext) -> Result:
        own = truth[truth[:, 0] == outputs.frame]
        covered, share = _covered(result, own)
        heads.extend(covered)
        shares.append(share)
        placed.extend(_placed(result, context.located.objects, own, tsai))
        return result

    pipeline.stage(SpatialTopics).run = judge
    with LoadedModel(config) as loaded:
        for outputs.frame, picture in enumerate(video_frames(work.data / "street.avi", FRAMES), 1):
            seen = Header(*divmod(outputs.frame * 10**9 // RATE, 10**9), b"camera"), Frame(picture)
            pipeline.publish(
                *loaded.scheduler.stream([pipeline.request(loaded, lambda seen=seen: seen, None)])
            )
    report.target("redact: share of the heads that are hidden", np.mean(heads), at_least=0.99)
    report.target("redact: share of the picture that is hidden", np.mean(shares), at_most=0.25)
    errors, ranges, deviations = np.transpose(placed)
    figures = dict(zip(("median error, m", "90th percentile, m"), np.percentile(errors, (50, 90))))
    figures.update(
        {
            "objects": len(errors),
            "median range, m": np.median(ranges),
            "within one deviation": np.mean(errors < deviations),
            "within two": np.mean(errors < 2 * deviations),
        }
    )
    report.add("ground_frame", figures)
    found, true = (
        np.array([each.crossings.counts for each in pipeline.stage(Zones).watched]),
        np.array([_true_counts(truth, x) for x in LINES]),
    )
    print(
        *(f"x={x}: {a} for {b}" for x, a, b in zip(LINES, found, true) if (a != b).any()), sep="; "
    )
    report.add(
        "lines",
        {
            "off by at most one or 10%": (abs(found - true) <= np.maximum(0.1 * true, 1))
            .all(1)
            .mean(),
            "error over all": abs(found - true).sum() / true.sum(),
        },
    )
    report.target(
        "lines: share that is within 10% each way",
        (abs(found - true) <= 0.1 * true).all(1).mean(),
        at_least=1,
        so_far=0.7,
    )
