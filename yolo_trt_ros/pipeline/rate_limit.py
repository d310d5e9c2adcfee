"""`max_rate`: which frames pass."""

from __future__ import annotations


class RateLimit:
    def __init__(self, max_rate: float) -> None:
        self.max_rate = max_rate  # 0 lets all pass
        self._next_allowed = 0.0

    def allows(self, seconds: float) -> bool:
        """Whether the frame that comes at this time passes."""
        if not (max_rate := self.max_rate):
            return True
        period = 1 / max_rate
        self._next_allowed = min(self._next_allowed, seconds + period)
        if seconds < self._next_allowed:
            return False
        # Counted from the last allowance, so that jitter does not lower the rate.
        self._next_allowed = max(self._next_allowed, seconds - period / 2) + period
        return True
