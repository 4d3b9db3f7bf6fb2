"""Where a window will stand at its reset.

Most of a window's use comes in bursts, so a straight line overshoots. The expected rise is the larger of:

- a *fading* rise. In five hours, that is the burst under way, which dies quickly, and the longer-run rate, which
  dies slowly and leans on this user's past windows. In a week, it is the person's usual use in the time that is
  left, and a little more of their last day's. It is damped as it nears the wall, where people ease off.
- a *steady* rise: a rate that has held evenly is carried on undamped, further the longer it has held. This is
  what calls a fleet that will hit the wall.

The figure is a median: as likely to be over as under.
"""

import math
from bisect import bisect_left
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from paced.core.state import Habit, Hold
from paced.core.usage.curve import Curve, Samples
from paced.core.usage.habit import stamina, usual_s, week_pct
from paced.core.windows import FIVE_HOUR, LENGTH_S, WEEK_S, Window

MINUTE, HOUR, DAY = 60, 3600, 86400

BURST_SHARE = 0.4  # this share of a burst's rate is expected to go on
STEADY_SPANS_S = (30 * MINUTE, HOUR, 2 * HOUR)  # looked at for an even burn, beside the whole window
STEADY_MIN_PCT = 4  # a smaller rise is too few whole points to have a shape
STEADY_CARRY_S = 45 * MINUTE  # a half-hour's warning, with room for a noisy rate
# How far readings may stray from a straight line, as a share of the rise. Belief ends at twice as far.
ROUGHLY_EVEN, EXACTLY_EVEN = 0.1, 0.025
RECENT_S = 5 * MINUTE


# Five hours
BURST_S, BURST_FADE_S = 20 * MINUTE, 50 * MINUTE
LATELY_S, LATELY_SHARE, WHOLE_SHARE = HOUR, 0.25, 0.33  # the longer-run rate's two parts
FADE_S = 6 * HOUR
HABIT_S = 6 * HOUR  # past windows weigh at most as much as this long of the current one
ABSENCE_S = HOUR  # the time constant with which a silence makes a return less likely
EASING = 0.6  # 0: the wall changes nothing; 1: it is never reached
# A week
USUAL_WEEKS, WEEKS_PER_PAST = 0.5, 1.5  # how many weeks like this one the usual week counts for
# This share of the last day's use comes again, within about this time.
AGAIN_SHARE, AGAIN_FADE_S = 0.55, 12 * HOUR
WEEK_GAIN, WEEK_EASING = 1.3, 0.45  # the gain makes up for what easing takes off an ordinary week


class _Shape(Struct, frozen=True):
    early_s: float  # no figure is given before this
    burn_s: float  # the burn rate is reported over this long
    low_share: float  # the band, in multiples of the expected rise
    high_share: float
    surprise_pct: float  # what may start from nothing, given a whole window


_HOURS = _Shape(early_s=30 * MINUTE, burn_s=30 * MINUTE, low_share=0.16, high_share=2.4, surprise_pct=3)


def _week_shape(belief: float) -> _Shape:
    """Someone who keeps to a rhythm also keeps closer to their usual week."""
    return _Shape(6 * HOUR, DAY, 0.8 * belief, 1 + 1.2 * (1 - belief), 22 * (1 - belief))


class Activity(Struct, frozen=True):
    working: int = 0
    held: int = 0
    governed: int = 0  # of those working, the ones that the gate will stop at the line
    quiet_s: float | None = None  # since any sign of local work; None when no session is known
    planned: Hold | None = None  # the hold of a background session that the week's plan keeps waiting
    has_person: bool = True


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


def forecast(
    window: Window, habit: Habit, activity: Activity, line_pct: float, now: float, agents: Samples = ()
) -> Forecast:
    """Forecast a live window. `line_pct` is where the reserve begins, and `agents` their part of a week so far."""
    shape = _HOURS if window.name == FIVE_HOUR else _week_shape(habit.belief)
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
    if window.name == FIVE_HOUR:
        staying = math.exp(-idle_s / ABSENCE_S) * stamina(habit)
        fading_pct = _burst_pct(curve, known_at, left_s)
        fading_pct += staying * _long_run_pct(curve, habit, known_at, known_s, left_s)
        fading_pct /= 1 + EASING * fading_pct / (101 - used_pct)
        steady_pct, steady_rate = _steady(curve, known_at, left_s, length_s, STEADY_SPANS_S)
        rise_pct, agents_pct = max(fading_pct, steady_pct), 0.0
        expected_pct = _gated(used_pct + rise_pct, max(used_pct, line_pct), activity)
        pace = steady_rate or burn
    else:
        own = Curve(window, agents)
        fading_pct = own_rise_pct(own, habit, known_at, window.ends_at) if activity.has_person else 0.0
        steady_pct, steady_rate = _steady(own, known_at, left_s, length_s, ())
        rise_pct = max(fading_pct, steady_pct)
        # Agents that are still at it keep up their average, as far as the gate lets them.
        agents_pct = agents[-1][1] / known_s * left_s if agents and activity.governed + activity.held else 0.0
        agents_pct = max(0.0, min(agents_pct, line_pct - used_pct - rise_pct))
        expected_pct = used_pct + rise_pct + agents_pct
        pace = steady_rate or own.rise_pct(known_at - burn_s, known_at) / burn_s

    surprise_pct = shape.surprise_pct * math.sqrt(left_s / length_s)
    low_pct = used_pct + max(0, math.floor(shape.low_share * rise_pct - 0.5))
    high_pct = used_pct + max(shape.high_share * fading_pct, 1.25 * steady_pct) + agents_pct + surprise_pct

    def time_to(level_pct: float) -> float | None:
        if used_pct >= level_pct:
            return 0.0
        if expected_pct < level_pct:
            return None
        # A window that does get there is one whose burn did not fade.
        rate = max(pace, (rise_pct + agents_pct) / left_s)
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


def _burst_pct(curve: Curve, at: float, left_s: float) -> float:
    return BURST_SHARE * curve.rise_pct(at - BURST_S, at) / BURST_S * _faded_s(left_s, BURST_FADE_S)


def _long_run_pct(curve: Curve, habit: Habit, at: float, known_s: float, left_s: float) -> float:
    habit_s, lately_s = min(habit.past_s, HABIT_S), min(known_s, LATELY_S)
    habit_pct = habit.past_pct * habit_s / habit.past_s if habit_s else 0.0
    whole = (curve.rise_pct(at - known_s, at) + habit_pct) / (known_s + habit_s)
    lately = curve.rise_pct(at - lately_s, at) / lately_s
    return (WHOLE_SHARE * whole + LATELY_SHARE * lately) * _faded_s(left_s, FADE_S)


def own_rise_pct(own: Curve, habit: Habit, at: float, to_at: float) -> float:
    """What the person is expected to use of a week between two times, given their use of it until the first."""
    if to_at <= at:
        return 0.0
    weeks = USUAL_WEEKS + WEEKS_PER_PAST * habit.past_s / WEEK_S
    gone = max(0.0, usual_s(habit, own.start_at, at)) / WEEK_S
    weekly_pct = (own.rise_pct(own.start_at, at) + weeks * week_pct(habit)) / (gone + weeks)
    rise_pct = WEEK_GAIN * weekly_pct * usual_s(habit, at, to_at) / WEEK_S
    soon_s = usual_s(habit, at, min(to_at, at + DAY))
    rise_pct += AGAIN_SHARE * own.rise_pct(at - DAY, at) * _faded_s(soon_s, AGAIN_FADE_S) / AGAIN_FADE_S
    return rise_pct / (1 + WEEK_EASING * rise_pct / (101 - own.samples[-1][1]))


def _steady(
    curve: Curve, at: float, left_s: float, length_s: float, spans_s: tuple[float, ...]
) -> tuple[float, float]:
    """The rise that an even burn promises, and its rate. Zeros when the burn is not even."""
    best = (0.0, 0.0)
    whole_s = at - curve.start_at
    for span_s in (*spans_s, whole_s):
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
