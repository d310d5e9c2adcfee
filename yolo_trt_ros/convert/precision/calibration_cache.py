"""TensorRT's calibration caches: a header line, then `tensor: float32 scale in hex`."""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.system.files import read_text

# A tensor whose whole range is below 1e-4 carried no signal during calibration.
DEAD_SCALE = 1e-4 / 127
USUAL_HEADER = "TRT-8601-EntropyCalibration2"
_HEADER = re.compile(r"TRT-\d+-\w+")
_HEX = re.compile(r"[0-9a-fA-F]{1,8}")


@dataclass(frozen=True)
class CalibrationCache:
    header: str
    entries: tuple[tuple[str, str], ...]  # the digits are kept as written
    ends_in_newline: bool = True

    @classmethod
    def of_scales(cls, scales: dict[str, float]) -> CalibrationCache:
        return cls(USUAL_HEADER, tuple((n, struct.pack(">f", s).hex()) for n, s in scales.items()))

    @property
    def scales(self) -> dict[str, float]:
        return {name: _scale(digits) for name, digits in self.entries}

    @property
    def dead_tensors(self) -> list[str]:
        return [name for name, s in self.scales.items() if not DEAD_SCALE <= s < math.inf]

    def to_bytes(self) -> bytes:
        lines = [self.header, *(f"{name}: {digits}" for name, digits in self.entries)]
        return ("\n".join(lines) + "\n" * self.ends_in_newline).encode()


def _scale(digits: str) -> float:
    return float(struct.unpack(">f", bytes.fromhex(digits.zfill(8)))[0])


def looks_like_cache(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"TRT-" in file.read(32).replace(b"\0", b"") or path.suffix == ".cache"


def parse_cache(text: str, origin: str) -> CalibrationCache:
    numbered = enumerate(re.split(r"\r\n?|\n", text), 1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip()]
    if not lines or not _HEADER.fullmatch(lines[0][1]):
        raise InputError(
            f"{origin} is no calibration cache: it must start with {USUAL_HEADER} or alike"
        )
    entries = []
    for number, line in lines[1:]:
        # Names may hold colons and spaces; the scale follows the last colon.
        name, _, digits = (part.strip() for part in line.rpartition(":"))
        is_cut_short = number == text.count("\n") + 1 and len(digits) < 8
        if not name or not _HEX.fullmatch(digits) or is_cut_short:
            raise InputError(
                f"{origin} line {number} is not `tensor: 8 hex digits`; the cache is damaged or "
                "cut short: copy it again"
            )
        entries.append((name, digits))
    return CalibrationCache(lines[0][1], tuple(entries), text.endswith("\n"))


def read_cache(path: Path) -> CalibrationCache:
    return parse_cache(read_text(path), str(path))
