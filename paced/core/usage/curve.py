"""A window's use over time, from its samples."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from paced.core.windows import LENGTH_S, Window

Samples = Sequence[tuple[float, float]]  # (at, pct), oldest first


def step_pct(samples: Samples, at: float) -> float:
    """The figure of the last sample until then."""
    count = bisect_right(samples, (at, math.inf))
    return samples[count - 1][1] if count else 0.0


class Curve:
    """Straight between samples, so a rise is spread over the gap before it, and level after the last.

    It starts from zero when the window opens, or from the new figure at a confirmed drop. Given the agents'
    part of a week, it is the person's use alone.
    """

    def __init__(self, window: Window, agents: Samples = ()) -> None:
        self._agents = agents
        self.samples = window.samples or [(window.seen_at, window.used_pct)]
        opened_at = window.ends_at - LENGTH_S[window.name]
        restarted = window.dropped_at is not None or self.samples[0][0] <= opened_at
        self.start_at, self.start_pct = self.samples[0] if restarted else (opened_at, 0.0)

    def count_to(self, at: float) -> int:
        return bisect_right(self.samples, (at, math.inf))

    def pct(self, at: float) -> float:
        if not self._agents:
            return self._total_pct(at)
        # The agents' part is sampled by the hour. Until its next sample, the person has used no more than by then.
        count = bisect_right(self._agents, (at, math.inf))
        own_pct = self._total_pct(at) - step_pct(self._agents, at)
        if count == len(self._agents):
            return own_pct
        next_at, agents_pct = self._agents[count]
        return min(own_pct, self._total_pct(next_at + 1) - agents_pct)  # its time is rounded down

    def _total_pct(self, at: float) -> float:
        if at <= self.start_at:
            return self.start_pct
        index = self.count_to(at)
        if index == len(self.samples):
            return self.samples[-1][1]
        from_at, from_pct = self.samples[index - 1] if index else (self.start_at, self.start_pct)
        to_at, to_pct = self.samples[index]
        return from_pct + (to_pct - from_pct) * (at - from_at) / (to_at - from_at)

    def rise_pct(self, from_at: float, to_at: float) -> float:
        return max(0.0, self.pct(to_at) - self.pct(from_at))
