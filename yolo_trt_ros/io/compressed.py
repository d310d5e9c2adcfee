"""JPEG, PNG and other picture files' bytes."""

from __future__ import annotations

import io
import warnings

import cv2
import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import ENCODINGS, MAX_PIXELS, Frame, check_size

_JPEG_END = b"\xff\xd9"


def _broken(why: str) -> FrameError:
    return FrameError(f"the picture {why}; check where it came from", "broken picture")


def decode_picture(data: bytes, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """The header is read first, so that a huge picture is refused before it is decoded."""
    from PIL import Image

    stream = io.BytesIO(data)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture = Image.open(stream)
    except Image.DecompressionBombError:
        raise FrameError(
            f"the image is past the limit of {MAX_PIXELS} pixels; scale it down first",
            "image too large",
        ) from None
    except (OSError, ValueError):
        raise _broken("is broken, or is no JPEG or PNG") from None
    check_size(*picture.size)
    # Some OpenCV versions fill the missing part of a JPEG in silence.
    if picture.format == "JPEG" and data.find(_JPEG_END, stream.tell()) < 0:
        raise _broken("is a JPEG that is cut short")
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise _broken(f"is a broken {picture.format}")
    return pixels


def decode_message(format_text: str, data: bytes) -> Frame:
    """image_transport writes the format as `ENCODING; jpeg compressed STORED_ENCODING`."""
    original, _, stored = format_text.partition(";")
    if original in ENCODINGS and ENCODINGS[original].family == "bayer" and "bgr" not in stored:
        return Frame(decode_picture(data, cv2.IMREAD_GRAYSCALE), original)
    pixels = decode_picture(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return Frame(pixels, "rgb8" if "compressed rgb" in stored else "bgr8")
