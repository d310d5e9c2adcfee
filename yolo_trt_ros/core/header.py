"""A message's std_msgs/Header."""

from __future__ import annotations

from typing import NamedTuple


class Header(NamedTuple):
    sec: int
    nanosec: int
    frame_id: bytes

    @property
    def nanoseconds(self) -> int:
        return self.sec * 1_000_000_000 + self.nanosec
