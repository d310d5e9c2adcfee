"""The real node in a process of its own, and a real rclpy client that talks to it over DDS."""

import array
import itertools
import os
import signal
import subprocess
import sys
import time

import numpy as np
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from support.bags import rosbags
from yolo_trt_ros.gpu.context import has_nvidia_gpu
from yolo_trt_ros.sample import SAMPLE_MODEL

# Generous, since a first start on a GPU builds an engine.
PATIENCE = 180
_namespaces = itertools.count()


def image_message(pixels, encoding="bgr8", stamp=0.0, frame_id="camera", **fields):
    height = len(pixels) * 2 // 3 if encoding.startswith("nv") else len(pixels)
    message = Image(height=height, width=pixels.shape[1], encoding=encoding, step=pixels[0].nbytes)
    message.data = array.array("B", pixels.tobytes())
    message.header.frame_id = frame_id
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(stamp * 1e9), 10**9)
    for name, value in fields.items():
        setattr(message, name, value)
    return message


def seconds(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def pixels_of(message):
    dtype = np.uint16 if message.encoding == "mono16" else np.uint8
    return np.frombuffer(message.data, dtype).reshape(message.height, message.width, -1).squeeze()


def labels_of(array_message):
    return [detection.results[0].hypothesis.class_id for detection in array_message.detections]


def boxes_of(array_message):
    boxes = [detection.bbox for detection in array_message.detections]
    centres = np.array([(b.center.position.x, b.center.position.y) for b in boxes]).reshape(-1, 2)
    halves = np.array([(b.size_x, b.size_y) for b in boxes]).reshape(-1, 2) / 2
    return np.hstack([centres - halves, centres + halves])


def replayed(bag, topic, message_type):
    with rosbags("rosbag2").Reader(bag) as reader:
        connections = [c for c in reader.connections if c.topic == topic]
        assert connections, topic
        return [
            deserialize_message(bytes(d), message_type) for *_, d in reader.messages(connections)
        ]


class Robot:
    def __init__(self, folder):
        self.folder, self.namespace = folder, f"/test_{os.getpid()}_{next(_namespaces)}"
        self.node = rclpy.create_node("client", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.process = None
        self._statuses = {}
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)

    def _on_diagnostics(self, message):
        for status in message.status:
            if status.hardware_id.startswith(self.namespace + "/"):
                self._statuses[status.name.partition(": ")[2]] = status

    def spawn(self, command, **options):
        with (self.folder / "node.log").open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, **options
            )

    def start(self, *arguments, program=("-m", "yolo_trt_ros.ros.main"), **parameters):
        values = {"model": str(SAMPLE_MODEL), "threads": 0 if has_nvidia_gpu() else 1, **parameters}
        (self.folder / "params.yaml").write_text(
            yaml.safe_dump({"/**": {"ros__parameters": values}})
        )
        ros_arguments = [
            "-r",
            f"__ns:={self.namespace}",
            "--params-file",
            self.folder / "params.yaml",
        ]
        self.spawn([sys.executable, *program, "--ros-args", *ros_arguments, *arguments])

    @property
    def log(self):
        return (self.folder / "node.log").read_text()

    def spin(self, duration):
        deadline = time.monotonic() + duration
        while (left := deadline - time.monotonic()) > 0:
            self.executor.spin_once(timeout_sec=left)

    def until(self, condition, patience=PATIENCE, meanwhile=lambda: None):
        deadline = time.monotonic() + patience
        while not (value := condition()):
            assert self.process.poll() is None, f"the node ended:\n{self.log}"
            assert time.monotonic() < deadline, f"waited in vain:\n{self.log}"
            meanwhile()
            self.executor.spin_once(timeout_sec=0.02)
        return value

    def camera(self, topic="image", reliable=True, message_type=Image, depth=10):
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        publisher = self.node.create_publisher(
            message_type, topic, QoSProfile(depth=depth, reliability=reliability)
        )
        self.until(publisher.get_subscription_count)
        return publisher

    def listen(self, topic="yolo/detections", message_type=Detection2DArray, latched=False):
        received = []
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        self.node.create_subscription(
            message_type, topic, received.append, QoSProfile(depth=200, durability=durability)
        )
        self.until(lambda: self.node.count_publishers(self.node.resolve_topic_name(topic)))
        return received

    def ask(self, camera, message, *inboxes):
        """The answers with this message's stamp. It is sent again until discovery has settled."""
        sent = 0.0

        def send():
            nonlocal sent
            if time.monotonic() - sent > 1.5:
                camera.publish(message)
                sent = time.monotonic()

        def answers():
            found = [
                [m for m in inbox if m.header.stamp == message.header.stamp] for inbox in inboxes
            ]
            return all(found) and [messages[-1] for messages in found]

        found = self.until(answers, 40, send)
        return found if len(found) > 1 else found[0]

    def call(self, service_type, name, **fields):
        client = self.node.create_client(service_type, name)
        self.until(client.service_is_ready)
        # The reply's path may be discovered a moment after the request's.
        self.spin(0.2)
        future = client.call_async(service_type.Request(**fields))
        self.until(future.done)
        return future.result()

    def set(self, name, value, node="yolo"):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def get(self, name, node="yolo"):
        from rcl_interfaces.msg import Parameter as Message

        (value,) = self.call(GetParameters, f"{node}/get_parameters", names=[name]).values
        return Parameter.from_parameter_msg(Message(name=name, value=value)).value

    def offered(self, listing):
        """The node's names and types in one of rclpy's listings; none until it is discovered."""
        if ("yolo", self.namespace) not in self.node.get_node_names_and_namespaces():
            return set()
        return {(name, kinds[0]) for name, kinds in listing("yolo", self.namespace)}

    def status(self, name, condition=lambda status, values: True):
        """A fresh diagnostic status that meets the condition, and its values."""
        self._statuses.pop(name, None)

        def current():
            status = self._statuses.get(name)
            values = {pair.key: pair.value for pair in status.values} if status else {}
            return status and condition(status, values) and (status, values)

        return self.until(current, 90)

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.process.wait(30)

    def close(self):
        try:
            if self.process and self.process.poll() is None:
                assert self.stop() == 0, self.log
                assert "Traceback" not in self.log, self.log
        finally:
            if self.process:
                self.process.kill()
            self.executor.shutdown()
            self.node.destroy_node()
