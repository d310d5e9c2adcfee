"""Graphs that end in a TensorRT plugin, which ONNX Runtime cannot run."""

from __future__ import annotations

from dataclasses import dataclass

import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper

from yolo_trt_ros.convert.graph.editing import (
    add_metadata,
    all_inputs,
    copied,
    inferred,
    keep_outputs,
    metadata_of,
    replace_all,
)
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.description import Description
from yolo_trt_ros.models.metadata import OWN_NMS_KEY, PREPROCESSING_KEY, described_by, embed

_RUNTIME_DOMAINS = ("com.microsoft", "ai.onnx.ml")
_NMS_PLUGINS = ("EfficientNMS_TRT", "BatchedNMS_TRT", "BatchedNMSDynamic_TRT")


@dataclass(frozen=True)
class PluginTail:
    """The plugin, whatever follows it, and the outputs that they make."""

    nodes: list[NodeProto]
    whole: ModelProto

    @property
    def plugin(self) -> NodeProto:
        return self.nodes[0]

    def reattach(self, body: ModelProto) -> ModelProto:
        model = copied(body)
        model.graph.node.extend(self.nodes)
        present = {tensor.name for tensor in model.graph.initializer}
        model.graph.initializer.extend(
            tensor for tensor in self.whole.graph.initializer if tensor.name not in present
        )
        keep_outputs(model.graph, self.whole.graph.output)
        domains = {entry.domain for entry in model.opset_import}
        model.opset_import.extend(o for o in self.whole.opset_import if o.domain not in domains)
        # The plugin hides the faint rows by which the body's preprocessing was found.
        found = {key: value for key, value in metadata_of(body).items() if key == PREPROCESSING_KEY}
        helper.set_model_props(model, {**metadata_of(self.whole), **found})
        return model


def _is_plugin(node: NodeProto, functions: set[str]) -> bool:
    is_standard = node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type)
    return not (is_standard or node.domain in _RUNTIME_DOMAINS or node.op_type in functions)


def split_at_plugin(model: ModelProto) -> tuple[ModelProto, PluginTail | None]:
    """The graph up to the plugin, with the plugin's inputs as its outputs; and the rest."""
    functions = {function.name for function in model.functions}
    tail: list[NodeProto] = []
    made_by_tail: set[str] = set()
    for node in model.graph.node:
        if _is_plugin(node, functions) or made_by_tail.intersection(all_inputs(node)):
            tail.append(node)
            made_by_tail.update(node.output)
    if not tail:
        return model, None
    body = copied(model)
    replace_all(body.graph.node, (n for n in body.graph.node if made_by_tail.isdisjoint(n.output)))
    computed = {name for node in body.graph.node for name in node.output}
    wanted = [name for node in tail for name in all_inputs(node)]
    wanted += [output.name for output in model.graph.output]
    del body.graph.output[:]
    known = inferred(body)
    outputs = [
        known.get(name) or helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        for name in dict.fromkeys(wanted)
        if name in computed
    ]
    keep_outputs(body.graph, outputs)
    domains = {"", *(node.domain for node in body.graph.node)}
    replace_all(body.opset_import, (o for o in body.opset_import if o.domain in domains))
    if is_nms(tail[0]):
        add_metadata(body, {**embed(_description_of_inputs(tail[0], model)), OWN_NMS_KEY: "true"})
        if any(output.name.startswith("BatchedNMS") for output in model.graph.output):
            add_metadata(body, {PREPROCESSING_KEY: "tao"})
    return body, PluginTail(tail, model)


def is_nms(plugin: NodeProto) -> bool:
    return plugin.op_type in _NMS_PLUGINS and len(plugin.input) == 2


def _description_of_inputs(plugin: NodeProto, model: ModelProto) -> Description:
    """Our own NMS can stand in for the plugin, given what the plugin was told."""
    settings = {entry.name: entry.i or round(entry.f, 6) for entry in plugin.attribute}
    stand_in = Description(
        layout="boxes_and_scores",
        box_format="centre" if settings.get("box_coding") else "corners",
        logits=bool(settings.get("score_activation")),
        class_agnostic=bool(settings.get("class_agnostic")),
        nms_iou=settings.get("iou_threshold", settings.get("iouThreshold")),
    )
    return stand_in.over(described_by(metadata_of(model)))


def without_plugin(model: ModelProto) -> ModelProto:
    body, tail = split_at_plugin(model)
    if tail and not is_nms(tail.plugin):
        raise InputError(
            f"the model uses {tail.plugin.op_type}, which is no ONNX operator; run it on TensorRT "
            "with its library in `plugin_libraries`, or export it without the plugin"
        )
    return body
