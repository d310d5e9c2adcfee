"""A small run of each feature, for `doctor`. Each raises if its library does not do its part."""

from __future__ import annotations

import io
import re
import tempfile
from pathlib import Path

import cv2
import numpy as np

from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.requirements import OLDEST_OPENCV

# The features are imported on use, so that a broken library fails only its own check.
_OURS = "yolo_trt_ros."


def opencv() -> None:
    if tuple(map(int, re.findall(r"\d+", cv2.__version__)[:3])) < OLDEST_OPENCV:
        raise ValueError("it is older than {}.{}.{}".format(*OLDEST_OPENCV))
    cv2.imencode(".png", moving_scene(0, 64, 48).picture)


def jpeg() -> None:
    data = cv2.imencode(".jpg", np.zeros((16, 16, 3), np.uint8))[1].tobytes()
    require("simplejpeg", "this").decode_jpeg(data, min_width=1, min_height=1)


def tracking() -> None:
    tracker = require(f"{_OURS}pipeline.tracking.tracker", "this").Tracker()
    boxes = 10 * np.arange(400)[:, None] + (0, 0, 9, 9)  # enough for the sparse way too
    for count in (1, 1, 400, 400):
        tracker.update(boxes[:count], np.ones(count), np.zeros(count), 0)


def video() -> None:
    for codec in ("h264", "hevc"):
        require("av", "this").CodecContext.create(codec, "r").open()


def bags() -> None:
    writer, reader = (require(f"{_OURS}io.bags.{name}", "this") for name in ("writer", "reader"))
    with tempfile.TemporaryDirectory() as folder:
        with writer.bag_writer(
            Path(folder, "bag"), "mcap", {"/a": "vision_msgs/msg/LabelInfo"}
        ) as write:
            write("/a", 1, bytes(8))
        with reader.open_bag(Path(folder, "bag")) as bag:
            (_,) = bag.messages(["/a"])


def coco() -> None:
    require("pycocotools.mask", "this").encode(np.zeros((2, 2), np.uint8, "F"))


def plots() -> None:
    figure = require("matplotlib.figure", "this").Figure((1, 1))
    figure.add_subplot().set(xticks=[0])
    figure.savefig(io.BytesIO(), format="png")
