"""One topic's messages as frames, whether each stands alone or is a packet of video; and
which of them `max_rate` lets pass."""

from __future__ import annotations

from functools import partial

from yolo_trt_ros.io.codecs.jpeg import LeftOvers
from yolo_trt_ros.io.codecs.video_stream import CODECS, VideoStream
from yolo_trt_ros.io.image_message import ReadFrame, read_compressed, read_frame


class ImageStream:
    def __init__(self) -> None:
        self._video: VideoStream | None = None
        self._left_overs = LeftOvers()

    def add(self, message: bytes | memoryview, compressed: bool) -> list[ReadFrame]:
        """Video is decoded at once, and a picture when it is read, but a plain JPEG is read as a
        JpegFrame. Each step may raise a FrameError."""
        if compressed:
            header, format_text, data = read_compressed(message)
            for codec in (name for name, words in CODECS.items() if words.search(format_text)):
                if not (self._video and self._video.codec == codec):
                    self._video = VideoStream(codec, format_text)
                return self._video.add(header, bytes(data))
        rule = self._left_overs.for_one_frame() if compressed else None
        return [partial(read_frame, message, compressed, keep_jpeg=True, rule=rule)]

    def note_loss(self) -> None:
        if self._video:
            self._video.note_loss()

    def end(self) -> list[ReadFrame]:
        return self._video.end() if self._video else []


class RateLimit:
    def __init__(self, max_rate: float) -> None:
        self.max_rate = max_rate  # 0 lets all pass
        self._next_allowed = 0.0

    def allows(self, seconds: float) -> bool:
        """Whether the frame that comes at this time passes."""
        if not (max_rate := self.max_rate):
            return True
        period = 1 / max_rate
        self._next_allowed = min(self._next_allowed, seconds + period)
        if seconds < self._next_allowed:
            return False
        # Counted from the last allowance, so that jitter does not lower the rate.
        self._next_allowed = max(self._next_allowed, seconds - period / 2) + period
        return True
