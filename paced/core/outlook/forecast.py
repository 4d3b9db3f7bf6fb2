"""Where a window will stand at its reset.

Most of a window's use comes in bursts, so a straight line overshoots. The expected rise is the larger of:

- a *fading* rise: the burst under way, which dies quickly, and the longer-run rate, which dies slowly and
  leans on this user's past windows. It is damped as it nears the wall, where people ease off.
- a *steady* rise: a rate that has held evenly is carried on undamped, further the longer it has held. This is
  what calls a fleet that will hit the wall.

The figure is a median: as likely to be over as under.
"""

import math
from bisect import bisect_left
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from paced.core.state import Habit
from paced.core.usage.curve import Curve
from paced.core.usage.habit import stamina, usual_s
from paced.core.windows import FIVE_HOUR, LENGTH_S, Window

MINUTE, HOUR, DAY = 60, 3600, 86400

BURST_SHARE = 0.4  # of the burst's rate, the part that is expected to go on
STEADY_SPANS_S = (30 * MINUTE, HOUR, 2 * HOUR)  # looked at for an even burn, beside the whole window
STEADY_MIN_PCT = 4  # a smaller rise is too few whole points to have a shape
STEADY_CARRY_S = 45 * MINUTE  # a half-hour's warning, with room for a noisy rate
# How far readings may stray from a straight line, as a share of the rise. Belief ends at twice as far.
ROUGHLY_EVEN, EXACTLY_EVEN = 0.1, 0.025
RECENT_S = 5 * MINUTE


class _Shape(Struct, frozen=True):
    """How use tends to go on in one kind of window."""

    early_s: float  # no figure is given before this
    burn_s: float  # the burn rate is reported over this long
    burst_s: float  # the burst is measured over this long
    burst_fade_s: float
    lately_s: float  # the longer-run rate has two parts: this stretch, and the whole window
    lately_share: float
    whole_share: float
    fade_s: float
    rest_s: float  # a week is first seen in working hours; this much of the night after is counted in
    habit_s: float  # past windows weigh at most as much as this long of the current one
    absence_s: float  # the time constant with which a silence makes a return less likely
    easing: float  # 0: the wall changes nothing; 1: it is never reached
    low_share: float  # the band, in multiples of the expected rise
    high_share: float
    surprise_pct: float  # what may start from nothing, given a whole window


_HOURS = _Shape(
    early_s=30 * MINUTE, burn_s=30 * MINUTE, burst_s=20 * MINUTE, burst_fade_s=50 * MINUTE,
    lately_s=HOUR, lately_share=0.25, whole_share=0.33, fade_s=6 * HOUR, rest_s=0, habit_s=6 * HOUR,
    absence_s=HOUR, easing=0.6, low_share=0.16, high_share=2.4, surprise_pct=3,
)  # fmt: skip
_WEEK = _Shape(
    early_s=6 * HOUR, burn_s=DAY, burst_s=HOUR, burst_fade_s=2 * HOUR,
    lately_s=2 * DAY, lately_share=0.1, whole_share=0.9, fade_s=28 * DAY, rest_s=9 * HOUR, habit_s=7 * DAY,
    absence_s=7 * DAY, easing=0.1, low_share=0.45, high_share=1.7, surprise_pct=12,
)  # fmt: skip


class Activity(Struct, frozen=True):
    working: int = 0
    held: int = 0
    governed: int = 0  # of those working, the ones that the gate will stop at the line
    quiet_s: float | None = None  # since any sign of local work; None when no session is known


class Forecast(Struct, frozen=True):
    state: Literal["ok", "too_early", "exhausted"]
    burn_pct_per_h: float | None = None
    expected_pct: float | None = None  # at the reset; this and its 80% band stop at 100
    low_pct: float | None = None
    high_pct: float | None = None
    linear_pct: float | None = None  # if the window's average pace holds; may pass 100
    reserve_in_s: float | None = None  # None: not expected before the reset
    wall_in_s: float | None = None
    samples: int = 0


def forecast(window: Window, habit: Habit, activity: Activity, line_pct: float, now: float) -> Forecast:
    """Forecast a live window. `line_pct` is where the reserve begins."""
    shape = _HOURS if window.name == FIVE_HOUR else _WEEK
    used_pct, length_s, count = window.used_pct, LENGTH_S[window.name], len(window.samples)
    if used_pct >= 100:
        return Forecast("exhausted", None, 100.0, 100.0, 100.0, None, 0.0, 0.0, count)
    if length_s - (window.ends_at - now) < shape.early_s:
        return Forecast("too_early", reserve_in_s=0.0 if used_pct >= line_pct else None, samples=count)

    # Time since the last reading is either known to be idle, or blind and so forecast like the future.
    unread_s = max(0.0, now - window.seen_at)
    idle_s = 0.0 if activity.working else min(unread_s, activity.quiet_s or 0.0)
    known_at = now - unread_s + idle_s
    left_s = window.ends_at - known_at
    curve = Curve(window)
    known_s = max(known_at - curve.start_at, shape.early_s)

    burn_s = min(known_s, shape.burn_s)
    burn = curve.rise_pct(known_at - burn_s, known_at) / burn_s
    staying = math.exp(-idle_s / shape.absence_s) * (stamina(habit) if window.name == FIVE_HOUR else 1.0)
    fading_pct = _burst_pct(curve, shape, known_at, left_s)
    fading_pct += staying * _long_run_pct(curve, shape, habit, known_at, known_s, left_s)
    fading_pct /= 1 + shape.easing * fading_pct / (101 - used_pct)
    steady_pct, steady_rate = _steady(curve, known_at, left_s, length_s)
    rise_pct = max(fading_pct, steady_pct)

    surprise_pct = shape.surprise_pct * math.sqrt(left_s / length_s)
    low_pct = used_pct + max(0, math.floor(shape.low_share * rise_pct - 0.5))
    high_pct = used_pct + max(shape.high_share * fading_pct, 1.25 * steady_pct) + surprise_pct
    expected_pct = _gated(used_pct + rise_pct, max(used_pct, line_pct), activity)

    def time_to(level_pct: float) -> float | None:
        if used_pct >= level_pct:
            return 0.0
        if expected_pct < level_pct:
            return None
        # A window that does get there is one whose burn did not fade.
        rate = max(steady_rate or burn, rise_pct / left_s)
        return max(0.0, known_at + (level_pct - used_pct) / rate - now)

    return Forecast(
        "ok",
        burn_pct_per_h=round(burn * HOUR, 2),
        expected_pct=_shown(expected_pct),
        low_pct=_shown(min(low_pct, expected_pct)),
        high_pct=_shown(high_pct),
        linear_pct=round(used_pct + max(0.0, used_pct - curve.start_pct) / known_s * left_s, 1),
        reserve_in_s=time_to(line_pct),
        wall_in_s=time_to(100),
        samples=count,
    )


def recent_rate_pct_per_s(window: Window, now: float) -> float | None:
    """The burn over the last few minutes, or None when the readings are too few to show it.

    The largest step is cut down to about twice the next, since one cold cache can cost many points, once.
    """
    samples = window.samples
    inside = bisect_left(samples, (now - RECENT_S,))
    first = min(inside, len(samples) - 3)
    if inside == len(samples) or first < 0 or samples[first][0] < now - 3 * RECENT_S:
        return None
    steps = sorted(max(0.0, after[1] - before[1]) for before, after in pairwise(samples[first:]))
    span_s = max(MINUTE, samples[-1][0] - samples[first][0])
    return (sum(steps[:-1]) + min(steps[-1], 2 * steps[-2] + 1)) / span_s


def _faded_s(span_s: float, fade_s: float) -> float:
    """How many seconds at the full rate a fading rate amounts to."""
    return -fade_s * math.expm1(-span_s / fade_s)


def _burst_pct(curve: Curve, shape: _Shape, at: float, left_s: float) -> float:
    rate = curve.rise_pct(at - shape.burst_s, at) / shape.burst_s
    return BURST_SHARE * rate * _faded_s(left_s, shape.burst_fade_s)


def _long_run_pct(
    curve: Curve, shape: _Shape, habit: Habit, at: float, known_s: float, left_s: float
) -> float:
    habit_s = min(habit.past_s, shape.habit_s)
    habit_pct = habit.past_pct * habit_s / habit.past_s if habit_s else 0.0
    whole = (curve.rise_pct(at - known_s, at) + habit_pct) / (
        usual_s(habit, at - known_s, at) + max(habit_s, shape.rest_s)
    )
    from_at = at - min(known_s, shape.lately_s)
    lately = curve.rise_pct(from_at, at) / (usual_s(habit, from_at, at) + shape.rest_s)
    rate = shape.whole_share * whole + shape.lately_share * lately
    return rate * _faded_s(usual_s(habit, at, at + left_s), shape.fade_s)


def _steady(curve: Curve, at: float, left_s: float, length_s: float) -> tuple[float, float]:
    """The rise that an even burn promises, and its rate. Zeros when the burn is not even."""
    best = (0.0, 0.0)
    whole_s = at - curve.start_at
    for span_s in (*STEADY_SPANS_S, whole_s):
        if not STEADY_SPANS_S[0] <= span_s <= whole_s:
            continue
        marks = [at - span_s * quarters / 4 for quarters in (4, 3, 2, 1, 0)]
        if len({curve.count_to(mark) for mark in marks}) < len(marks):
            continue  # a quarter with no sample would look even only because it is interpolated
        first, *inner, last = (curve.pct(mark) for mark in marks)
        risen_pct = last - first
        if risen_pct < STEADY_MIN_PCT:
            continue
        stray_pct = max(abs(pct - first - risen_pct * n / 4) for n, pct in enumerate(inner, 1))
        stray = max(0.0, stray_pct - 0.75) / risen_pct  # whole percents stray this far on a true line
        rate = risen_pct / span_s
        for tolerance, carry_s in (
            (ROUGHLY_EVEN, min(STEADY_CARRY_S, 1.1 * span_s)),
            (EXACTLY_EVEN, 2.5 * span_s * span_s / length_s),  # to the reset, once two fifths have been even
        ):
            # A reading is a floor, so the true figure may be a point higher.
            rise_pct = min(1.0, 2 - stray / tolerance) * (rate * min(left_s, carry_s) + 1)
            best = max(best, (rise_pct, rate))
    return best


def _gated(expected_pct: float, line_pct: float, activity: Activity) -> float:
    """Past the line, only the sessions that the gate does not stop go on spending."""
    sessions = activity.working + activity.held
    if expected_pct <= line_pct or not sessions:
        return expected_pct
    return line_pct + (expected_pct - line_pct) * (activity.working - activity.governed) / sessions


def _shown(pct: float) -> float:
    """To a tenth, and 100 only for a figure that reaches it."""
    return 100.0 if pct >= 100 else min(99.9, round(pct, 1))
