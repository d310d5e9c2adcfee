"""The cameras change their rate together, by the clock that all processes share."""

from __future__ import annotations

STEP_SECONDS = 1.5


def step_at(monotonic_seconds: float) -> int:
    return int(monotonic_seconds / STEP_SECONDS)
