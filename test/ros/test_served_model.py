"""The node around a model on the real Triton server."""

import pytest

from support.ros import image_message
from support.triton import Server
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

PICTURE = moving_scene(1, 320, 240).picture


@pytest.fixture
def server(cli, tmp_path):
    server = Server(tmp_path / "repository")
    assert cli("export-triton", SAMPLE_MODEL, "-o", server.repository)[0] == 0
    yield server.start()
    server.stop()


@pytest.mark.parametrize("protocol", ["grpc", "http"])
@pytest.mark.slow
def test_a_server_that_is_slow_or_restarts_costs_only_counted_frames(robot, server, protocol):
    def lose_a_frame(count):
        camera.publish(image_message(PICTURE, stamp=99))
        status, _ = robot.status("camera", lambda _, values: values["bad"] == str(count))
        assert status.level == status.WARN and "Triton" in status.message

    robot.start(model=server.address("shapes", protocol), triton_timeout=1.0)
    camera, detections = robot.camera(), robot.listen()
    assert len(robot.ask(camera, image_message(PICTURE, stamp=1), detections).detections) == 3
    (server.repository / "stalled").touch()
    lose_a_frame(1)
    server.stop()
    lose_a_frame(2)
    server.start()
    assert len(robot.ask(camera, image_message(PICTURE, stamp=2), detections).detections) == 3
    assert robot.log.count("gave no result") == 1 and "answers again" in robot.log
    assert {message.header.stamp.sec for message in detections} == {1, 2}
