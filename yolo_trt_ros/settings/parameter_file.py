"""Reads a ROS 2 parameter file as the node would, with no ROS installed."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from yolo_trt_ros.core.errors import InputError, suggestion
from yolo_trt_ros.system.yaml_file import read_yaml

log = logging.getLogger(__name__)
_PARAMETERS_KEY = "ros__parameters"


def read_parameter_file(path: Path, node: str) -> dict[str, Any]:
    """The values for the node of that full name, as text. Later sections win, as in rclpy."""
    # ROS refuses aliases too.
    sections = list(_sections(read_yaml(path, aliases=False), "", path))
    ours = [values for pattern, values in sections if _matches(pattern, node)]
    others = ", ".join(pattern for pattern, _ in sections if not _matches(pattern, node))
    if not ours:
        raise InputError(
            f"{path} has no parameters for {node}, only for {others or 'nobody'}; give the node's "
            "name with --name, or head the file with /**"
        )
    if others:
        log.info("%s: what it says for %s is left out, since the node is %s", path, others, node)
    return {name: value for values in ours for name, value in _flattened(values, "")}


def named_for(path: Path, node: str) -> set[str]:
    """The parameters that stand under the node's own name, and so are no other node's."""
    sections = _sections(read_yaml(path, aliases=False), "", path)
    own = (tree for pattern, tree in sections if _matches(pattern, node) and pattern[-1] != "*")
    return {name for tree in own for name, _ in _flattened(tree, "")}


def _sections(tree: Mapping[str, Any], above: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Each node's name or pattern, which namespaces above it may lengthen, with its values."""
    for key, value in tree.items():
        if not isinstance(value, dict) or (key == _PARAMETERS_KEY and not above):
            hint = suggestion(above.rpartition("/")[2], [_PARAMETERS_KEY])
            raise InputError(
                f"{path} is no ROS 2 parameter file, at '{key}'{hint}; parameters stand under "
                f"`/**:` and then `{_PARAMETERS_KEY}:`, as in config/default.yaml"
            )
        if key == _PARAMETERS_KEY:
            yield above, value
        else:
            yield from _sections(value, f"{above}/{key.strip('/')}".rstrip("/"), path)


def _matches(pattern: str, node: str) -> bool:
    """`*` stands for one part of the name, and `**` for any number."""
    parts, matched = node.split("/")[1:], {0}
    for word in pattern.split("/")[1:]:
        if word == "**" and matched:
            matched = set(range(min(matched), len(parts) + 1))
        else:
            matched = {k + 1 for k in matched if k < len(parts) and word in ("*", parts[k])}
    return len(parts) in matched


def _flattened(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
