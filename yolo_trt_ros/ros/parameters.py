"""Declares the table's parameters on a node, and checks what users set."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from yolo_trt_ros.core.errors import InputError, suggestion
from yolo_trt_ros.models.selection import Selection, select
from yolo_trt_ros.perception.parameters.table import (
    CAMERA_PARAMETERS,
    MAX_CAMERAS,
    PARAMETERS,
    RELOAD,
    START,
    Spec,
)
from yolo_trt_ros.perception.tracking import WEAK_THRESHOLD

log = logging.getLogger(__name__)
# Launch files pass every argument under this prefix, as text. An empty one is unset, which lets
# the parameter file's value stand; YAML launch files cannot leave a parameter out by themselves.
LAUNCH_PREFIX = "launch."
_ROS_OWN = re.compile(r"use_sim_time|start_type_description_service|qos_overrides\..*")
_USE_SIM_TIME = Spec("use_sim_time", False, "")
RELOADING = [spec.name for spec in PARAMETERS if spec.changes == RELOAD]


def given_parameters(node: Node) -> dict[str, Any]:
    """rclpy has no public way to see the values for parameters that are not declared yet."""
    given = {name: p.value for name, p in node._parameter_overrides.items() if p.value is not None}
    launched = {name: given.pop(name) for name in list(given) if name.startswith(LAUNCH_PREFIX)}
    return given | {name.removeprefix(LAUNCH_PREFIX): v for name, v in launched.items() if v != ""}


def _descriptor(spec: Spec) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=spec.text,
        additional_constraints=spec.constraint,
        read_only=spec.changes == START,
        # So that 1 serves for 1.0, and classes may be names or indices.
        dynamic_typing=isinstance(spec.default, float | list | dict) or spec.name == "input_size",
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


class Parameters:
    def __init__(self, node: Node) -> None:
        self._node, self._given = node, given_parameters(node)
        self._specs: dict[str, Spec] = {}
        self.values: dict[str, Any] = {}
        for spec in PARAMETERS:
            self._declare(spec)
        self._declare_cameras(self.values["cameras"])
        if "use_sim_time" in self._given:
            value = _USE_SIM_TIME.parse(self._given["use_sim_time"])
            node.set_parameters([Parameter("use_sim_time", value=value)])
        self.unknown = [
            f"unknown parameter '{name}'{suggestion(name, self._specs)}; it has no effect"
            for name in self._given
            if not _ROS_OWN.fullmatch(name)
        ]
        for message in self.unknown:
            log.warning("%s", message)

    def _declare(self, spec: Spec) -> None:
        value = spec.parse(self._given.pop(spec.name)) if spec.name in self._given else spec.default
        if isinstance(spec.default, dict):
            # A YAML mapping arrives as one parameter for each key.
            nested = [name for name in self._given if name.startswith(f"{spec.name}.")]
            value = value | {name.partition(".")[2]: self._given.pop(name) for name in nested}
        self._specs[spec.name], self.values[spec.name] = spec, value
        self._node.declare_parameter(
            spec.name, _ros_value(value), _descriptor(spec), ignore_override=True
        )

    def _declare_cameras(self, names: list[str]) -> None:
        if len(set(names)) != len(names) or len(names) > MAX_CAMERAS:
            raise InputError(f"parameter cameras must hold up to {MAX_CAMERAS} different names")
        for spec in CAMERA_PARAMETERS if names else ():
            if spec.name != "transport" and self.values[spec.name] != spec.default:
                raise InputError(
                    f"with `cameras`, set {names[0]}.{spec.name} and so on, not {spec.name} "
                    "(image:=)"
                )
        for name in names:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
                raise InputError(
                    f"parameter cameras holds {name!r}; use plain names such as front, and set "
                    "front.topic"
                )
            defaults = {"topic": f"{name}/image", "transport": self.values["transport"]}
            for spec in CAMERA_PARAMETERS:
                default = defaults.get(spec.name, spec.default)
                self._declare(replace(spec, name=f"{name}.{spec.name}", default=default))

    def of_camera(self, name: str) -> dict[str, Any]:
        prefix = f"{name}." if name else ""
        return self.values | {
            spec.name: self.values[prefix + spec.name] for spec in CAMERA_PARAMETERS
        }

    def parse_changes(self, changes: Sequence[Parameter]) -> dict[str, Any]:
        parsed = {}
        for change in changes:
            if change.name in self._specs and change.value is None:
                raise InputError(f"parameter {change.name} needs a value; '' empties a list")
            if change.name in self._specs:
                parsed[change.name] = self._specs[change.name].parse(change.value)
        return parsed


def selection_for(values: Mapping[str, Any], names: Sequence[str]) -> Selection:
    try:
        thresholds = {name: float(score) for name, score in values["class_thresholds"].items()}
    except (ValueError, TypeError) as error:
        raise InputError(f"parameter class_thresholds needs name=number: {error}") from error
    selection = select(
        names, values["score_threshold"], values["iou_threshold"], values["classes"], thresholds
    )
    return selection.with_weak_above(WEAK_THRESHOLD) if values["tracking"] else selection


def detector_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    same = (
        "backend max_detections workspace_mb plugin_libraries delegate delegate_options threads "
        "cache_dir"
    )
    return {name: values[name] for name in (*RELOADING, *same.split())} | {
        "batch": values["batch"] or max(len(values["cameras"]), 1),
        "dla_core": None if values["dla_core"] < 0 else values["dla_core"],
    }
