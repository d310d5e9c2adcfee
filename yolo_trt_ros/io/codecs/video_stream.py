"""H.264 and H.265 packets, one frame to a message, as Isaac ROS and Foxglove record them."""

from __future__ import annotations

import re
import statistics
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import MAX_PIXELS, Frame, Header
from yolo_trt_ros.io.codecs import h264
from yolo_trt_ros.io.image_message import ReadFrame
from yolo_trt_ros.system.extras import require

AWAITING_KEY_FRAME = "awaiting a key frame"
CODECS = {
    "h264": re.compile(r"h\.?264|x264|avc", re.I),
    "hevc": re.compile(r"h\.?265|x265|hevc", re.I),
}
MAX_DELAYED_FRAMES, MAX_PARAMETER_BYTES, UNIT_START_BYTES = 32, 1 << 16, 512
HEVC_CIRCLE = 256  # of its pictures' order counts, as most encoders have it
_UNIT = re.compile(b"\0\0\1(?=.)", re.DOTALL)
_BT601_OR_UNSAID, _FULL_RANGE = (2, 5, 6), 2


def _frame_of(header: Header, picture: Any) -> tuple[Header, Frame]:
    """As NV12 where that means the same colours, since the letterbox kernel converts it."""
    is_plain = picture.colorspace in _BT601_OR_UNSAID and picture.color_range != _FULL_RANGE
    if is_plain and picture.format.name == "yuv420p":
        return header, Frame(picture.to_ndarray(format="nv12"), "nv12")
    return header, Frame(picture.to_ndarray(format="bgr24"))


class _Stamps:
    """Shows the losses that frame numbers hide: of a whole circle of them, or of a key frame.

    Any other gap is a camera that skipped a frame before its encoder, which does no harm.
    """

    def __init__(self) -> None:
        self._recent: deque[int] = deque(maxlen=16)
        self.since_key = 0
        self._key_intervals: deque[int] = deque(maxlen=2)

    def _missing_before(self, stamp: int) -> int:
        ordered = sorted(self._recent)
        if len(ordered) < 3 or not (period := statistics.median(np.diff(ordered).tolist())):
            return 0
        # B-frames are sent after later ones.
        lead = max(ordered.index(each) - place for place, each in enumerate(self._recent))
        return round((stamp - ordered[-1]) / period) - 1 - 2 * lead

    def show_loss(self, stamp: int, is_key: bool, number: int, circle: int) -> bool:
        missing = self._missing_before(stamp)
        self._recent.append(stamp)
        self.since_key += 1
        if is_key:
            self._key_intervals.extend([self.since_key] * (len(self._recent) > 1))
            self.since_key = 0
            return False
        intervals = set(self._key_intervals)
        was_key_due = len(intervals) != 1 or self.since_key + missing > min(intervals)
        return missing >= circle - 1 or (0 < number <= missing and was_key_due)


class VideoStream:
    """Each frame builds on the last, so every packet must be added, also one that nobody wants."""

    def __init__(self, codec: str, format_text: str) -> None:
        self.codec, self._name = codec, f"the {format_text[:60]!r} stream"
        try:
            self._av = require("av", self._name)
        except InputError as error:
            raise FrameError(str(error), "no video decoder") from error
        self._decoder = self._av.CodecContext.create(codec, "r")
        self._decoder.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
        self._numbers, self._stamps = h264.FrameNumbers(), _Stamps()
        self._headers: dict[int, Header] = {}  # of the frames in the decoder, by their count
        self._count, self._parameters = 0, b""
        self._is_waiting, self._has_decoded = True, False

    def note_loss(self) -> None:
        self._decoder.flush_buffers()
        self._is_waiting = True

    def add(self, header: Header, data: bytes) -> list[ReadFrame]:
        """The frames that are ready, each converted only if it is called."""
        is_key = self._look_at(data)
        if is_key is None:
            self._parameters = (self._parameters + data)[-MAX_PARAMETER_BYTES:]
            return []
        number, circle = self._numbers.number, self._numbers.circle
        if self.codec == "hevc":
            number, circle = (self._stamps.since_key + 1) % HEVC_CIRCLE, HEVC_CIRCLE
        if self._stamps.show_loss(header.nanoseconds, is_key, number, circle):
            self.note_loss()
        packet, self._parameters = self._av.Packet(self._parameters + data), b""
        packet.pts = self._count = self._count + 1
        self._headers[self._count] = header
        self._headers.pop(self._count - MAX_DELAYED_FRAMES, None)
        frames = self._decode(packet, is_key)
        if self._is_waiting:
            state = "lost a packet" if self._has_decoded else "has had no decodable frame yet"
            raise FrameError(
                f"{self._name} {state}, and waits for a key frame; if that lasts, have its encoder "
                "send them more often, each with its parameter sets",
                AWAITING_KEY_FRAME,
            )
        return frames

    def end(self) -> list[ReadFrame]:
        """The frames that the decoder held back, to put B-frames in order."""
        frames = self._decode(None, is_key=False)
        if not self._has_decoded:
            raise FrameError(
                f"{self._name} has no decodable frame; check that its format is the true one, and "
                "that it has a key frame with its parameter sets",
                "no decodable frame",
            )
        return frames

    def _decode(self, packet: Any, is_key: bool) -> list[ReadFrame]:
        try:
            pictures = [each for each in self._decoder.decode(packet) if each.pts in self._headers]
        except self._av.FFmpegError:
            self.note_loss()
            return []
        self._is_waiting &= not (is_key or pictures)
        self._has_decoded |= bool(pictures)
        return [partial(_frame_of, self._headers.pop(each.pts), each) for each in pictures]

    def _look_at(self, data: bytes) -> bool | None:
        """Whether it holds a key frame; None if it holds no frame, only parameters."""
        for unit in self._units(data):
            if self.codec == "hevc":
                if (kind := unit[0] >> 1) < 32:
                    return 16 <= kind <= 21
                continue
            if self._numbers.shows_loss(unit):
                self.note_loss()
            if h264.SLICE <= (kind := unit[0] & 31) <= h264.KEY_SLICE:
                return kind == h264.KEY_SLICE
        return None

    def _units(self, data: bytes) -> Iterator[bytes]:
        if not data[:8].lstrip(b"\0").startswith(b"\1") or data[:2] != b"\0\0":
            self.note_loss()
            raise FrameError(
                f"a packet of {self._name} has no start code; publish it in Annex B form",
                "broken video packet",
            )
        return (data[at.end() : at.end() + UNIT_START_BYTES] for at in _UNIT.finditer(data))
