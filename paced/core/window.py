"""A window of the allowance, and a reading of one."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import Final, Literal

WindowName = Literal["five_hour", "seven_day", "model_weekly"]
FIVE_HOUR: Final = "five_hour"
SEVEN_DAY: Final = "seven_day"
MODEL_WEEKLY: Final = "model_weekly"
LENGTH_S: dict[WindowName, float] = {FIVE_HOUR: 5 * 3600, SEVEN_DAY: 7 * 86400, MODEL_WEEKLY: 7 * 86400}
PACED_WINDOWS: tuple[WindowName, ...] = (FIVE_HOUR, SEVEN_DAY)  # the two that every request draws on

SAME_WINDOW_S = 15 * 60
MAX_SAMPLES = 600  # spread over the window's length: 30 s apart in five hours, 17 minutes in a week


@dataclass(frozen=True, slots=True)
class Reading:
    used_pct: float
    resets_at: float | None  # only a monitor may leave it out


@dataclass(slots=True)
class Window:
    name: WindowName
    used_pct: float
    resets_at: float | None
    ends_at: float  # `resets_at`, unless a monitor gave none that can be used
    seen_at: float  # when a reading last confirmed `used_pct`; a repeat does not
    key: int  # the first `ends_at` heard, which names the window while its reset time wobbles
    samples: list[tuple[float, float]] = field(default_factory=list)  # (at, used_pct), oldest first
    doubts: int = 0  # fresh readings in a row that contradict this window
    dropped_at: float | None = None
    dropped_from_pct: float | None = None
    closed: bool = False  # its end has been announced

    def is_live(self, now: float) -> bool:
        return now < self.ends_at

    def elapsed_pct(self, now: float) -> float:
        """The share of the window's time that has gone: the pace line."""
        return min(100.0, max(0.0, 100 - 100 * (self.ends_at - now) / LENGTH_S[self.name]))

    def samples_between(self, from_at: float, to_at: float) -> list[tuple[float, float]]:
        return self.samples[
            bisect_left(self.samples, (from_at,)) : bisect_right(self.samples, (to_at, math.inf))
        ]

    def sample(self, at: float) -> None:
        """Record the standing figure. The newest sample is always kept, older ones are thinned."""
        samples = self.samples
        while samples and samples[-1][0] >= at:  # the clock stepped back
            samples.pop()
        if len(samples) > 1 and samples[-1][0] - samples[-2][0] < LENGTH_S[self.name] / MAX_SAMPLES:
            samples.pop()
        samples.append((at, self.used_pct))
        del samples[: -MAX_SAMPLES - 2]


def same_window(resets_at: float, other_resets_at: float) -> bool:
    return abs(resets_at - other_resets_at) <= SAME_WINDOW_S
