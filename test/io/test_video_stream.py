"""Decoded frames, against the pictures that were encoded."""

import contextlib
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.sensor_messages import compressed_message
from support.video import packets, scenes, video_message
from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.io.image_message import as_compressed_image, read_compressed
from yolo_trt_ros.io.image_stream import ImageStream

PICTURES = [scene.picture for scene in scenes(24)]
both_codecs = pytest.mark.parametrize("codec", ["h264", "h265"])


@cached
def plain_packets(codec):
    return packets(codec, PICTURES)


def decoded(format_text, sent):
    """The indices of the pictures that came out, each checked; and the faults."""
    stream, reads, faults = ImageStream(), [], []
    for index, data in sent:
        try:
            reads += stream.add(compressed_message(format_text, data, index), True)
        except FrameError as error:
            faults.append(error)
    try:
        reads += stream.end()
    except FrameError as error:
        faults.append(error)
    found = [read() for read in reads]
    for header, frame in found:
        errors = abs(frame.bgr().astype(int) - PICTURES[header.sec])
        assert np.percentile(errors, 97) < 10, header
    return [header.sec for header, _ in found], faults


@both_codecs
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"settings": ":bframes=3:b-adapt=0"},
        {"settings": ":slices=3:aud=1"},
        {"colours": "bt709"},
        {"colours": "full"},
        {"pixel_format": "yuv444p"},
        {"pixel_format": "yuv420p10le"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_every_frame_comes_in_order_with_its_own_stamp_and_colours(codec, options):
    assert decoded(codec, packets(codec, PICTURES, **options)) == (list(range(24)), [])


@pytest.mark.parametrize(
    ("codec", "format_text"), [("h264", "H.264"), ("h264", "h264;nv12;bgr8"), ("h265", "hevc")]
)
@pytest.mark.slow
def test_the_format_may_be_spelled_otherwise(codec, format_text):
    assert decoded(format_text, plain_packets(codec)[:2]) == ([0, 1], [])


@both_codecs
@pytest.mark.parametrize(
    ("lost", "missing"),
    [
        ([3], range(3, 8)),
        ([8], range(8, 16)),
        ([0, 1, 2], range(8)),
        ([7], [7]),
        ([5, 6, 7, 8, 9], range(5, 16)),
    ],
)
def test_after_a_loss_it_waits_for_a_key_frame(codec, lost, missing):
    found, faults = decoded(codec, [each for each in plain_packets(codec) if each[0] not in lost])
    assert found == [index for index in range(24) if index not in missing]
    assert [fault.kind for fault in faults] == ["awaiting a key frame"] * (len(missing) - len(lost))


@pytest.mark.parametrize(
    "settings",
    [":cqm=jvt", ":cqm4iy=" + ",".join(map(str, range(8, 24))), ":cabac=0:8x8dct=0:weightp=0"],
)
def test_an_h264_loss_shows_whatever_comes_before_the_frame_number(settings):
    sent = packets("h264", PICTURES[:10], settings)
    assert decoded("h264", sent[:3] + sent[4:])[0] == [0, 1, 2, 8, 9]


def test_frame_numbers_may_wrap_and_a_stream_may_refresh_without_key_frames():
    assert decoded("h264", packets("h264", PICTURES, ":keyint=99")) == (list(range(24)), [])
    sent = packets("h264", PICTURES, ":intra-refresh=1")
    found, _ = decoded("h264", sent[:3] + sent[4:])
    assert found[:3] == [0, 1, 2] and found[3] >= 8 and found[-4:] == [20, 21, 22, 23]


@both_codecs
def test_parameter_sets_may_come_in_a_message_of_their_own(codec):
    (_, first), *others = plain_packets(codec)
    at = first.index(b"\0\0\1\x65" if codec == "h264" else b"\0\0\1\x28")
    assert decoded(codec, [(0, first[:at]), (0, first[at:]), *others]) == (list(range(24)), [])


@both_codecs
def test_a_stream_that_never_decodes_names_its_format(codec):
    other = plain_packets("h265" if codec == "h264" else "h264")
    for sent in (other, plain_packets(codec)[1:8], [(0, b"\0\0\0\x20avcC"), (1, b"")]):
        found, faults = decoded(f"{codec} from the roof", sent)
        assert not found and faults
        assert all(f"'{codec} from the roof'" in str(fault) for fault in faults)


def test_without_pyav_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    (fault,) = decoded("h264", [(0, b"\0\0\1\x65")])[1]
    assert "the 'h264' stream needs av" in str(fault) and "install-jetson video" in str(fault)


@both_codecs
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 1), st.integers(0, 60), st.binary(min_size=1, max_size=6))
@pytest.mark.slow
def test_the_next_key_frame_mends_any_damage(codec, victim, place, junk):
    stream, stamps = ImageStream(), []
    for index, data in plain_packets(codec)[:14]:
        data = data[:place] + junk + data[place + len(junk) :] if index == victim else data
        try:
            reads = stream.add(compressed_message(codec, data, index), True)
            stamps += [read()[0].sec for read in reads]
        except FrameError:
            assert index < 8
    assert [*stamps, *(read()[0].sec for read in stream.end())][-6:] == list(range(8, 14))


@pytest.mark.parametrize("frame", ["", "a", "ab", "abc"])
def test_a_compressed_video_has_a_compressed_images_fields(frame):
    message = video_message("h264", b"12345", 3.5, frame)
    header, format_text, data = read_compressed(as_compressed_image(message))
    assert (*header, format_text, bytes(data)) == (3, 5 * 10**8, frame.encode(), "h264", b"12345")
    with pytest.raises(FrameError):
        read_compressed(as_compressed_image(message[:-4]))


@cached
def long_packets(codec, interval):
    pictures = [scene.picture[::2, ::2].copy() for scene in scenes(3 * interval + 5)]
    return packets(codec, pictures, f":keyint={interval}:min-keyint={interval}")


def frames_given(codec, sent, stamp_of=lambda index: 1 + index / 30):
    stream, given = ImageStream(), []
    for index, data in sent:
        with contextlib.suppress(FrameError):
            given += [index] * len(
                stream.add(compressed_message(codec, data, stamp_of(index)), True)
            )
    return given


@both_codecs
@pytest.mark.parametrize(
    ("interval", "lost"),
    [
        *((interval, [interval]) for interval in (50, 49, 33)),
        (50, [100]),
        *((50, range(10, 10 + count)) for count in (15, 16, 32, 50)),
        (50, range(36, 53)),
    ],
)
@pytest.mark.slow
def test_a_loss_that_the_numbers_hide_costs_the_frames_up_to_a_key_frame(codec, interval, lost):
    sent = long_packets(codec, interval)
    next_key = (lost[-1] // interval + 1) * interval
    expected = [*range(lost[0]), *range(next_key, len(sent))]
    assert frames_given(codec, [each for each in sent if each[0] not in lost]) == expected


@pytest.mark.parametrize("lost", [[50], range(10, 25)])
def test_without_stamps_a_repeated_number_shows_the_loss(lost):
    sent = [each for each in long_packets("h264", 50) if each[0] not in lost]
    assert lost[-1] + 1 not in frames_given("h264", sent, lambda _: 0)


@both_codecs
def test_a_camera_that_jitters_and_skips_frames_before_its_encoder_loses_none(codec):
    random, sent = np.random.default_rng(0), long_packets(codec, 50)
    steps = random.uniform(0.8, 1.2, len(sent))
    steps[[5, 22, 40, 54, 65, 66, 70, 83, 90, 117, 133]] += 1
    assert len(frames_given(codec, sent, lambda index: steps.cumsum()[index] / 30)) == len(sent)
