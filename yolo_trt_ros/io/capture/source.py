"""From what the user typed as `source` to its frames."""

from __future__ import annotations

import os
import re
from contextlib import closing
from functools import partial

from yolo_trt_ros.core.compat import without_prefix
from yolo_trt_ros.core.errors import InputError, without_secrets
from yolo_trt_ros.core.frame import plain_memory
from yolo_trt_ros.io.capture.gstreamer import parsed, pipeline_frames
from yolo_trt_ros.io.capture.opencv import live_frames, played_frames, read_frames
from yolo_trt_ros.system.files import user_path

_STREAM = re.compile(r"(rtsps?|rtmps?|https?|udp|tcp|srt)://\S+", re.I)


class Source:
    """What can never work is refused at once. A device or a stream may still come."""

    def __init__(self, text: str) -> None:
        self._typed = text
        self.name, self.can_wait = self.without_secrets(text), False
        text = f"/dev/video{text}" if text.isdigit() else without_prefix(text, "file://")
        try:
            if _STREAM.fullmatch(text) or text.startswith("/dev/"):
                self.frames = partial(live_frames, text)
            elif os.path.isfile(path := user_path(text)):
                with closing(read_frames(str(path.absolute()), plain_memory)) as frames:
                    if not next(frames, None):
                        raise InputError("it holds no frame; convert it to MJPEG or H.264")
                self.frames, self.can_wait = partial(played_frames, str(path.absolute())), True
            elif "!" in text or re.fullmatch(r"\w+src( .*)?", text):
                parsed(text)
                self.frames = partial(pipeline_frames, text)
            else:
                raise InputError(
                    "there is no such file; give /dev/videoN, rtsp://HOST/PATH, a video file or a "
                    "GStreamer pipeline"
                )
        except (InputError, OSError) as error:
            raise InputError(f"source {self.name}: {self.without_secrets(error)}") from None

    def without_secrets(self, message: object) -> str:
        return without_secrets(message, self._typed)
