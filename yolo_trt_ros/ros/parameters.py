"""Declares the settings as parameters on a node, and parses their changes."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from yolo_trt_ros.core.compat import without_prefix
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.settings.config import SETTINGS, Config, from_parameters
from yolo_trt_ros.settings.declaration import START, Setting, help_of
from yolo_trt_ros.settings.parameter_file import named_for

# Launch files pass every argument under this prefix, as text. An empty one is unset, which lets
# the parameter file's value stand; YAML launch files cannot leave a parameter out by themselves.
LAUNCH_PREFIX = "launch."
_USE_SIM_TIME = Setting(False, name="use_sim_time")


def _as_in_a_file(value: Any) -> Any:
    """`replay` reads a list's numbers as text, and the node must take them for the same classes."""
    is_list = isinstance(value, (list, tuple, array))
    return [str(item) if type(item) is int else item for item in value] if is_list else value


def given_parameters(node: Node) -> dict[str, Any]:
    """rclpy has no public way to see the values for parameters that are not declared yet."""
    given = {name: p.value for name, p in node._parameter_overrides.items() if p.value is not None}
    launched = {name: given.pop(name) for name in list(given) if name.startswith(LAUNCH_PREFIX)}
    given.update({without_prefix(k, LAUNCH_PREFIX): v for k, v in launched.items() if v != ""})
    return {name: _as_in_a_file(value) for name, value in given.items()}


def _named_for(node: Node) -> set[str]:
    """rclpy does not tell under which heading a parameter stood, so the files are read again."""
    names, full_name = set(), node.get_fully_qualified_name()
    for flag, path in zip(sys.argv, sys.argv[1:]):
        with suppress(InputError):  # rcl has taken it, and judges its syntax
            names |= named_for(Path(path), full_name) if flag == "--params-file" else set()
    return names


def _descriptor(declared: Setting) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=help_of(declared.name.rpartition(".")[2], Config),
        additional_constraints=declared.constraint,
        read_only=declared.changes == START,
        # So that 1 serves for 1.0, and classes may be names or indices.
        dynamic_typing=isinstance(declared.default, (float, list, dict))
        or declared.name.endswith("follow")
        or declared.takes_structure,
    )
    if declared.limits and isinstance(declared.default, float):
        low, high = map(float, declared.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif type(declared.default) is int:
        low, *_, high = map(int, declared.limits or declared.choices)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor


def as_parameter(name: str, value: Any) -> Parameter:
    """An empty list has no type, and a dumped one would not load; empty text stands for it."""
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    value = SETTINGS[name].default if value is None else value
    return Parameter(name, value="" if value == [] else _as_in_a_file(value))


def declare_parameters(node: Node) -> Config:
    config = from_parameters(given := given_parameters(node), _named_for(node))
    for declared, value in config.as_parameters():
        value = as_parameter(declared.name, value).value
        node.declare_parameter(declared.name, value, _descriptor(declared), ignore_override=True)
    if "use_sim_time" in given:
        value = _USE_SIM_TIME.parse(given["use_sim_time"])
        node.set_parameters([Parameter("use_sim_time", value=value)])
    config.warn_of_unused()
    return config


def parse_changes(changes: Sequence[Parameter], config: Config) -> dict[str, Any]:
    known = {declared.name: declared for declared, _ in config.as_parameters()}
    given = {each.name: _as_in_a_file(each.value) for each in changes if each.name in known}
    for name in (name for name, value in given.items() if value is None):
        raise InputError(f"{name} needs a value; '' empties a list")
    return {name: known[name].parse(value) for name, value in given.items()}
