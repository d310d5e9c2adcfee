"""Video packets from x264 and x265, in the messages that carry them."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

from support.bags import rosbags, store
from yolo_trt_ros.sample.scene import moving_scene

KEY_EVERY = 8
# Foxglove's field list.
COMPRESSED_VIDEO = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"


def scenes(count):
    return [moving_scene(k / 4, 320, 240) for k in range(count)]


def write_video(path, scenes):
    """Ten frames a second."""
    size = scenes[0].picture.shape[1::-1]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 10, size)
    for scene in scenes:
        video.write(scene.picture)
    video.release()
    return path


def packets(codec, pictures, settings="", pixel_format="yuv420p", colours=None):
    """Each with its picture's index, in the order of sending."""
    av = pytest.importorskip("av")
    library = {"h264": "x264", "h265": "x265"}[codec]
    encoder = av.CodecContext.create(f"lib{library}", "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    encoder.pix_fmt, encoder.time_base = pixel_format, Fraction(1, 10)
    own = ":log-level=none:open-gop=0:pools=1" * (codec == "h265")
    common = f"keyint={KEY_EVERY}:scenecut=0:bframes=0:crf=15:repeat-headers=1"
    encoder.options = {f"{library}-params": common + own + settings}
    conversion = {"dst_colorspace": "ITU601", "dst_color_range": "MPEG"}
    if colours == "bt709":
        encoder.colorspace, conversion["dst_colorspace"] = 1, "ITU709"
    if colours == "full":
        encoder.color_range, conversion["dst_color_range"] = 2, "JPEG"
    found = []
    for index, picture in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(picture, "bgr24")
        frame = frame.reformat(format=pixel_format, **conversion)
        frame.pts = index
        found += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in (*found, *encoder.encode(None))]


def video_message(format_text, data, stamp, frame="camera"):
    name = "foxglove_msgs/msg/CompressedVideo"
    store().register(rosbags("typesys").get_types_from_msg(COMPRESSED_VIDEO, name))
    time = store().types["builtin_interfaces/msg/Time"](*divmod(round(stamp * 1e9), 10**9))
    message = store().types[name](time, frame, np.frombuffer(data, np.uint8), format_text)
    return bytes(store().serialize_cdr(message, name))
