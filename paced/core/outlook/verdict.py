"""GO, PACE or STOP: whether a dispatcher should start more work."""

from typing import Literal

from msgspec import Struct

from paced.core.outlook.forecast import Forecast
from paced.core.state import Hold, Moment
from paced.core.usage.standing import Windows
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY, Window

Word = Literal["GO", "PACE", "STOP", "NO-DATA"]
Cause = Literal["headroom", "reset", "hard", "soft", "overrun", "forecast", "ahead"]
LEVELS: tuple[Word, ...] = ("GO", "PACE", "STOP")

WEEK_AHEAD_FROM_PCT = 50.0
WEEK_AHEAD_BY_PCT, WEEK_FAR_AHEAD_BY_PCT = 10.0, 25.0
EARLY_MIN = 20.0  # one point after one minute would project to 300
OVERRUN_PACE = 0.9
TREND_S = 1800.0
TREND_SAMPLES = 4
TREND_SPAN_S = 900.0


class Finding(Struct, frozen=True):
    """What one window says."""

    window: Window
    level: int
    cause: Cause
    near_reset: bool = False  # and so one level lower
    remain_min: int = 0
    elapsed_pct: float = 0.0
    pace: float | None = None  # share used over share of time gone
    projected_pct: int | None = None
    burst: bool = False
    runs_out_at: float | None = None  # of a week, if that is expected


class Foresight(Struct, frozen=True):
    """What history adds to the table, for a week."""

    forecast: Forecast | None = None
    opened_pct: float = 0.0  # how far the plan has opened the reserve, near the reset
    is_planned: bool = False
    agents_pct: float = 0.0  # what they have used of it, which the plan has allowed


class Verdict(Struct, frozen=True):
    verdict: Word
    five_hour: Finding | None = None
    week: Finding | None = None
    week_decides: bool = False
    hold: Hold | None = None  # what would keep background work waiting
    hold_decides: bool = False


def decide(
    m: Moment, windows: Windows, hours: Forecast | None, foresight: Foresight, hold: Hold | None
) -> Verdict:
    """The worst window decides. `hold` is what would keep background work waiting, if anything."""
    five_hour = _five_hour(m, windows.get(FIVE_HOUR), hours)
    week = _week(m, windows[SEVEN_DAY], five_hour, foresight) if SEVEN_DAY in windows else None
    level = five_hour.level if five_hour else 0
    if week and week.level > level:
        return Verdict(LEVELS[week.level], five_hour, week, week_decides=True, hold=hold)
    if hold and not level:
        return Verdict("PACE", five_hour, week, hold=hold, hold_decides=True)
    has_only_week = week is not None and week.window.resets_at is not None and FIVE_HOUR not in windows
    return Verdict(LEVELS[level] if five_hour or has_only_week else "NO-DATA", five_hour, week, hold=hold)


def thresholds(m: Moment, window: Window) -> tuple[float, float]:
    return window.kind.thresholds or (m.config.soft_pct, m.config.hard_pct)


def minutes_left(window: Window, now: float) -> int:
    return int(((window.resets_at or window.ends_at) - now) // 60)


def is_near_reset(m: Moment, window: Window) -> bool:
    return minutes_left(window, m.now) <= m.config.near_reset_min


def _five_hour(m: Moment, window: Window | None, outlook: Forecast | None) -> Finding | None:
    if window is None or window.resets_at is None:
        return None
    if m.now >= window.resets_at:
        return Finding(window, 0, "reset")
    used_pct, remain_min = window.used_pct, minutes_left(window, m.now)
    started_at = window.resets_at - LENGTH_S[FIVE_HOUR]
    elapsed_min = max(1.0, (m.now - started_at) / 60)
    pace, average = round(used_pct / (elapsed_min / 3), 2), used_pct / elapsed_min
    slope, span_min = _trend(window.samples_between(max(started_at, m.now - TREND_S), m.now))
    carried_min = min(remain_min, span_min)  # a trend is trusted only as far as it was seen
    projected = round(used_pct + average * remain_min + max(0.0, slope - average) * carried_min)

    cause: Cause = "headroom"
    if used_pct >= m.config.hard_pct:
        cause = "hard"
    elif used_pct >= m.config.soft_pct:
        cause = "soft"
    elif projected >= 100 and pace >= OVERRUN_PACE and elapsed_min >= EARLY_MIN:
        cause = "overrun"
    elif outlook and (outlook.expected_pct or 0) >= 100:
        cause = "forecast"
    level, near = {"hard": 2, "headroom": 0}.get(cause, 1), is_near_reset(m, window)
    burst = slope > 1.5 * average and projected >= 100
    elapsed_pct = min(100.0, elapsed_min / 3)
    return Finding(window, max(0, level - near), cause, near, remain_min, elapsed_pct, pace, projected, burst)


def _trend(samples: list[tuple[float, float]]) -> tuple[float, float]:
    """The least-squares slope in points a minute, and the minutes that it spans."""
    if len(samples) < TREND_SAMPLES or samples[-1][0] - samples[0][0] < TREND_SPAN_S:
        return 0.0, 0.0
    minutes = [(at - samples[0][0]) / 60 for at, _ in samples]
    mean = sum(minutes) / len(minutes)
    rise = sum((minute - mean) * pct for minute, (_, pct) in zip(minutes, samples, strict=True))
    return rise / sum((minute - mean) ** 2 for minute in minutes), minutes[-1]


def _week(m: Moment, window: Window, five_hour: Finding | None, foresight: Foresight) -> Finding:
    if window.resets_at is not None and m.now >= window.resets_at:
        return Finding(window, 0, "reset")
    used_pct, elapsed_pct = window.used_pct, window.elapsed_pct(m.now)
    outlasts = five_hour is None or window.ends_at > (five_hour.window.resets_at or 0.0)
    ahead_pct = 0.0 if window.resets_at is None else used_pct - elapsed_pct
    is_ahead = used_pct >= WEEK_AHEAD_FROM_PCT and ahead_pct > WEEK_AHEAD_BY_PCT
    wall_in_s = foresight.forecast.wall_in_s if foresight.forecast else None
    cause: Cause = "headroom"
    soft_pct, hard_pct = thresholds(m, window)
    if used_pct >= hard_pct:
        cause = "hard"
    elif outlasts and used_pct >= max(soft_pct, foresight.opened_pct):
        cause = "soft"
    elif wall_in_s is not None:
        cause = "forecast"
    elif outlasts and (
        is_ahead or (foresight.is_planned and ahead_pct - foresight.agents_pct > WEEK_FAR_AHEAD_BY_PCT)
    ):
        cause = "ahead"
    level, near = {"hard": 2, "headroom": 0}.get(cause, 1), is_near_reset(m, window)
    runs_out_at = m.now + wall_in_s if wall_in_s else None
    left_min = minutes_left(window, m.now)
    return Finding(window, max(0, level - near), cause, near, left_min, elapsed_pct, runs_out_at=runs_out_at)
