"""Merges readings from many sessions into one figure for each window.

A session repeats whatever it last heard, with no timestamp, so neither the latest nor the highest reading can
simply win. The highest stands until two fresh readings in a row, from requests begun after it was seen,
contradict it.
"""

import math
from typing import Literal

from msgspec.structs import replace

from paced.core.effects import Sampled, WindowReset
from paced.core.state import Account, Habit, Moment, Session, SpendSoFar
from paced.core.usage import habit, levels, person, points, service
from paced.core.windows import (
    GAP_S,
    LENGTH_S,
    SEVEN_DAY,
    SHARED_WINDOWS,
    Reading,
    Window,
    WindowName,
    same_window,
)

WELL_BELOW_PCT = 5.0
DOUBTS_TO_DROP = 2
CLOCK_SKEW_S = 86400.0  # WSL clocks lag by hours, which makes a true reset look too far off


def clean_pct(value: object, full_up_to: float = 100.0) -> float | None:
    """A percentage without its float noise, or None. Values from 100 to `full_up_to` mean full."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    pct = round(value, 4)
    return min(abs(float(pct)), 100.0) if 0 <= pct <= full_up_to else None


def is_current(name: WindowName, reading: Reading, now: float) -> bool:
    return reading.resets_at is not None and 0 < reading.resets_at - now <= LENGTH_S[name] + CLOCK_SKEW_S


def undoes_drop(window: Window, used_pct: float) -> bool:
    """Whether a figure is more like the level before a confirmed drop than the one after it."""
    before = window.dropped_from_pct
    return before is not None and used_pct > max(window.used_pct, (window.used_pct + before) / 2)


def merge(
    m: Moment,
    account: Account,
    session: Session,
    name: WindowName,
    reading: Reading,
    begun_at: float | None,
    before: SpendSoFar,
) -> None:
    """Take in one current reading. `begun_at` is when its request began, or None if its age is unknown."""
    assert reading.resets_at is not None
    close_ended(m, account)
    old = account.windows.get(name)
    window = _judge(m, account, name, reading, begun_at)
    if window is None:
        return
    since_at, rise_pct = old.seen_at if old else 0.0, max(0.0, reading.used_pct - window.used_pct)
    if window is not old:  # a new window has risen from nothing
        since_at, rise_pct = (
            since_at and max(since_at, window.ends_at - window.kind.length_s),
            window.used_pct,
        )
    window.used_pct = max(window.used_pct, reading.used_pct)
    window.seen_at = m.now
    window.sample(m.now)
    goes_on = old is not None and window is not old and old.is_live(m.now) and old.used_pct <= window.used_pct
    if old and goes_on and name == SEVEN_DAY:  # the provider has only moved the week's reset
        rise_pct -= old.used_pct
    rise = points.read(m, account, name, rise_pct, since_at)
    own_pct = person.read(m, account, window, rise, goes_on)
    if begun_at is not None:
        window.resets_at = window.ends_at = reading.resets_at
        window.doubts = 0
        habit.observe(account.habits.setdefault(name, Habit()), window, own_pct, since_at, m.now)
    levels.read(m, account, name, reading.used_pct, begun_at, before)
    m.effects.append(
        Sampled(
            m.now, account.id, name, window.key, reading.used_pct, window.used_pct, window.ends_at,
            rise_pct, session.id, session.feed.cost_usd, rise.by_session_pct,
        )
    )  # fmt: skip


def _judge(
    m: Moment, account: Account, name: WindowName, reading: Reading, begun_at: float | None
) -> Window | None:
    """The window that this reading belongs in, started or lowered if need be. None: it does not count."""
    assert reading.resets_at is not None
    window = account.windows.get(name)
    if window is None or window.closed:
        return _start(m, account, name, reading)
    same = same_window(window.ends_at, reading.resets_at)
    if not same and reading.resets_at > window.ends_at:
        if begun_at is None and reading.used_pct < window.used_pct:
            return None
        # A little early, this is a clock that lags. Hours early it is a new plan, with new rates.
        _end(m, account, window, "clock" if same_window(window.ends_at, m.now) else "replaced")
        return _start(m, account, name, reading)
    if same and reading.used_pct > window.used_pct - WELL_BELOW_PCT:
        from_before_drop = begun_at is None or begun_at < (window.dropped_at or -math.inf)
        if from_before_drop and undoes_drop(window, reading.used_pct):
            return None
        return window if begun_at is not None or reading.used_pct > window.used_pct else None

    # Seen "after" now: the clock stepped back, and every request would look older than the window.
    if begun_at is None or begun_at < window.seen_at <= m.now:
        return None
    window.doubts += 1
    if window.doubts < DOUBTS_TO_DROP:
        return None
    if not same:
        _end(m, account, window, "replaced")
        return _start(m, account, name, reading)
    _put_aside(m, account, window)
    m.effects.append(WindowReset(m.now, account.id, name, "drop", window.used_pct))
    window.dropped_at, window.dropped_from_pct = m.now, window.used_pct
    window.used_pct = reading.used_pct
    window.samples.clear()
    levels.restart(account, name, is_replaced=True)
    points.restart(account, name)
    return window


def _start(m: Moment, account: Account, name: WindowName, reading: Reading) -> Window:
    assert reading.resets_at is not None
    # Only now is the last one surely over: a clock that leaps ahead can close a window too.
    if old := account.windows.get(name):
        habit.close(
            account.habits.setdefault(name, Habit()), old, m.now, person.agents_used_pct(account, old)
        )
    resets_at = reading.resets_at
    account.windows[name] = Window(name, reading.used_pct, resets_at, resets_at, m.now, int(resets_at))
    return account.windows[name]


def _end(m: Moment, account: Account, window: Window, cause: Literal["clock", "replaced"]) -> None:
    if cause == "replaced":
        _put_aside(m, account, window)
    window.closed = True
    points.restart(account, window.name)
    levels.restart(account, window.name, is_replaced=cause == "replaced")
    at = min(m.now, window.over_at)
    m.effects.append(WindowReset(at, account.id, window.name, cause, window.used_pct))


def _put_aside(m: Moment, account: Account, window: Window) -> None:
    former = account.former
    kept = {name: each for name, each in former.windows.items() if each.is_live(m.now)}
    former.at = former.at if kept and m.now - former.at < GAP_S else m.now
    former.windows = kept | {window.name: replace(window, samples=list(window.samples), doubts=0)}
    if window.name == SEVEN_DAY:
        # Its models' weeks went with it, and only work on those models could show that.
        service.forget_model_weeks(account)
        for name in [
            name for name, each in account.windows.items() if each.kind.models and each.seen_at < m.now
        ]:
            former.windows[name] = account.windows.pop(name)
            levels.restart(account, name, is_replaced=True)


def take_back(account: Account, other: Account) -> None:
    """There were two logins after all. The account gets its former windows back, and the other its present ones."""
    other.windows.update(
        {name: replace(each, samples=list(each.samples)) for name, each in account.windows.items()}
    )
    levels.forget(account, list(account.former.windows))
    account.windows.update(account.former.windows)
    account.former.windows = {}


def shift(account: Account, by_s: float) -> None:
    for window in (*account.windows.values(), *account.former.windows.values()):
        window.ends_at += by_s
        window.seen_at += by_s
        window.resets_at = window.resets_at and window.resets_at + by_s


def close_ended(m: Moment, account: Account) -> None:
    for window in account.windows.values():
        if not window.closed and not window.is_live(m.now):
            _end(m, account, window, "clock")
        elif window.closed and window.is_live(m.now):  # the clock jumped ahead, and has been put right
            window.closed = False


def is_reported(account: Account, window: Window, now: float) -> bool:
    """False once readings have gone on without a window that has ended, as after a change of plan."""
    return window.is_live(now) or account.active_at <= window.ends_at + GAP_S


def shortest(account: Account, now: float) -> Window | None:
    found = (account.windows[name] for name in SHARED_WINDOWS if name in account.windows)
    return next((window for window in found if is_reported(account, window, now)), None)


def shortest_key(account: Account, now: float) -> int:
    window = shortest(account, now)
    return window.key if window and window.is_live(now) else 0
