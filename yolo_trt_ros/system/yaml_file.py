"""Users' YAML files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.system.files import read_small

MAX_BYTES = 1 << 20
MAX_DEPTH = 16


class _TextLoader(yaml.BaseLoader):
    """Keeps scalars as text, so that a class called `no` or `007` keeps its name."""

    depth, takes_aliases = 0, True

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.takes_aliases and self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("it has an alias (*name); write the value out")
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it nests deeper than {MAX_DEPTH} levels")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats '{key.value}'")
            seen.add(key.value)
        return mapping


class _TreeLoader(_TextLoader):
    takes_aliases = False


def read_yaml(path: Path, aliases: bool = True, limit: int = MAX_BYTES) -> dict[str, Any]:
    try:
        content = yaml.load(read_small(path, limit), _TextLoader if aliases else _TreeLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {one_line(error)}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return content
