"""Work out what a network's tensors mean, by running it once on a test picture."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from yolo_trt_ros.backends.network import Network
from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.frame import Frame
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.identify import identify
from yolo_trt_ros.models.metadata import combined
from yolo_trt_ros.models.model import Model, preprocessing_for
from yolo_trt_ros.models.probed_outputs import ProbedOutputs
from yolo_trt_ros.models.tensors import InputGeometry, only_input
from yolo_trt_ros.runners.cpu.letterbox import input_tensor
from yolo_trt_ros.sample.scene import moving_scene

# For outputs that hold class indices, when nothing says how many there are. It keeps masks mono8.
UNNAMED_CLASSES = 254


@cached
def probe_frame() -> Frame:
    """Shapes on the left; on the right, texture at several scales, to excite every filter."""
    picture, random = moving_scene(1.0).picture, np.random.default_rng(0)
    for index, cells in enumerate((6, 24, 96)):
        texture = random.integers(0, 256, (cells, cells, 3), np.uint8)
        picture[160 * index : 160 * (index + 1), 540:] = cv2.resize(texture, (100, 160))
    return Frame(picture)


def probe_model(network: Network, description: Description) -> Model:
    said = combined(description, network.metadata)
    image = only_input(network.inputs)
    geometry = InputGeometry.of(image)
    plain = preprocessing_for(said, "ultralytics", image)
    stored = network.run({image.name: input_tensor(probe_frame(), plain, image)})
    specs = {name: replace(network.outputs[name], shape=stored[name].shape) for name in stored}
    outputs = {name: specs[name].real(stored[name]) for name in specs}
    integers = [name for name, s in specs.items() if s.dtype.kind in "iu" and not s.scale]
    layout = identify(ProbedOutputs(geometry, outputs, frozenset(integers), said))
    names = said.names or tuple(map(str, range(layout.class_count or UNNAMED_CLASSES)))
    preprocessing = preprocessing_for(said, layout.preprocessing, image)
    agnostic = bool(said.class_agnostic)
    return Model(image, geometry, specs, layout, preprocessing, names, agnostic, said.nms_iou)
