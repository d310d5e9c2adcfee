"""A video file, read as a bag with one image topic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Generator, Mapping
from pathlib import Path

import cv2

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.core.frame import Header, NewMemory, plain_memory
from yolo_trt_ros.io.bags.reader import Bag, BagMessage
from yolo_trt_ros.io.capture.opencv import read_frames
from yolo_trt_ros.io.image_message import IMAGE, write_frame
from yolo_trt_ros.io.pictures import VIDEO_SUFFIXES

TOPIC, FRAME_ID = "/image", b"camera_optical_frame"
START_SECONDS = 1  # ROS takes a stamp of 0 for none


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


class VideoAsBag(Bag):
    def __init__(self, path: Path) -> None:
        self.path, self.damage, self.storage, self.types = path, "", "mcap", {TOPIC: IMAGE}
        capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise InputError(f"{path} is no video that OpenCV reads; convert it to MJPEG or H.264")
        self.counts = Counter({TOPIC: max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)})
        self._period = 1 / max(capture.get(cv2.CAP_PROP_FPS), 1)
        capture.release()

    def messages(
        self, topics: Collection[str], into: Mapping[str, NewMemory] | None = None
    ) -> Generator[BagMessage, None, None]:
        count, last = 0, -self._period
        for frame, seconds in read_frames(str(self.path.absolute()), plain_memory):
            # OpenCV 4.5 gives no time for the last few frames.
            count, last = count + 1, seconds if seconds > last else last + self._period
            time = round((START_SECONDS + last) * 1e6) * 1000
            yield BagMessage(
                TOPIC, time, write_frame(Header(*divmod(time, 10**9), FRAME_ID), frame)
            )
        if count < 0.9 * self.counts[TOPIC]:
            self._note(f"{self.path} is cut short, after {count} of {self.counts[TOPIC]} frames")
