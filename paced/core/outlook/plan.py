"""The last climb: just before the week resets, agents get whatever the person has left.

A person's past says little about their next week, but quota that is still unspent near the reset is surely spare. So
the climb starts as late as agents can finish it, and gives way while the person is busy. It rises in lumps, so that an
agent that has waited rebuilds its prompt cache once and then works with it warm.
"""

import functools
import math
from bisect import bisect_left

from paced.core.outlook import hours
from paced.core.state import Account, Moment
from paced.core.usage import person, pricing
from paced.core.windows import FIVE_HOUR, HOUR_S, WEEK_S, Window

GRID_S = 300
TOP_PCT, LUMP_PCT = 98.0, 3.0  # the climb rises by two lumps at a time, and by one at its end
LEAD_S = HOUR_S  # the line reaches the top this long before the reset
# In weekly points an hour. The climb takes this much of each five-hour window, and of the agents' speed.
SLOWEST_PCT_PER_H, FASTEST_PCT_PER_H = 0.8, 6.0
WINDOW_PCT, SPEED_SHARE = 54.0, 0.7
IDLE_OPEN_H = 0.3  # about how long a five-hour window is open to idle work beyond its first quarter
# Each point that the person used lately puts the climb off by BUSY_H, until it is this near its top.
BUSY_H, BUSY_UNTIL_S = 0.4, 3 * HOUR_S

Steps = tuple[tuple[float, float], ...]  # from each time on, the line; the first is the week's start


def climb(m: Moment, account: Account, window: Window) -> Steps:
    use = account.weeks.get(window.name)
    return _climb(
        window.ends_at,
        _pct_per_h(account, window, person.is_regular(account)),
        (use.recent_pct, use.recent_at) if use else (0.0, 0.0),
        hours.off_from(m, window.ends_at),
    )


def five_hour_window(account: Account, week: Window) -> Window | None:
    """The last one, unless the week has been read without one since."""
    found = account.windows.get(FIVE_HOUR)
    return found if found and found.ends_at > week.seen_at else None


def _pct_per_h(account: Account, window: Window, keeps_out: bool) -> float:
    speed = person.agents_pct_per_h(account, window.name) or math.inf
    pct_per_h = min(FASTEST_PCT_PER_H, SPEED_SHARE * speed)
    if five_hour := five_hour_window(account, window):
        share = pricing.share(account, window.name)
        idle_pct = share * hours.KEPT_LINE_PCT + speed * IDLE_OPEN_H if keeps_out else math.inf
        pct_per_h = min(pct_per_h, min(share * WINDOW_PCT, idle_pct) * HOUR_S / five_hour.kind.length_s)
    return max(SLOWEST_PCT_PER_H, round(pct_per_h, 1))


@functools.lru_cache(maxsize=64)
def _climb(ends_at: float, pct_per_h: float, recent: tuple[float, float], off_from_at: float) -> Steps:
    opened_at = ends_at - WEEK_S

    def smooth_pct(gone_s: int) -> float:
        at, left_s = opened_at + gone_s, WEEK_S - LEAD_S - gone_s
        if at >= off_from_at:
            return TOP_PCT
        later_h = BUSY_H * person.faded_pct(*recent, at) * min(1.0, max(0.0, left_s / BUSY_UNTIL_S))
        return round(TOP_PCT - pct_per_h * (left_s / HOUR_S + later_h), 1)

    grid, found, index = range(0, WEEK_S, GRID_S), {opened_at: 0.0}, 0
    for lumps in [*range(int(TOP_PCT // LUMP_PCT), 1, -2), 1, 0]:
        pct = TOP_PCT - lumps * LUMP_PCT
        if (index := bisect_left(grid, pct, index, key=smooth_pct)) < len(grid):
            found[opened_at + grid[index]] = pct
    return tuple(found.items())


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
