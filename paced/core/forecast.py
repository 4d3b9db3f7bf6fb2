"""Where a window will stand at its reset."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

from paced.core.habit import Habit
from paced.core.window import FIVE_HOUR, LENGTH_S, Window

RECENT_S = 5 * 60


@dataclass(frozen=True, slots=True)
class Activity:
    working: int = 0
    held: int = 0
    governed: int = 0  # of those working, the ones that the gate will stop at the line
    quiet_s: float | None = None  # since any sign of local work; None when no session is known


@dataclass(frozen=True, slots=True)
class Forecast:
    state: Literal["ok", "too_early", "exhausted"]
    burn_pct_per_h: float | None = None
    expected_pct: float | None = None
    low_pct: float | None = None
    high_pct: float | None = None
    linear_pct: float | None = None
    reserve_in_s: float | None = None  # None: not before the reset
    wall_in_s: float | None = None
    samples: int = 0


def forecast(window: Window, habit: Habit, activity: Activity, line_pct: float, now: float) -> Forecast:
    used, count = window.used_pct, len(window.samples)
    left_s = window.ends_at - now
    elapsed_s = LENGTH_S[window.name] - left_s
    early_s, fade_s = (1800, 3600) if window.name == FIVE_HOUR else (6 * 3600, 3 * 86400)
    if used >= 100:
        return Forecast("exhausted", None, 100.0, 100.0, 100.0, None, 0.0, 0.0, count)
    if elapsed_s < early_s:
        return Forecast("too_early", samples=count)
    rate = used / elapsed_s
    rise = rate * fade_s * -math.expm1(-left_s / fade_s)

    def time_to(level: float) -> float | None:
        if used >= level:
            return 0.0
        return -fade_s * math.log1p((used - level) / rate / fade_s) if used + rise > level else None

    return Forecast(
        "ok",
        rate * 3600,
        min(100.0, used + rise),
        min(100.0, used + rise / 8),
        min(100.0, used + 2.5 * rise + 1),
        used + rate * left_s,
        time_to(line_pct),
        time_to(100),
        count,
    )


def recent_rate_pct_per_s(window: Window, now: float) -> float | None:
    """The burn over the last few minutes, or None when the readings do not show it."""
    recent = window.samples[bisect_left(window.samples, (now - RECENT_S,)) :]
    if len(recent) < 3:
        return None
    return max(0.0, recent[-1][1] - recent[0][1]) / (now - recent[0][0])
