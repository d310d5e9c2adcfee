"""The life cycle, under a manager that may ask for anything."""

import signal

import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from std_srvs.srv import SetBool

from support.ros import image_message
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.slow

PICTURE = moving_scene(1).picture


def test_the_life_cycle_by_hand_and_the_enable_service(robot):
    def change(transition):
        assert robot.call(
            ChangeState, "yolo/change_state", transition=Transition(id=transition)
        ).success

    def is_ignored(stamp):
        camera.publish(image_message(PICTURE, stamp=stamp))
        robot.spin(0.7)
        return not any(message.header.stamp.sec == stamp for message in detections)

    robot.start(autostart=False)
    assert robot.call(GetState, "yolo/get_state").current_state.label == "unconfigured"
    change(Transition.TRANSITION_CONFIGURE)
    change(Transition.TRANSITION_ACTIVATE)
    camera, detections = robot.camera(), robot.listen()
    robot.ask(camera, image_message(PICTURE, stamp=1), detections)
    robot.call(SetBool, "yolo/enable", data=False)
    assert is_ignored(2)
    robot.call(SetBool, "yolo/enable", data=True)
    robot.ask(camera, image_message(PICTURE, stamp=3), detections)
    change(Transition.TRANSITION_DEACTIVATE)
    assert is_ignored(4)
    for transition in (
        Transition.TRANSITION_CLEANUP,
        Transition.TRANSITION_CONFIGURE,
        Transition.TRANSITION_ACTIVATE,
    ):
        change(transition)
    assert len(robot.ask(camera, image_message(PICTURE, stamp=5), detections).detections) == 3


def test_no_request_ends_the_node(robot):
    def succeeds(**transition):
        return robot.call(
            ChangeState, "yolo/change_state", transition=Transition(**transition)
        ).success

    robot.start()
    camera, detections = robot.camera(), robot.listen()
    for number in (0, 1, 2, 3, 5, 6, 8, 10, 31, 99, 255):
        assert not succeeds(id=number)
    assert not succeeds(label="configure") and not succeeds(label="nonsense")
    assert robot.ask(camera, image_message(PICTURE), detections).detections
    assert succeeds(id=Transition.TRANSITION_ACTIVE_SHUTDOWN)
    assert not any(succeeds(id=number) for number in (1, 3, 7))
    assert robot.call(GetState, "yolo/get_state").current_state.label == "finalized"


LOADING_FAILS = """
import sys
from yolo_trt_ros.core.errors import DeviceError
from yolo_trt_ros.ros import main
from yolo_trt_ros.ros import model_host

def fail(*arguments):
    raise DeviceError("CUDA failed")
model_host.LoadedModel = fail
sys.exit(main.main())
"""


def test_a_cuda_error_while_it_is_configured_gives_exit_code_3(robot):
    robot.start(program=("-c", LOADING_FAILS), autostart=False)
    client = robot.node.create_client(ChangeState, "yolo/change_state")
    robot.until(client.service_is_ready)
    client.call_async(ChangeState.Request(transition=Transition(id=1)))
    assert robot.process.wait(30) == 3 and "CUDA failed" in robot.log


# Locking a mutex twice blocks in C, and no signal ends the wait.
STUCK_IN_C = """
import ctypes, sys
from yolo_trt_ros.ros import main, node

def stall(*arguments):
    mutex = ctypes.create_string_buffer(64)
    ctypes.CDLL(None).pthread_mutex_lock(mutex)
    print("stalled", flush=True)
    ctypes.CDLL(None).pthread_mutex_lock(mutex)
node.DetectorNode._report = stall
sys.exit(main.main())
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_node_even_if_its_main_thread_is_stuck(robot, number):
    robot.start(program=("-c", STUCK_IN_C))
    robot.until(lambda: "stalled" in robot.log)
    robot.spin(0.3)
    assert robot.stop(number) == 0 and "did not stop in 4 s" in robot.log
