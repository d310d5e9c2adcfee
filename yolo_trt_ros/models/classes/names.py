"""Class names, from a list, a mapping or a labels file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.system.files import read_text, user_path
from yolo_trt_ros.system.yaml_file import read_yaml

MAX_CLASSES = 65534
COCO_NAMES = Path(__file__).with_name("coco.names")


def class_names(value: Any, folder: Path) -> tuple[str, ...]:
    if isinstance(value, (str, Path)):
        return read_labels(COCO_NAMES if value == "coco" else folder / user_path(value))
    if isinstance(value, dict):
        by_index = {str(key): name for key, name in value.items()}
        if set(by_index) != set(map(str, range(len(value)))):
            raise InputError(f"class names must be numbered 0 to {len(value) - 1} without gaps")
        value = [by_index[str(index)] for index in range(len(value))]
    if not isinstance(value, (list, tuple)) or not 0 < len(value) <= MAX_CLASSES:
        raise InputError(f"give 1 to {MAX_CLASSES} class names, as a list or a labels file")
    for name in value:
        if not isinstance(name, (str, int)) or not str(name).strip() or "\0" in str(name):
            raise InputError(f"a class name must be text, not {type(name).__name__} or blank")
    return tuple(str(name).strip() for name in value)


def read_labels(path: Path) -> tuple[str, ...]:
    """One name a line, or the `names` of a data set's YAML file."""
    if path.suffix.lower() in (".yaml", ".yml"):
        names = read_yaml(path).get("names")
        if not isinstance(names, (list, dict)):
            raise InputError(f"{path} has no `names` list; add one, or use one name a line")
        return class_names(names, path.parent)
    lines = [line.strip() for line in re.split(r"\r\n?|\n", read_text(path).strip())]
    if lines == [""]:
        raise InputError(f"{path} is empty; write one class name a line")
    if "" in lines:
        raise InputError(
            f"{path} has a blank line after name {lines.index('')}, which may or may not stand "
            "for a class; remove it, or name that class"
        )
    return class_names(lines, path.parent)
