"""Writes what lists the settings: the default parameters, their manual and the launch file."""

from __future__ import annotations

import json
import re
import textwrap
from pathlib import Path

from yolo_trt_ros.settings.config import SETTINGS, Config
from yolo_trt_ros.settings.declaration import help_of

ROOT = Path(__file__).parents[1]
LAUNCH = ROOT / "launch/detector.launch.yaml"
INTRODUCTION = """# Parameters

<!-- Written by tools/write_parameter_files.py from yolo_trt_ros/settings/groups.py. -->

Copy [config/default.yaml](../config/default.yaml), edit it, and launch with `params_file:=FILE`.
An unknown name is refused, unless it may be another node's: under a wildcard such as `/**`, and
unlike any of these. ROS cannot read an empty list from a file, so leave such a line out or write
`""`. A list of `key=value` may also be a YAML mapping.

| Name | Default | Values | Changes | Only with | Meaning |
|---|---|---|---|---|---|
"""


def default_file() -> str:
    lines = ["# Every parameter at its default. Lists are empty by default, and shown as examples."]
    lines += ["/**:", "  ros__parameters:"]
    for spec in SETTINGS.values():
        comment = help_of(spec.name, Config) + (f" ({spec.constraint})" if spec.constraint else "")
        lines += textwrap.wrap(comment, 100, initial_indent="    # ", subsequent_indent="    # ")
        lines.append(
            f"    # {spec.name}: {spec.example}"
            if spec.example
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
        values = f"such as `{spec.example}`" if spec.example else spec.constraint
        needs = [spec.needs, " or ".join(spec.backends)]
        applies = " or ".join(f"`{each}`" for each in "".join(needs).split(" or ") if each)
        cells = (
            f"`{spec.name}`",
            default,
            values,
            spec.changes,
            applies,
            help_of(spec.name, Config),
        )
        return f"| {' | '.join(cells)} |\n"

    return INTRODUCTION + "".join(map(row, SETTINGS.values()))


def launch_file() -> str:
    """Only the lines between the marks."""
    launched = [spec for spec in SETTINGS.values() if spec.launch]

    def argument(spec) -> str:
        text = json.dumps(
            help_of(spec.name, Config) + (f" ({spec.constraint})" if spec.constraint else "")
        )
        return f'- arg: {{name: {spec.launch}, default: "", description: {text}}}'

    def parameter(spec) -> str:
        return f'- {{name: {spec.name}, value: "$(var {spec.launch})", type: str}}'

    lines = iter((argument, parameter))

    def between(found: re.Match) -> str:
        line = next(lines)
        return found[1] + "".join(f"{found[2]}{line(spec)}\n" for spec in launched) + found[3]

    return re.sub(
        r"(?ms)(^( +)# Written by tools.*?\n).*?(^ +# Up to here)", between, LAUNCH.read_text()
    )


FILES = {
    ROOT / "config/default.yaml": default_file,
    ROOT / "docs/parameters.md": manual_page,
    LAUNCH: launch_file,
}

if __name__ == "__main__":
    for path, content in FILES.items():
        path.write_text(content())
