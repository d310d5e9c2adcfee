"""Finds the weights and activations that FP16 cannot hold, and the layers that must stay FP32."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from yolo_trt_ros.backends.onnxruntime import open_session
from yolo_trt_ros.convert.graph.editing import CONVOLUTIONS, Wiring, copied, replace_all, weights_of
from yolo_trt_ros.convert.graph.inputs import declared_inputs
from yolo_trt_ros.convert.precision.fp16 import data_inputs, half_candidates
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.models.tensors import stand_in_inputs

HALF_MAX = 65504.0
# Other pictures excite a layer more than ours do.
ACTIVATION_LIMIT = HALF_MAX / 4
# Below this peak, typical values are subnormal and keep only a few bits.
ACTIVATION_FLOOR = 2.5e-4
# Rounding a normal value costs at most 0.05%.
HARMFUL_ERROR = 0.005
# A faint channel matters if a later layer amplifies it; otherwise it is merely dead.
AMPLIFYING_WEIGHT = 100.0


@dataclass(frozen=True)
class Finding:
    kind: str  # "weight" or "activation"
    tensor: str
    layer: str
    problem: str
    fp32_layers: frozenset[str]  # empty where it does no harm

    def __str__(self) -> str:
        verdict = "kept in FP32" if self.fp32_layers else "harmless"
        return f"{self.kind} {self.tensor} of layer {self.layer} {self.problem}: {verdict}"


def _neighbourhood(wiring: Wiring, node: NodeProto) -> frozenset[str]:
    """Extreme weights imply extreme values on either side, up to the next convolutions."""
    steps = (wiring.before, wiring.after)
    return frozenset(name for step in steps for name in wiring.reach([node], step, CONVOLUTIONS))


def _rounding_error(rows: np.ndarray) -> float:
    """The worst row's relative error."""
    exact = rows.astype(np.float64)
    lost = np.linalg.norm(exact - rows.astype(np.float16), axis=1)
    return float((lost / np.maximum(np.linalg.norm(exact, axis=1), 1e-300)).max())


def _lowered(model: ModelProto, wiring: Wiring) -> list[NodeProto]:
    """The box arithmetic stays in FP32 whatever it holds."""
    tail = wiring.box_arithmetic()
    return [node for node in half_candidates(model) if node.name not in tail]


def audit_weights(model: ModelProto) -> Iterator[Finding]:
    wiring, weights = Wiring(model.graph), weights_of(model.graph)
    peaks = {
        name: float(abs(v).max()) for name, v in weights.items() if v.dtype.kind == "f" and v.size
    }

    def is_amplified(node: NodeProto) -> bool:
        later = wiring.reach([node], wiring.after, CONVOLUTIONS).values()
        inputs = [name for other in later if other is not node for name in other.input]
        return any(peaks.get(name, 0) > AMPLIFYING_WEIGHT for name in inputs)

    for node in _lowered(model, wiring):
        for index, name in enumerate(data_inputs(node)):
            if name not in peaks:
                continue
            values = np.atleast_1d(weights[name])
            if peaks[name] > HALF_MAX:
                problem, harmful = f"overflows FP16 (reaches {peaks[name]:.3g})", True
            else:
                flushed = np.count_nonzero(values) - np.count_nonzero(values.astype(np.float16))
                is_bias = node.op_type in CONVOLUTIONS and index == 2
                harmful = not is_bias and _rounding_error(values.reshape(1, -1)) > HARMFUL_ERROR
                if _rounding_error(values.reshape(len(values), -1)) > HARMFUL_ERROR:
                    harmful = harmful or is_amplified(node)
                if not (flushed or harmful):
                    continue
                problem = f"underflows FP16 ({flushed} of {values.size} values become 0)"
            kept = _neighbourhood(wiring, node) if harmful else frozenset()
            yield Finding("weight", name, node.name, problem, kept)


def _activation_peaks(
    model: ModelProto, tensors: list[str], inputs: Iterable[np.ndarray]
) -> np.ndarray:
    probed = copied(model)
    del probed.graph.output[:]
    nodes, wanted = [], set(tensors)
    for node in model.graph.node:
        nodes.append(node)
        for name in wanted.intersection(node.output):
            nodes.append(helper.make_node("Abs", [name], [f"{name}/abs"]))
            nodes.append(
                helper.make_node("ReduceMax", [f"{name}/abs"], [f"{name}/peak"], keepdims=0)
            )
    replace_all(probed.graph.node, nodes)
    probed.graph.output.extend(
        helper.make_tensor_value_info(f"{name}/peak", TensorProto.FLOAT, []) for name in tensors
    )
    session, peaks = open_session(probed.SerializeToString()), np.zeros(len(tensors))
    others = stand_in_inputs(declared_inputs(model))
    for images in inputs:
        peaks = np.fmax(peaks, session.run(None, {**others, model.graph.input[0].name: images}))
    return peaks


def audit_activations(model: ModelProto, inputs: Iterable[np.ndarray]) -> Iterator[Finding]:
    wiring = Wiring(model.graph)
    tensors = [name for node in _lowered(model, wiring) for name in node.output]
    if not tensors:
        return
    for name, peak in zip_equal(tensors, _activation_peaks(model, tensors, inputs)):
        if peak > ACTIVATION_LIMIT:
            verb = "overflows" if peak > HALF_MAX else "nearly overflows"
            problem = f"{verb} FP16 (reaches {peak:.3g})"
        elif 0 < peak < ACTIVATION_FLOOR:
            problem = f"underflows FP16 (never above {peak:.3g})"
        else:
            continue
        layer = wiring.producer[name].name
        kept = frozenset({layer, *(node.name for node in wiring.consumers[name])})
        yield Finding("activation", name, layer, problem, kept)
