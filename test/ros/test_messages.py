"""Our serialised messages against rclpy's own parser, and rclpy's against ours."""

import sys
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, LabelInfo

from support.ros import boxes_of, image_message, labels_of, pixels_of
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.io.image_message import read_frame
from yolo_trt_ros.perception.messages import detections, images

TEXT = st.text(st.characters(min_codepoint=1, max_codepoint=0x2FF), max_size=12)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(TEXT, st.lists(st.tuples(TEXT, TEXT), max_size=4))
def test_strings_of_any_length_keep_the_fields_aligned(frame_id, names):
    header, labels, ids = (
        Header(-3, 7, frame_id.encode()),
        [n[0] for n in names],
        [n[1] for n in names],
    )
    boxes = np.arange(4.0 * len(names)).reshape(-1, 4)
    result = SimpleNamespace(boxes=boxes, scores=np.full(len(names), 0.5), oriented_boxes=None)
    array = deserialize_message(
        detections.detection_array(header, result, labels, ids), Detection2DArray
    )
    assert (array.header.frame_id, array.header.stamp.sec) == (frame_id, -3)
    assert (labels_of(array), [d.id for d in array.detections]) == (labels, ids)
    assert (boxes_of(array) == boxes).all()
    assert all(
        d.results[0].pose.pose.orientation.w == 1 and d.results[0].hypothesis.score == 0.5
        for d in array.detections
    )
    info = deserialize_message(detections.label_info(header, labels, 0.5), LabelInfo)
    assert ([c.class_name for c in info.class_map], info.threshold) == (labels, 0.5)
    pixels = np.arange(45, dtype=np.uint8).reshape(3, 5, 3)
    found, frame = read_frame(serialize_message(image_message(pixels, frame_id=frame_id)))
    assert found.frame_id == frame_id.encode() and (frame.bgr() == pixels).all()


def test_a_1080p_image_goes_into_a_message_with_no_work_for_each_byte():
    """Counted in lines of Python, not timed; benchmark/ has the time."""
    for pixels, encoding in (
        (np.full((1080, 1920), 300, np.uint16), None),
        (np.full((1080, 1920, 3), 7, np.uint8), "rgb8"),
    ):
        lines = []

        def count(frame, event, argument, lines=lines):
            lines.append(event)
            return count

        previous = sys.gettrace()
        sys.settrace(count)
        try:
            data = images.image(Header(1, 2, b"camera"), pixels, encoding)
        finally:
            sys.settrace(previous)
        assert len(lines) < 200
        assert (pixels_of(deserialize_message(data, Image)) == pixels).all()
