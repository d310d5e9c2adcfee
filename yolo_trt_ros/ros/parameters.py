"""Declares the table's parameters on a node, and parses their changes."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from yolo_trt_ros.core.compat import without_prefix
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.pipeline.parameters.file import named_for
from yolo_trt_ros.pipeline.parameters.table import (
    START,
    Spec,
)
from yolo_trt_ros.pipeline.parameters.values import FOREIGN, CheckedParameters, idle_parameters

log = logging.getLogger(__name__)
# Launch files pass every argument under this prefix, as text. An empty one is unset, which lets
# the parameter file's value stand; YAML launch files cannot leave a parameter out by themselves.
LAUNCH_PREFIX = "launch."
_USE_SIM_TIME = Spec("use_sim_time", False, "")


def given_parameters(node: Node) -> dict[str, Any]:
    """rclpy has no public way to see the values for parameters that are not declared yet."""
    given = {name: p.value for name, p in node._parameter_overrides.items() if p.value is not None}
    launched = {name: given.pop(name) for name in list(given) if name.startswith(LAUNCH_PREFIX)}
    return {
        **given,
        **{without_prefix(name, LAUNCH_PREFIX): v for name, v in launched.items() if v != ""},
    }


def _named_for(node: Node) -> set[str]:
    """rclpy does not tell under which heading a parameter stood, so the files are read again."""
    names, full_name = set(), f"{node.get_namespace().rstrip('/')}/{node.get_name()}"
    for flag, path in zip(sys.argv, sys.argv[1:]):
        with suppress(InputError):  # rcl has taken it, and judges its syntax
            names |= named_for(Path(path), full_name) if flag == "--params-file" else set()
    return names


def _descriptor(spec: Spec) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=spec.text,
        additional_constraints=spec.constraint,
        read_only=spec.changes == START,
        # So that 1 serves for 1.0, and classes may be names or indices.
        dynamic_typing=isinstance(spec.default, (float, list, dict)) or spec.name == "input_size",
    )
    if spec.limits and isinstance(spec.default, float):
        low, high = map(float, spec.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif spec.limits:
        low, high = map(int, spec.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor


def _ros_value(value: Any) -> Any:
    """An empty list has no type, and a dumped one would not load; empty text stands for it."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    return "" if value == [] else value


def as_parameter(name: str, value: Any) -> Parameter:
    return Parameter(name, value=_ros_value(value))


class Parameters(CheckedParameters):
    def __init__(self, node: Node) -> None:
        super().__init__(given := given_parameters(node), _named_for(node))
        for name, spec in self.specs.items():
            value = _ros_value(self.values[name])
            node.declare_parameter(name, value, _descriptor(spec), ignore_override=True)
        if "use_sim_time" in given:
            value = _USE_SIM_TIME.parse(given["use_sim_time"])
            node.set_parameters([Parameter("use_sim_time", value=value)])
        foreign = [FOREIGN.format(", ".join(self.foreign))] * bool(self.foreign)
        for message in (*foreign, *idle_parameters(self.values)):
            log.warning("%s", message)

    def parse_changes(self, changes: Sequence[Parameter]) -> dict[str, Any]:
        parsed = {}
        for change in changes:
            if change.name in self.specs and change.value is None:
                raise InputError(f"parameter {change.name} needs a value; '' empties a list")
            if change.name in self.specs:
                parsed[change.name] = self.specs[change.name].parse(change.value)
        return parsed
