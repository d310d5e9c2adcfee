"""Writes config/default.yaml and docs/parameters.md from the table of parameters."""

from __future__ import annotations

import json
import textwrap
from pathlib import Path

from yolo_trt_ros.pipeline.parameters.table import PARAMETERS

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    "plugin_libraries": "[/path/to/libyolo_layer.so]",
    "delegate_options": '["backends=GpuAcc,CpuAcc,CpuRef", "reduce-fp32-to-fp16=true"]',
    "classes": "[person, car]",
    "class_thresholds": '["person=0.6"]',
    "roi": "[0, 400, 1920, 680]",
    "classifier_classes": '["traffic light"]',
    "mono16_range": "[0, 4095]",
    "object_sizes": '["car=4.3x1.8"]',
    "cameras": "[front, rear]",
}
INTRODUCTION = """# Parameters

<!-- Written by tools/write_parameter_files.py from yolo_trt_ros/pipeline/parameters/table.py. -->

Copy [config/default.yaml](../config/default.yaml), edit it, and launch with `params_file:=FILE`.
An unknown name is refused, unless it may be another node's: under a wildcard such as `/**`, and
unlike any of these. ROS cannot read an empty list from a file, so leave such a line out or write
`""`. A list of `key=value` may also be a YAML mapping.

| Name | Default | Values | Changes | Meaning |
|---|---|---|---|---|
"""


def default_file() -> str:
    lines = ["# Every parameter at its default. Lists are empty by default, and shown as examples."]
    lines += ["/**:", "  ros__parameters:"]
    for spec in PARAMETERS:
        comment = spec.text + (f" ({spec.constraint})" if spec.constraint else "")
        lines += textwrap.wrap(comment, 100, initial_indent="    # ", subsequent_indent="    # ")
        example = EXAMPLES.get(spec.name)
        lines.append(
            f"    # {spec.name}: {example}"
            if example
            else f"    {spec.name}: {json.dumps(spec.default)}"
        )
    return "\n".join(lines) + "\n"


def manual_page() -> str:
    def row(spec) -> str:
        default = (
            "empty"
            if spec.default in ("", [], {})
            else f"`{json.dumps(spec.default)}`".replace('"', "")
        )
        values = f"such as `{EXAMPLES[spec.name]}`" if spec.name in EXAMPLES else spec.constraint
        return f"| `{spec.name}` | {default} | {values} | {spec.changes} | {spec.text} |\n"

    return INTRODUCTION + "".join(map(row, PARAMETERS))


FILES = {ROOT / "config/default.yaml": default_file, ROOT / "docs/parameters.md": manual_page}

if __name__ == "__main__":
    for path, content in FILES.items():
        path.write_text(content())
