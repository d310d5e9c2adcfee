"""How many threads are worth starting."""

from __future__ import annotations

import os


def usable_cores() -> int:
    """Those that this process may run on: not what is offline, or left out by taskset.

    Left to itself, ONNX Runtime counts all cores, and pins threads to some that we were not given.
    """
    return len(os.sched_getaffinity(0))
