"""Our reader of plain MCAP, on files of the format's own library."""

import numpy as np
import pytest

from yolo_trt_ros.io.bags import records
from yolo_trt_ros.io.bags.reader import open_bag

mcap = pytest.importorskip("mcap.writer", reason="bags need Python 3.10")
RANDOM = np.random.default_rng(0)
# As a recorder has them: nearly in order, some at the same time.
SENT = [
    (f"/t{RANDOM.integers(3)}", int(k + RANDOM.integers(9)), b"<%d>" % k + b"." * (k % 7 * 40))
    for k in range(300)
]


def write(path, **options):
    with path.open("wb") as stream:
        options = {"compression": mcap.CompressionType.NONE, "enable_crcs": False, **options}
        writer = mcap.Writer(stream, chunk_size=1000, **options)
        writer.start("ros2")
        schema = writer.register_schema("std_msgs/msg/Empty", "ros2msg", b"")
        channels = {
            topic: writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": ""})
            for topic in ("/t0", "/t1", "/t2")
        }
        for topic, time, data in SENT:
            writer.add_message(channels[topic], time, data, 0)
        writer.finish()
    return path


def read(path, topics=("/t0", "/t1", "/t2")):
    with open_bag(path) as bag:
        return list(bag.messages(topics))


@pytest.mark.parametrize("topics", [("/t1",), ("/t0", "/t2"), ()])
def test_the_wanted_topics_come_by_time(tmp_path, topics, caplog, monkeypatch):
    monkeypatch.setattr("rosbags.rosbag2.Reader.messages", None)
    expected = sorted((each for each in SENT if each[0] in topics), key=lambda each: each[1])
    assert read(write(tmp_path / "a.mcap"), topics) == expected and not caplog.text


def test_a_topic_is_read_into_the_memory_given_for_it(tmp_path):
    given = []

    def memory(size):
        given.append(np.empty(size, np.uint8))
        return given[-1]

    with open_bag(write(tmp_path / "a.mcap")) as bag:
        found = list(bag.messages(("/t0", "/t1", "/t2"), {"/t1": memory}))
    assert found == (expected := sorted(SENT, key=lambda each: each[1]))
    assert list(map(bytes, given)) == [data for topic, _, data in expected if topic == "/t1"]


@pytest.mark.parametrize(
    "options", [{"enable_crcs": True}, {"compression": mcap.CompressionType.ZSTD}], ids=str
)
def test_other_files_are_left_to_the_library(tmp_path, options, monkeypatch):
    monkeypatch.setattr(records, "plain_records", None)
    found = records.records(write(tmp_path / "a.mcap", **options), None, {})
    assert sorted((each.topic, each.nanoseconds, each.data) for each in found) == sorted(SENT)


@pytest.mark.parametrize("before", [31, 24, 15], ids=["op", "length", "time"])
def test_a_damaged_record_is_named_and_what_came_before_is_kept(tmp_path, before, caplog):
    content = bytearray((path := write(tmp_path / "a.mcap")).read_bytes())
    content[content.index(b"<200>") - before] ^= 0x40
    path.write_bytes(content)
    assert set(SENT[:190]) <= set(read(path))
    assert "cut short or damaged" in caplog.text
