"""Merges readings from many sessions into one figure for each window.

A session repeats whatever it last heard, with no timestamp, so neither the latest nor the highest reading can
simply win. The highest stands until two fresh readings in a row, from requests begun after it was seen,
contradict it.
"""

import math
from typing import Literal

from msgspec.structs import replace

from paced.core.effects import Sampled, WindowReset
from paced.core.state import Account, Habit, Mark, Moment, Session
from paced.core.usage import habit, levels, person
from paced.core.windows import (
    KINDS,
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
    mark: Mark,
) -> None:
    """Take in one current reading. `begun_at` is when its request began, or None if its age is unknown."""
    assert reading.resets_at is not None
    close_ended(m, account)
    old = account.windows.get(name)
    window = _judge(m, account, name, reading, begun_at)
    if window is None:
        return
    since_at, rise_pct = window.seen_at, max(0.0, reading.used_pct - window.used_pct)
    window.used_pct = max(window.used_pct, reading.used_pct)
    window.seen_at = m.now
    window.sample(m.now)
    own_pct = person.read(m, account, window)
    if begun_at is not None:
        window.resets_at = window.ends_at = reading.resets_at
        window.doubts = 0
        habit.observe(account.habits.setdefault(name, Habit()), window, own_pct, since_at, m.now)
    unseen_pct = levels.read(m, account, name, reading.used_pct, begun_at, mark)
    if window is not old:  # whatever a window starts with was spent before paced saw it
        rise_pct = unseen_pct = window.used_pct
    m.effects.append(
        Sampled(
            m.now, account.id, name, window.key, reading.used_pct, window.used_pct, window.ends_at,
            rise_pct, min(unseen_pct, rise_pct), session.id, session.feed.cost_usd,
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
    return window


def _start(m: Moment, account: Account, name: WindowName, reading: Reading) -> Window:
    assert reading.resets_at is not None
    resets_at = reading.resets_at
    account.windows[name] = Window(name, reading.used_pct, resets_at, resets_at, m.now, int(resets_at))
    return account.windows[name]


def _end(m: Moment, account: Account, window: Window, cause: Literal["clock", "replaced"]) -> None:
    if cause == "replaced":
        _put_aside(m, account, window)
    window.closed, agents_pct = True, person.agents_used_pct(account, window)
    habit.close(account.habits.setdefault(window.name, Habit()), window, m.now, agents_pct)
    levels.restart(account, window.name, is_replaced=cause == "replaced")
    at = min(m.now, window.ends_at)
    m.effects.append(WindowReset(at, account.id, window.name, cause, window.used_pct))


def _put_aside(m: Moment, account: Account, window: Window) -> None:
    kept = {name: each for name, each in account.former.items() if each.is_live(m.now)}
    account.former_at = account.former_at if kept and m.now - account.former_at < levels.GAP_S else m.now
    account.former = kept | {window.name: replace(window, samples=list(window.samples), doubts=0)}
    if window.name == SEVEN_DAY:
        # Its models' weeks went with it, and only work on those models could show that.
        account.rejections = {
            name: each for name, each in account.rejections.items() if not KINDS[name].models
        }
        for name in [
            name for name, each in account.windows.items() if each.kind.models and each.seen_at < m.now
        ]:
            account.former[name] = account.windows.pop(name)
            levels.restart(account, name, is_replaced=True)


def shift(account: Account, by_s: float) -> None:
    for window in (*account.windows.values(), *account.former.values()):
        window.ends_at += by_s
        window.resets_at = window.resets_at and window.resets_at + by_s


def close_ended(m: Moment, account: Account) -> None:
    for window in account.windows.values():
        if not window.closed and not window.is_live(m.now):
            _end(m, account, window, "clock")
        elif window.closed and window.is_live(m.now):  # the clock jumped ahead, and has been put right
            window.closed = False


def is_reported(account: Account, window: Window, now: float) -> bool:
    """False once readings have gone on without a window that has ended, as after a change of plan."""
    return window.is_live(now) or account.active_at <= window.ends_at + levels.GAP_S


def shortest(account: Account, now: float) -> Window | None:
    found = (account.windows[name] for name in SHARED_WINDOWS if name in account.windows)
    return next((window for window in found if is_reported(account, window, now)), None)


def shortest_key(account: Account, now: float) -> int:
    window = shortest(account, now)
    return window.key if window and window.is_live(now) else 0
