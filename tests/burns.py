"""Seeded users whose truth is known. Each window is a list of (seconds since it opened, whole percent)."""

import math
import random

MINUTE, HOUR, DAY = 60, 3600, 86400


def bursty_windows(seed, count=6):
    """One heavy user's five-hour windows: bursts, breaks, and sooner or later the end of the day's work.

    As in recorded use, none reaches 100, the busiest hour holds about three fifths of the rise, and the
    window average cries wolf in a quarter to a third.
    """
    rng = random.Random(seed)
    pct_per_h, stay_min = 22 * rng.lognormvariate(0, 0.5), 320 * rng.lognormvariate(0, 0.35)
    windows = []
    while len(windows) < count:
        level = pct_per_h / 60 * rng.lognormvariate(0, 0.4)
        minute, used, readings = rng.uniform(0, 10), 0.0, []
        end = min(299, minute + stay_min * rng.lognormvariate(0, 0.7))
        while minute < end:
            rate, until = level * rng.lognormvariate(-0.3, 0.8), min(end, minute + rng.expovariate(1 / 22))
            while minute < until:
                used += rate * rng.gammavariate(2, 0.5) * (1 + 0.5 * math.exp(-minute / 30))
                readings.append((round(minute * MINUTE), math.floor(used)))
                minute += 1
            if rng.random() < 0.6:
                minute += 18 * rng.lognormvariate(0, 1)
        if readings and used < 100:
            windows.append(readings)
    return windows


def steady_window(pct_per_h, *, noise=0.0, seed=0, from_s=0, every_s=MINUTE, length_s=5 * HOUR):
    """An even burn, up to the wall or the reset. `noise` is one step's spread over its mean."""
    rng = random.Random(seed)
    used, readings = 0.0, [(from_s, 0)]
    for at in range(from_s + every_s, length_s, every_s):
        used += pct_per_h * every_s / HOUR * (rng.gammavariate(noise**-2, noise**2) if noise else 1)
        readings.append((at, min(100, math.floor(used + 1e-9))))
        if readings[-1][1] == 100:
            break
    return readings


def working_weeks(seed, count=6):
    """One user's weeks: nine-hour days of uneven size, little at the weekend, a reset on any day."""
    rng = random.Random(seed)
    day_pct, first_day, first_hour = 10 * rng.lognormvariate(0, 0.4), rng.randrange(7), rng.randrange(24)
    weeks = []
    for _ in range(count):
        level, used, readings = day_pct * rng.lognormvariate(0, 0.25), 0.0, []
        sizes = [rng.lognormvariate(-0.2, 0.6) * (day < 5 or rng.random() < 0.25) for day in range(7)]
        for hour in range(168):
            day, hour_of_day = divmod(24 * first_day + first_hour + hour, 24)
            if sizes[day % 7] and 9 <= hour_of_day < 18 and used < 100:
                used += level * sizes[day % 7] / 9 * rng.expovariate(1)
                readings.append((hour * HOUR + 30 * MINUTE, min(100, math.floor(used))))
        weeks.append(readings)
    return weeks
