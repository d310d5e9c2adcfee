"""A Darknet network as an ONNX graph that ends in its raw heads.

Tensors are named as tensorrt_demos names them, so that its calibration caches apply.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from yolo_trt_ros.convert.darknet.files import ConvolutionShape, Section, parse_cfg, read_weights
from yolo_trt_ros.convert.darknet.heads import describe_heads, head_activation
from yolo_trt_ros.convert.graph.editing import add_metadata, keep_outputs
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.metadata import embed
from yolo_trt_ros.system.files import read_text

_OPSET, _IR_VERSION = 13, 7
_UNSUPPORTED_OPTIONS = (
    "antialiasing", "binary", "coordconv", "flipped", "maxpool_depth", "share_index",
    "weights_type", "xnor", "dontload", "dontloadscales", "cbn", "sway", "rotate", "stretch",
    "stretch_sway",
)  # fmt: skip


@dataclass(frozen=True)
class _Tensor:
    name: str
    channels: int
    height: int
    width: int

    def declared(self) -> Any:
        shape: list[str | int] = ["batch", self.channels, self.height, self.width]
        return helper.make_tensor_value_info(self.name, TensorProto.FLOAT, shape)


class DarknetGraph:
    def __init__(self, sections: list[Section], description: Description) -> None:
        self._net, *layers = sections
        width, height = description.input_size or (
            self._net.integer(k, lowest=1) for k in ("width", "height")
        )
        self._input = _Tensor("000_net", self._net.integer("channels", 3, lowest=1), height, width)
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._layers: list[_Tensor] = []
        self._heads: list[tuple[Section, _Tensor]] = []
        self.convolutions: list[ConvolutionShape] = []
        builders = {
            "convolutional": self._convolution,
            "conv": self._convolution,
            "maxpool": self._maxpool,
            "max": self._maxpool,
            "route": self._route,
            "route_lhalf": self._route,
            "shortcut": self._shortcut,
            "upsample": self._upsample,
            "dropout": lambda section, name, source: source,
            "avgpool": self._average,
            "avg": self._average,
            "scale_channels": self._scale,
            "sam": self._scale,
            "reorg": self._reorg,
            "yolo": self._yolo,
            "region": self._yolo,
        }
        for index, section in enumerate(layers):
            if section.kind not in builders:
                raise section.error(f"is not supported; the layers are {', '.join(builders)}")
            for option in _UNSUPPORTED_OPTIONS:
                if section.text(option, "0") not in ("0", "none"):
                    raise section.error(
                        f"`{option}` is not supported; use a cfg without it", option
                    )
            if index + 1 < len(layers) and layers[index + 1].kind in ("yolo", "region"):
                activation = head_activation(section, layers[index + 1], description)
                section.options["activation"] = (activation, section.line)
            source = self._layers[-1] if self._layers else self._input
            output = builders[section.kind](section, f"{index + 1:03}_{section.kind}", source)
            if min(output.height, output.width) < 1:
                raise section.error("has no pixels left; make the input larger")
            self._layers.append(output)
        if not self._heads:
            raise InputError(
                f"{self._net.origin} has no [yolo] or [region] layer; give a YOLO cfg, v2 or later"
            )
        self._heads.sort(key=lambda head: (-head[1].width, head[1].name))
        strides = [(width / tensor.width, height / tensor.height) for _, tensor in self._heads]
        heads = [head for head, _ in self._heads]
        self._description = describe_heads(self._net, heads, strides, description)

    def _add(self, operator: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _constant(self, name: str, values: Sequence[float], dtype: type) -> str:
        self._constants[name] = np.array(values, dtype)
        return name

    def _activate(self, section: Section, name: str, source: str, default: str) -> str:
        activation = section.text("activation", default)
        if activation == "linear":
            return source
        if activation == "leaky":
            return self._add("LeakyRelu", [source], f"{name}_lrelu", alpha=0.1)
        if activation == "relu":
            return self._add("Relu", [source], f"{name}_relu")
        if activation == "logistic":
            return self._add("Sigmoid", [source], f"{name}_lgx")
        if activation in ("swish", "silu"):
            gate = self._add("Sigmoid", [source], f"{name}_sigmoid")
            return self._add("Mul", [source, gate], f"{name}_swish")
        if activation == "mish":
            soft = self._add("Softplus", [source], f"{name}_softplus")
            gate = self._add("Tanh", [soft], f"{name}_tanh")
            return self._add("Mul", [source, gate], f"{name}_mish")
        known = "linear, leaky, relu, logistic, swish, mish"
        raise section.error(f"activation {activation} is not supported; use {known}", "activation")

    @staticmethod
    def _strides(section: Section) -> list[int]:
        stride = section.integer("stride", 1, lowest=1)
        return [section.integer(key, stride, lowest=1) for key in ("stride_y", "stride_x")]

    def _convolution(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        filters, size, groups, dilation = (
            section.integer(key, 1, lowest=1) for key in ("filters", "size", "groups", "dilation")
        )
        if source.channels % groups or filters % groups:
            raise section.error(
                f"cannot part {source.channels} channels into {groups} groups", "groups"
            )
        dilation = dilation if size > 1 else 1
        pad = dilation * (size // 2 if section.integer("pad", 0) else section.integer("padding", 0))
        normalised, strides = bool(section.integer("batch_normalize", 0)), self._strides(section)
        kernel = (filters, source.channels // groups, size, size)
        self.convolutions.append(ConvolutionShape(name, kernel, normalised))
        output = self._add(
            "Conv",
            [source.name, f"{name}_conv_weights", f"{name}_conv_bias"],
            f"{name}_bn" if normalised else name,
            kernel_shape=[size] * 2,
            strides=strides,
            pads=[pad] * 4,
            dilations=[dilation] * 2,
            group=groups,
        )
        lost = dilation * (size - 1) + 1 - 2 * pad
        height, width = (source.height - lost) // strides[0], (source.width - lost) // strides[1]
        output = self._activate(section, name, output, "logistic")
        return _Tensor(output, filters, height + 1, width + 1)

    def _maxpool(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        strides = self._strides(section)
        size = section.integer("size", strides[0], lowest=1)
        padding = section.integer("padding", size - 1)
        pads = [padding // 2] * 2 + [padding - padding // 2] * 2
        height = (source.height + padding - size) // strides[0] + 1
        width = (source.width + padding - size) // strides[1] + 1
        self._add(
            "MaxPool", [source.name], name, kernel_shape=[size] * 2, strides=strides, pads=pads
        )
        return _Tensor(name, source.channels, height, width)

    def _earlier(self, section: Section, key: str) -> list[_Tensor]:
        indices = section.integers(key)
        if not all(-len(self._layers) <= index < len(self._layers) for index in indices):
            raise section.error(
                f"`{key}` points outside the {len(self._layers)} layers before it", key
            )
        return [self._layers[index] for index in indices]

    @staticmethod
    def _check_same_size(section: Section, tensors: list[_Tensor]) -> None:
        sizes = sorted({f"{tensor.width}x{tensor.height}" for tensor in tensors})
        if len(sizes) > 1:
            raise section.error(
                f"joins layers of different sizes ({', '.join(sizes)}); the input's width and "
                "height must be multiples of the largest stride, usually 32"
            )

    def _route(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        parts = self._earlier(section, "layers")
        self._check_same_size(section, parts)
        groups, group = section.integer("groups", 1, lowest=1), section.integer("group_id", 0)
        if section.kind == "route_lhalf":
            # The PyTorch ScaledYOLOv4 fork's: the first half of the channels.
            groups, group = 2, 0
        if group >= groups or any(part.channels % groups for part in parts):
            raise section.error(f"cannot take group {group} of {groups} from its layers", "groups")
        for index, part in enumerate(parts if groups > 1 else []):
            piece = name if len(parts) == 1 else f"{name}_{index}"
            channels = part.channels // groups
            bounds = {"start": group * channels, "end": (group + 1) * channels, "axis": 1}
            names = [self._constant(f"{piece}_{k}", [v], np.int64) for k, v in bounds.items()]
            self._add("Slice", [part.name, *names], piece)
            parts[index] = replace(part, name=piece, channels=channels)
        if len(parts) == 1:
            return parts[0]
        self._add("Concat", [part.name for part in parts], name, axis=1)
        return replace(parts[0], name=name, channels=sum(part.channels for part in parts))

    def _shortcut(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        others, total = self._earlier(section, "from"), source.name
        self._check_same_size(section, [source, *others])
        if any(other.channels != source.channels for other in others):
            raise section.error("adds layers with different channel counts, which is not supported")
        for index, other in enumerate(others, 1):
            output = name if index == len(others) else f"{name}_{index}"
            total = self._add("Add", [total, other.name], output)
        return replace(source, name=self._activate(section, name, total, "linear"))

    def _upsample(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        stride = section.integer("stride", 2, lowest=1)
        if section.numbers("scale", "1") != [1]:
            raise section.error("`scale` is not supported; use a cfg without it", "scale")
        scales = self._constant(f"{name}_scale", [1, 1, stride, stride], np.float32)
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        self._add("Resize", [source.name, "", scales], name, mode="nearest", **modes)
        return _Tensor(name, source.channels, source.height * stride, source.width * stride)

    def _average(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        return _Tensor(self._add("GlobalAveragePool", [source.name], name), source.channels, 1, 1)

    def _scale(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        """The layer before holds the factors: one for each channel or, for [sam], each value."""
        scaled, *others = self._earlier(section, "from")
        size = (scaled.height, scaled.width) if section.kind == "sam" else (1, 1)
        if others or (source.channels, source.height, source.width) != (scaled.channels, *size):
            raise section.error(
                f"needs one `from` layer, and {scaled.channels}x{size[0]}x{size[1]} factors for it "
                "in the layer before"
            )
        product = self._add("Mul", [scaled.name, source.name], name)
        return replace(scaled, name=self._activate(section, name, product, "linear"))

    def _reorg(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        """YOLOv2's. It views the map as one of fewer channels, which SpaceToDepth does not."""
        step = section.integer("stride", 1, lowest=1)
        channels, height, width = source.channels, source.height, source.width
        if channels % step**2 or height % step or width % step or section.integer("reverse", 0):
            raise section.error(f"cannot fold {channels}x{height}x{width} by {step}", "stride")
        folded = _Tensor(name, channels * step**2, height // step, width // step)
        shapes = {
            "view": [0, channels * height // step**2, step, width, step],
            "shape": [0, folded.channels, folded.height, folded.width],
        }
        view, shape = (self._constant(f"{name}_{k}", v, np.int64) for k, v in shapes.items())
        viewed = self._add("Reshape", [source.name, view], f"{name}_viewed")
        moved = self._add("Transpose", [viewed], f"{name}_moved", perm=[0, 2, 4, 1, 3])
        self._add("Reshape", [moved, shape], name)
        return folded

    def _yolo(self, section: Section, name: str, source: _Tensor) -> _Tensor:
        anchors = (
            section.integers("mask")
            if "mask" in section.options
            else range(section.integer("num", 1))
        )
        classes = section.integer("classes", 20, lowest=1)
        if source.channels != len(anchors) * (5 + classes):
            raise section.error(
                f"has {len(anchors)} anchors and {classes} classes, so the layer before it needs "
                f"filters={len(anchors) * (5 + classes)}, not {source.channels}"
            )
        self._heads.append((section, source))
        return source

    def model(self, weights: dict[str, np.ndarray]) -> ModelProto:
        arrays = {**weights, **self._constants}
        initializers = [numpy_helper.from_array(values, name) for name, values in arrays.items()]
        graph = helper.make_graph(
            self._nodes, "darknet", [self._input.declared()], [], initializers
        )
        keep_outputs(graph, [tensor.declared() for _, tensor in self._heads])
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        add_metadata(model, embed(self._description))
        return model


def darknet_to_onnx(cfg: Path, weights: Path, description: Description) -> ModelProto:
    graph = DarknetGraph(parse_cfg(read_text(cfg), str(cfg)), description)
    return graph.model(read_weights(weights, graph.convolutions))
