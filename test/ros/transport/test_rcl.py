"""Our calls into rcl, against rclpy's own."""

import time
import weakref

import numpy as np
import pytest
import rclpy
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image

from support.ros import image_message
from yolo_trt_ros.core.frame import plain_memory
from yolo_trt_ros.io.image_message import read_frame
from yolo_trt_ros.ros.transport import rcl

pytestmark = pytest.mark.usefixtures("humble_or_jazzy")
NOISE = np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8)
MESSAGES = [
    image_message(NOISE[:rows, :columns]) for rows, columns in ((1, 1), (7, 5), (720, 1280))
]


@pytest.fixture
def topic(ros):
    node = rclpy.create_node("loop", namespace=f"/test_{time.monotonic_ns()}")
    publisher = node.create_publisher(Image, "image", 10)
    subscription = node.create_subscription(Image, "image", lambda _: None, 10)
    eventually(lambda: publisher.get_subscription_count() or None)
    yield publisher, subscription
    node.destroy_node()


def eventually(attempt):
    deadline = time.monotonic() + 30
    while (value := attempt()) is None:
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return value


def test_what_rclpy_publishes_is_taken_whole_and_outlives_later_messages(topic):
    publisher, subscription = topic
    taker = rcl.Taker(subscription, plain_memory)
    assert taker.take() is None
    taken = []
    for message in MESSAGES * 2:
        publisher.publish(message)
        taken.append(eventually(taker.take))
    assert [deserialize_message(bytes(data), Image) for data in taken] == MESSAGES * 2


def test_what_we_publish_rclpy_takes(topic):
    publisher, subscription = topic
    for message in MESSAGES:
        rcl.publish(publisher, serialize_message(message))
        assert eventually(lambda: subscription.handle.take_message(Image, False))[0] == message


def test_the_pixels_are_viewed_in_the_given_memory_which_goes_with_their_last_view(topic):
    publisher, subscription = topic
    given = []

    def remembered(size):
        given.append(weakref.ref(memory := np.empty(size, np.uint8)))
        return memory

    taker = rcl.Taker(subscription, remembered)
    publisher.publish(MESSAGES[-1])
    _, frame = read_frame(eventually(taker.take))
    assert np.shares_memory(frame.rows, given[0]()) and (frame.bgr() == NOISE).all()
    del frame
    assert [memory() for memory in given] == [None]


def test_a_lack_of_memory_is_an_error_not_a_crash(topic):
    publisher, subscription = topic
    publisher.publish(MESSAGES[0])
    with pytest.raises(RuntimeError, match=r"could not read /test_\d+/image") as raised:
        eventually(rcl.Taker(subscription, lambda size: np.empty(1 << 60, np.uint8)).take)
    assert isinstance(raised.value.__cause__, MemoryError)


def test_a_failure_carries_rcls_own_words(ros):
    context = rclpy.Context()
    context.init(args=[])
    node = rclpy.create_node("ended", context=context)
    publisher = node.create_publisher(Image, "image", 1)
    context.shutdown()
    with pytest.raises(RuntimeError, match=r"publish on /image: .*context is invalid"):
        rcl.publish(publisher, serialize_message(MESSAGES[0]))
    node.destroy_node()
