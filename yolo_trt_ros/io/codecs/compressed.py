"""JPEG, PNG and other picture files' bytes."""

from __future__ import annotations

import io
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import ENCODINGS, MAX_PIXELS, Frame, check_size
from yolo_trt_ros.io.codecs.jpeg import JpegFrame, MayLeaveOver, decode_jpeg

_VIDEO = re.compile(r"av1|vp[89]|theora|mpeg|nvenc", re.IGNORECASE)
_JPEG_END = b"\xff\xd9"
_EXIF_ORIENTATION = 0x0112


def _broken(why: str) -> FrameError:
    return FrameError(f"the picture {why}; check where it came from", "broken picture")


def _header(stream: BinaryIO) -> Any:
    """Read first, so that a huge picture is refused before it is decoded."""
    from PIL import Image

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
    return picture


def _pixels(data: bytes, grey: bool, upright: bool, rule: MayLeaveOver | None) -> np.ndarray:
    """BGR; or one channel, of 8 or 16 bits, if that is asked for or the file is 16-bit grey."""
    picture = _header(stream := io.BytesIO(data))
    grey = grey or picture.mode.startswith("I")
    if picture.format in ("JPEG", "MPO"):
        if data.rfind(_JPEG_END, stream.tell()) < 0:
            raise _broken("is a JPEG that is cut short")
        pixels = None
        if picture.mode != "CMYK":
            pixels = decode_jpeg(data, picture.size, rule, colorspace="GRAY" if grey else "BGR")
        is_turned = upright and picture.getexif().get(_EXIF_ORIENTATION, 1) != 1
        if pixels is not None and not is_turned:
            return pixels
    flags = cv2.IMREAD_ANYDEPTH if grey else cv2.IMREAD_COLOR
    flags |= 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise _broken(f"is a broken {picture.format}")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise _broken(f"holds {pixels.dtype} values, not 8 or 16 bits without a sign")
    return pixels


def _frame(pixels: np.ndarray, order: str = "bgr8") -> Frame:
    return Frame(pixels, "mono16" if pixels.dtype == np.uint16 else order)


def upright_size(path: Path) -> tuple[int, int]:
    """What `decode_file` would give, without decoding."""
    try:
        with path.open("rb") as file:
            picture = _header(file)
            is_on_its_side = picture.getexif().get(_EXIF_ORIENTATION) in (5, 6, 7, 8)
    except FrameError as error:
        raise FrameError(f"{path}: {error}", error.kind) from error
    width, height = picture.size
    return (height, width) if is_on_its_side else (width, height)


def decode_file(data: bytes, rule: MayLeaveOver | None = None) -> Frame:
    return _frame(_pixels(data, grey=False, upright=True, rule=rule))


def _size_of_plain_jpeg(data: bytes) -> tuple[int, int] | None:
    picture = _header(stream := io.BytesIO(data))
    is_plain = picture.format == "JPEG" and picture.mode in ("RGB", "L")
    return picture.size if is_plain and data.rfind(_JPEG_END, stream.tell()) > 0 else None


def _refuse_other_formats(format_text: str) -> None:
    if "compresseddepth" in format_text.lower():
        raise FrameError(
            f"the format is {format_text[:60]!r}: depth is no camera picture; use a colour topic",
            "depth as picture",
        )
    if _VIDEO.search(format_text):
        raise FrameError(
            f"the format is {format_text[:60]!r}: video other than H.264 and H.265 must be decoded "
            "first, as by image_transport's republish",
            "video format",
        )


def decode_message(
    format_text: str, data: bytes, keep_jpeg: bool = False, rule: MayLeaveOver | None = None
) -> Frame:
    """image_transport writes the format as `ENCODING; jpeg compressed STORED_ENCODING`."""
    _refuse_other_formats(format_text)
    original, _, rest = format_text.partition(";")
    stored = rest.partition("compressed")[2].strip()
    mosaic = re.sub("16$", "8", original.strip())
    # Where another stored encoding is named, the publisher has demosaiced already.
    if mosaic.startswith("bayer") and mosaic in ENCODINGS and stored[:5] in ("", "bayer"):
        pixels = _pixels(data, grey=True, upright=False, rule=rule)
        return Frame((pixels >> 8).astype(np.uint8) if pixels.itemsize > 1 else pixels, mosaic)
    if keep_jpeg and not stored.startswith("rgb") and (size := _size_of_plain_jpeg(data)):
        return JpegFrame(data, size, partial(decode_message, format_text, data, rule=rule), rule)
    pixels = _pixels(data, grey=False, upright=False, rule=rule)
    return _frame(pixels, "rgb8" if stored.startswith("rgb") else "bgr8")
