"""Darknet's .cfg format. Sections repeat, so it is no INI file."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

from yolo_trt_ros.core.errors import InputError

MAX_LAYERS = 2000
MAX_NUMBER = 1 << 16


@dataclass
class Section:
    kind: str
    origin: str
    line: int
    options: dict[str, tuple[str, int]] = field(default_factory=dict)

    def error(self, problem: str, key: str = "") -> InputError:
        line = self.options[key][1] if key in self.options else self.line
        return InputError(f"{self.origin} line {line}: [{self.kind}] {problem}")

    def text(self, key: str, default: str | None = None) -> str:
        if key in self.options:
            return self.options[key][0]
        if default is None:
            raise self.error(f"lacks `{key}`; add it")
        return default

    def numbers(self, key: str, default: str | None = None) -> list[float]:
        try:
            values = [float(item) for item in self.text(key, default).strip(",").split(",")]
        except InputError:
            raise
        except ValueError:
            values = [math.nan]
        if not all(abs(value) <= MAX_NUMBER for value in values):
            raise self.error(f"`{key}` must be numbers up to {MAX_NUMBER}, parted by commas", key)
        return values

    def integers(self, key: str, default: str | None = None) -> list[int]:
        values = self.numbers(key, default)
        if any(value % 1 for value in values):
            raise self.error(f"`{key}` must be whole numbers", key)
        return [int(value) for value in values]

    def integer(self, key: str, default: int | None = None, lowest: int = 0) -> int:
        values = self.integers(key, None if default is None else str(default))
        if len(values) != 1 or values[0] < lowest:
            raise self.error(f"`{key}` must be one number, {lowest} or more", key)
        return values[0]


def parse_cfg(text: str, origin: str) -> list[Section]:
    sections: list[Section] = []
    for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = "".join(re.split("[#;]", raw, maxsplit=1)[0].split())
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1], origin, number))
        elif equals and sections:
            # As in Darknet, the first of two settings wins.
            sections[-1].options.setdefault(key, (value, number))
        elif line:
            raise InputError(
                f"{origin} line {number} is neither a [section] nor key=value within one; "
                "mend it, or give a Darknet .cfg file"
            )
        if len(sections) > MAX_LAYERS:
            raise InputError(f"{origin} has more than the limit of {MAX_LAYERS} layers")
    if not sections or sections[0].kind not in ("net", "network"):
        raise InputError(f"{origin} does not start with [net]; give a Darknet .cfg file")
    return sections
