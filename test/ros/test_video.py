"""H.264 and H.265 through the node."""

import signal

import pytest
from sensor_msgs.msg import CompressedImage

from support.ros import boxes_of
from support.sensor_messages import compressed_message
from support.video import packets, scenes, video_message

pytestmark = pytest.mark.slow

SCENES = scenes(40)


@pytest.mark.parametrize(("codec", "is_foxgloves"), [("h264", False), ("h265", True)])
def test_dropped_frames_are_decoded_and_a_loss_costs_those_up_to_a_key_frame(
    robot, codec, is_foxgloves
):
    kind, serialise = CompressedImage, compressed_message
    if is_foxgloves:
        kind, serialise = pytest.importorskip("foxglove_msgs.msg").CompressedVideo, video_message
    sent = packets(codec, [scene.picture for scene in SCENES])
    robot.start(topic="video", max_rate=8.0)
    camera, arrays = robot.camera("video", message_type=kind), robot.listen()

    def send(index, data):
        camera.publish(serialise(codec, data, index))
        robot.spin(0.04)

    robot.until(lambda: arrays, 60, lambda: send(*sent[0]))
    for packet in sent[:19] + sent[20:]:
        send(*packet)
    robot.until(lambda: arrays[-1].header.stamp.sec > 30, 20)
    _, counts = robot.status("camera")
    assert (counts["awaiting a key frame"], counts["bad"]) == ("4", "0")
    assert int(counts["rate limited"]) > 5 and f"the '{codec}' stream lost a packet" in robot.log
    for array in arrays:
        index, found = array.header.stamp.sec, boxes_of(array)
        assert not 19 <= index < 24
        assert found[found[:, 1].argsort()] == pytest.approx(SCENES[index].boxes, abs=5)


def test_the_transports_numbers_show_a_loss_that_neither_frames_nor_stamps_do(
    robot, humble_or_jazzy
):
    sent = packets("h264", [scene.picture[::2, ::2].copy() for scene in scenes(40)], ":keyint=100")
    robot.start(topic="video", queue="all")
    camera, arrays = robot.camera("video", message_type=CompressedImage, depth=1), robot.listen()

    def send(some, pause):
        for _, data in some:
            camera.publish(compressed_message("h264", data, 0))
            robot.spin(pause)

    robot.until(lambda: arrays, 60, lambda: send(sent[:1], 0.2))
    send(sent[1:10], 0.1)
    robot.spin(1)
    before = len(arrays)
    # Fast DDS delivers to a stopped process too, but not what overwrites its shared memory.
    robot.process.send_signal(signal.SIGSTOP)
    send([(0, data + bytes(400_000)) for _, data in sent[10:26]] + [sent[26]], 0)
    robot.process.send_signal(signal.SIGCONT)
    send(sent[27:], 0.1)
    assert (
        int(robot.status("camera")[1]["awaiting a key frame"]) >= 13 and len(arrays) <= before + 1
    )
