"""What commands take as PICTURES: files, folders, videos and bags."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2

from yolo_trt_ros.core.errors import FrameError, InputError
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.io.bags.finding import bags_among
from yolo_trt_ros.io.bags.reader import Bag, open_bag
from yolo_trt_ros.io.bags.storage_files import is_bag
from yolo_trt_ros.io.codecs.compressed import decode_file
from yolo_trt_ros.io.codecs.jpeg import LeftOvers, decoded
from yolo_trt_ros.io.codecs.video_stream import AWAITING_KEY_FRAME
from yolo_trt_ros.io.image_message import COMPRESSED_IMAGE, ReadFrame
from yolo_trt_ros.io.image_stream import ImageStream
from yolo_trt_ros.system.files import files_below, read_small

log = logging.getLogger(__name__)
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
VIDEO_SUFFIXES = (".avi", ".mp4", ".mkv", ".mov", ".webm", ".m4v", ".mpg", ".mpeg")
MAX_PICTURE_BYTES = 1 << 29


class Picture(NamedTuple):
    name: str
    load: Callable[[], Frame]


def load_file(path: Path, left_overs: LeftOvers | None = None) -> Frame:
    try:
        content = read_small(path, MAX_PICTURE_BYTES)
    except InputError as error:
        raise FrameError(str(error), "unreadable file") from error
    return decode_file(content, left_overs.for_one_frame() if left_overs else None)


def _video(path: Path, name: str) -> Iterator[Picture]:
    capture, count = cv2.VideoCapture(str(path)), 0
    try:
        while (pixels := capture.read()[1]) is not None:
            yield Picture(f"{name}#{count:06}", partial(Frame, pixels))
            count += 1
        if not count:
            raise InputError(f"{path} is no video that OpenCV reads; convert it to MJPEG or H.264")
        if count < 0.9 * (promised := capture.get(cv2.CAP_PROP_FRAME_COUNT)):
            log.warning("%s is cut short: %d of its %d frames are readable", path, count, promised)
    finally:
        capture.release()


def _frame_of(read: ReadFrame | FrameError) -> Frame:
    if isinstance(read, FrameError):
        raise read
    return decoded(read()[1])


def frames_in(bag: Bag, topic: str) -> Iterator[ReadFrame | FrameError]:
    stream, count = ImageStream(), 0
    for message in bag.messages([topic]):
        try:
            for read in stream.add(message.data, bag.types[topic] == COMPRESSED_IMAGE):
                yield read
                count += 1
        except FrameError as error:
            # A recording seldom starts on a key frame, and that is no fault.
            if count or error.kind != AWAITING_KEY_FRAME:
                yield error
    if not bag.counts[topic]:
        yield FrameError(f"{topic} has no message; choose another with --topic")
    try:
        yield from stream.end()
    except FrameError as error:
        yield error


def _bag(path: Path, name: str, asked: str | None) -> Iterator[Picture]:
    with open_bag(path) as bag:
        for index, read in enumerate(frames_in(bag, bag.image_topic(asked))):
            yield Picture(f"{name}#{index:06}", partial(_frame_of, read))


def _has_suffix(path: Path, suffixes: Sequence[str]) -> bool:
    return path.suffix.lower() in suffixes


def picture_files(path: Path) -> list[Path]:
    """Those in a folder and below it; or the one file."""
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    if not path.is_dir():
        return [path]
    if not (files := [file for file in files_below(path) if _has_suffix(file, PICTURE_SUFFIXES)]):
        raise InputError(f"{path} holds no pictures ({' '.join(PICTURE_SUFFIXES)}); check the path")
    return files


def _sources_in(path: Path) -> dict[Path, str]:
    """Each picture, video and bag, with its name."""
    if not path.is_dir():
        return dict.fromkeys([path] if is_bag(path) else picture_files(path), path.name)
    files = list(files_below(path))
    found = [file for file in files if _has_suffix(file, (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES))]
    found = sorted({*found, *bags_among(files)}) or picture_files(path)
    return {each: path.name if each == path else str(each.relative_to(path)) for each in found}


def _named(paths: Sequence[Path]) -> dict[Path, str]:
    """Where two would have one name, all are named from the folder that holds them all."""
    names = {
        Path(os.path.abspath(source)): name
        for path in paths
        for source, name in _sources_in(path.expanduser()).items()
    }
    if len(set(names.values())) == len(names):
        return names
    top = os.path.commonpath([source.parent for source in names])
    return {source: str(source.relative_to(top)) for source in names}


def list_pictures(paths: Sequence[Path], topic: str | None = None) -> Iterator[Picture]:
    """Checks the paths at once; reads them lazily. Among several, a bad recording fails alone."""
    sources, left_overs = _named(paths), LeftOvers()

    def of(path: Path, name: str) -> Iterator[Picture]:
        try:
            if _has_suffix(path, VIDEO_SUFFIXES) and not path.is_dir():
                yield from _video(path, name)
            elif path.is_dir() or is_bag(path):
                yield from _bag(path, name, topic)
            else:
                yield Picture(name, partial(load_file, path, left_overs))
        except InputError as error:
            if len(sources) == 1:
                raise
            yield Picture(name, partial(_frame_of, FrameError(str(error))))

    return (picture for source in sources.items() for picture in of(*source))


def load_picture(picture: Picture) -> Frame:
    try:
        return picture.load()
    except FrameError as error:
        raise FrameError(f"{picture.name}: {error}", error.kind) from error


def shrunk(frame: Frame, longest_side: int) -> Frame:
    factor = min(longest_side / max(frame.width, frame.height), 1)
    size = [max(round(side * factor), 1) for side in (frame.width, frame.height)]
    return Frame(cv2.resize(frame.bgr(), size))


def sample_frames(
    paths: Sequence[Path], limit: int, topic: str | None, scaled: Callable[[Frame], Frame]
) -> list[Frame]:
    """Up to `limit` frames spread over all of the pictures, each passed through `scaled`."""
    frames: list[Frame] = []
    stride = 1
    for index, picture in enumerate(list_pictures(paths, topic)):
        if index % stride:
            continue
        try:
            frame = load_picture(picture)
        except FrameError as error:
            log.warning("skipped %s", error)
            continue
        frames.append(scaled(frame))
        if len(frames) > limit:
            frames, stride = frames[::2], 2 * stride
    if not frames:
        raise InputError(f"no picture in {', '.join(map(str, paths))} is readable")
    return frames
