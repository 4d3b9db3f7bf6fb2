"""The week's plan: agents get a little of the week at its start, more at midweek, and the rest just before the reset.

A person's past says little about their next week, but quota that is still unspent near the reset is surely spare.
So the plan waits. Its line is the higher of an early share and the latest climb that agents can finish. It gives
way while the person is busy, and stays under what they are expected to need. It rises in lumps, so that an agent
that has waited rebuilds its prompt cache once and then works with it warm.
"""

import functools
import math
from bisect import bisect_left
from itertools import pairwise

from paced.core.outlook import hours
from paced.core.state import Account, Habit
from paced.core.usage import habit as habits
from paced.core.usage import person, pricing
from paced.core.windows import FIVE_HOUR, WEEK_S, Window

HOUR_S, DAY_S, GRID_S = 3600, 86400, 300
TOP_PCT, LUMP_PCT = 98.0, 3.0
LEAD_S = HOUR_S  # the line reaches the top this long before the reset
# The early share, by days since the week began. Each hour that it waits spares the person's heavy weeks.
BACKGROUND_SHARE = ((0.0, 11.0), (1.5, 11.0), (3.25, 44.0), (7.0, 48.0))
IDLE_SHARE = ((0.0, 2.0), (7.0, 8.0))
# The last climb, in weekly points an hour. It takes this much of each five-hour window, and of the agents' speed.
SLOWEST_PCT_PER_H, FASTEST_PCT_PER_H = 0.8, 6.0
WINDOW_PCT, SPEED_SHARE = 54.0, 0.7
IDLE_OPEN_H = 0.3  # about how long a five-hour window is open to idle work beyond its first quarter
# Each point that the person used lately puts the climb off by BUSY_H, until it is this near its top.
BUSY_H, BUSY_UNTIL_S = 0.4, 3 * HOUR_S
BACKGROUND_CAUTION, IDLE_CAUTION = 1.0, 1.5  # times the person's usual use
SWING = 0.5  # of a usual week, kept on top of that. It shrinks with the square root of the time left

Steps = tuple[tuple[float, float], ...]  # from each time on, the line; the first is the week's start


def steps(account: Account, window: Window, is_idle: bool) -> Steps:
    """Idle work shares the background's line until there is a regular person to keep out of the way of."""
    habit, split = account.habits.get(window.name) or Habit(), account.weeks.get(window.name)
    is_idle = is_idle and person.is_regular(account)
    return _steps(
        window.ends_at,
        is_idle,
        _climb_pct_per_h(account, window, is_idle),
        (split.recent_pct, split.recent_at) if split else (0.0, 0.0),
        habits.week_pct(habit),
        tuple(habit.rhythm),
        habit.belief,
    )


def five_hour_window(account: Account, week: Window) -> Window | None:
    """The last one, unless the week has been read without one since."""
    found = account.windows.get(FIVE_HOUR)
    return found if found and found.ends_at > week.seen_at else None


def _climb_pct_per_h(account: Account, window: Window, is_idle: bool) -> float:
    speed = person.agents_pct_per_h(account, window.name) or math.inf
    climb = min(FASTEST_PCT_PER_H, SPEED_SHARE * speed)
    if five_hour := five_hour_window(account, window):
        share = pricing.share(account, window.name)
        idle_pct = share * hours.KEPT_LINE_PCT + speed * IDLE_OPEN_H if is_idle else math.inf
        climb = min(climb, min(share * WINDOW_PCT, idle_pct) * HOUR_S / five_hour.kind.length_s)
    return max(SLOWEST_PCT_PER_H, round(climb, 1))


@functools.lru_cache(maxsize=64)
def _steps(
    ends_at: float,
    is_idle: bool,
    climb_pct_per_h: float,
    recent: tuple[float, float],
    usual_pct: float,
    rhythm: tuple[float, ...],
    belief: float,
) -> Steps:
    habit, opened_at = Habit(rhythm=list(rhythm), belief=belief), ends_at - WEEK_S
    share, caution = (IDLE_SHARE, IDLE_CAUTION) if is_idle else (BACKGROUND_SHARE, BACKGROUND_CAUTION)

    def smooth_pct(gone_s: int) -> float:
        at, climb_s = opened_at + gone_s, WEEK_S - LEAD_S - gone_s
        recent_pct = person.faded_pct(*recent, at)
        early_pct = max(0.0, _between(share, gone_s / DAY_S) - recent_pct)
        later_h = BUSY_H * recent_pct * min(1.0, max(0.0, climb_s / BUSY_UNTIL_S))
        late_pct = TOP_PCT - climb_pct_per_h * (climb_s / HOUR_S + later_h)
        left = max(0.0, habits.usual_s(habit, at, ends_at)) / WEEK_S
        need_pct = usual_pct * (caution * left + SWING * math.sqrt(left))
        return round(min(max(early_pct, late_pct), 100 - need_pct), 1)

    grid, found, index = range(0, WEEK_S, GRID_S), {opened_at: 0.0}, 0
    for lumps in range(int(TOP_PCT // LUMP_PCT), -1, -1):
        pct = TOP_PCT - lumps * LUMP_PCT
        if (index := bisect_left(grid, pct, index, key=smooth_pct)) < len(grid):
            found[opened_at + grid[index]] = pct
    return tuple(found.items())


def _between(points: tuple[tuple[float, float], ...], x: float) -> float:
    (from_x, from_y), (to_x, to_y) = next(pair for pair in pairwise(points) if x <= pair[1][0])
    return from_y + (to_y - from_y) * (x - from_x) / (to_x - from_x)


@functools.lru_cache(maxsize=64)
def falling_reserve(ends_at: float, fixed_pct: float) -> Steps:
    """Where the default reserve begins, as it falls towards the reset."""
    found = [
        (ends_at - LEAD_S - lumps * LUMP_PCT / SLOWEST_PCT_PER_H * HOUR_S, TOP_PCT - lumps * LUMP_PCT)
        for lumps in range(int((TOP_PCT - fixed_pct) // LUMP_PCT), -1, -1)
    ]
    return ((ends_at - WEEK_S, fixed_pct), *found)


def pct_at(line: Steps, at: float) -> float:
    return line[max(0, bisect_left(line, (at, math.inf)) - 1)][1]


def reaches_at(line: Steps, pct: float) -> float:
    return next((at for at, step_pct in line if step_pct >= pct), math.inf)
