"""The transform buffer, against arithmetic and against Debian's tf2."""

import json
import subprocess

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.world import pose
from yolo_trt_ros.io.geometry_messages import StampedTransform
from yolo_trt_ros.pipeline.spatial import transforms
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer, TransformError

SECOND = 10**9
STILL = (0, 0, 0, 0, 0, 0, 1)
TF2 = """
import json, sys, rospy, tf2_py
from geometry_msgs.msg import TransformStamped
samples, questions = json.load(sys.stdin)
core, answers = tf2_py.BufferCore(rospy.Duration(30)), []
for (stamp, parent, child, values), is_static in samples:
    m = TransformStamped(child_frame_id=child)
    m.header.frame_id, m.header.stamp = parent, rospy.Time(0, stamp)
    t, q = m.transform.translation, m.transform.rotation
    t.x, t.y, t.z, q.x, q.y, q.z, q.w = values
    (core.set_transform_static if is_static else core.set_transform)(m, "test")
for target, source, stamp in questions:
    try:
        m = core.lookup_transform_core(target, source, rospy.Time(0, stamp))
        t, q = m.transform.translation, m.transform.rotation
        answers.append([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
    except tf2_py.TransformException:
        answers.append(None)
print(json.dumps(answers))
"""


def sample(seconds, x=0.0, yaw=0.0, parent="odom", child="base"):
    half = np.radians(yaw) / 2
    values = (x, 0, 0, 0, 0, np.sin(half), np.cos(half))
    return StampedTransform(round(seconds * SECOND), parent, child, values)


def buffer_of(*samples):
    buffer = TransformBuffer()
    for each in samples:
        buffer.add(each)
    return buffer


@pytest.mark.slow
def test_a_random_tree_gives_tf2s_answers_and_refusals():
    python = ["/usr/bin/python3", "-I", "-c"]
    if subprocess.run([*python, "import tf2_py, rospy"], capture_output=True).returncode:
        pytest.skip("Debian's python3-tf2 is not installed")
    random, names, samples = np.random.default_rng(0), [f"frame{k}" for k in range(12)], []
    for index in range(1, 11):
        parent, is_static = names[random.integers(index)], index % 3 == 0
        # Some come out of order.
        seconds = np.linspace(100.5, 104.5, 1 if is_static else 15)
        for stamp in np.int64(random.normal(seconds, 0.3) * SECOND).tolist():
            turn = random.normal(size=4)
            values = (*random.normal(size=3), *turn / np.linalg.norm(turn))
            samples.append((StampedTransform(stamp, parent, names[index], values), is_static))
    stamps = [0, *random.integers(99 * SECOND, 106 * SECOND, 12).tolist(), samples[0][0][0]]
    questions = [(a, b, t) for a in names for b in names for t in stamps if a != b]
    text = json.dumps([samples, questions])
    answers = json.loads(subprocess.check_output([*python, TF2], input=text, text=True))
    assert 500 < answers.count(None) < len(answers) - 500
    buffer = TransformBuffer()
    for each in samples:
        buffer.add(*each)
    for question, answer in zip(questions, answers):
        if answer is None:
            with pytest.raises(TransformError):
                buffer.lookup(*question)
        else:
            found = buffer.lookup(*question)
            assert found[:3, 3] == pytest.approx(answer[:3], abs=1e-6)
            assert found[:3, :3] == pytest.approx(
                Rotation.from_quat(answer[3:]).as_matrix(), abs=1e-6
            )


def test_a_turn_goes_the_shorter_way_at_an_even_pace():
    buffer = buffer_of(sample(2, 8, -150), sample(1, 0, 130))
    assert buffer.lookup("odom", "base", 5 * SECOND // 4) == pytest.approx(pose(2, yaw=150))
    back = buffer.lookup("base", "odom", 5 * SECOND // 4)
    assert back @ pose(2, yaw=150) == pytest.approx(np.eye(4))


def test_a_bag_that_loops_starts_afresh():
    buffer = buffer_of(*(sample(t, 1) for t in range(100, 120)), sample(100, 5), sample(101, 7))
    assert buffer.lookup("odom", "base", 0)[0, 3] == 7
    assert buffer.lookup("odom", "base", 1005 * SECOND // 10)[0, 3] == pytest.approx(6)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"pose": (0,) * 7}, "quaternion"),
        ({"pose": (np.nan, *STILL[1:])}, "not finite"),
        ({"parent": "base"}, "two different frames"),
        ({"parent": ""}, "two different frames"),
    ],
)
def test_a_bad_transform_is_named_once_and_left_out(caplog, changes, why):
    bad = [sample(t, 9)._replace(**changes) for t in (2, 2.5)]
    buffer = buffer_of(sample(1, 1), *bad, sample(3, 3))
    assert buffer.lookup("odom", "base", 2 * SECOND) == pytest.approx(pose(2))
    assert caplog.text.count(why) == 1


@pytest.mark.parametrize(("period", "kept_seconds"), [(0.01, 30), (0.001, 6)])
def test_history_is_bounded_in_time_and_in_number(period, kept_seconds):
    buffer = buffer_of(*(sample(100 - k * period) for k in range(7000, -1, -1)))
    assert buffer.lookup("odom", "base", round((100.1 - kept_seconds) * SECOND))[0, 0] == 1
    with pytest.raises(TransformError, match="begins"):
        buffer.lookup("odom", "base", round((99.9 - kept_seconds) * SECOND))


def test_so_is_the_number_of_frames(caplog):
    buffer = buffer_of(*(sample(1, child=f"tag{k}") for k in range(transforms.MAX_FRAMES + 1)))
    assert "more than 1000 frames" in caplog.text
    with pytest.raises(TransformError, match="no frame 'tag1000'"):
        buffer.lookup("odom", "tag1000", SECOND)
