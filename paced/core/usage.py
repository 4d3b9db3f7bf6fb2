"""An account's usage as it stands: its sessions' windows, with another monitor's laid over them."""

from paced.core import accounts, readings, sessions
from paced.core.effects import Sampled
from paced.core.events import Snapshot
from paced.core.forecast import Activity, Forecast, forecast
from paced.core.habit import Habit
from paced.core.state import Account, Moment, Monitor
from paced.core.window import FIVE_HOUR, LENGTH_S, SEVEN_DAY, Window, WindowName, same_window

MAX_AGE_S = 1800.0
MONITOR = "monitor"  # stands in for the account of a monitor's figures
Windows = dict[WindowName, Window]


def monitor_from(snapshot: Snapshot, before: Monitor | None) -> Monitor:
    """A monitor is the authority on its own figures: each write replaces the last, keeping the rate history."""
    at, windows = snapshot.updated_at, {}
    for name, reading in snapshot.readings.items():
        ends_at = reading.resets_at
        if ends_at is None or ends_at <= at:  # written after that reset, so the reset did not end it
            ends_at = None
        window = Window(
            name, reading.used_pct, reading.resets_at, ends_at or float(2**40), at, int(ends_at or at)
        )
        old = before.windows.get(name) if before else None
        if name == FIVE_HOUR and snapshot.samples:
            window.samples = sorted(sample for sample in snapshot.samples if sample[0] < at)
        elif old and same_window(old.ends_at, window.ends_at):
            window.key = old.key
            if reading.used_pct > old.used_pct - readings.WELL_BELOW_PCT:
                window.samples = list(old.samples)
        if not snapshot.samples or name != FIVE_HOUR:
            window.sample(at)
        else:
            window.samples += [sample for sample in snapshot.samples if sample[0] == at][-1:]
        windows[name] = window
    return Monitor(snapshot, windows)


def take_monitor(m: Moment, snapshot: Snapshot) -> None:
    before = m.state.monitor.windows if m.state.monitor else {}
    m.state.monitor, m.changed = monitor_from(snapshot, m.state.monitor), True
    for name, window in m.state.monitor.windows.items():
        at, pct, old = window.seen_at, window.used_pct, before.get(name)
        if has_reset(window, at) and not (old and (old.seen_at, old.used_pct) == (at, pct)):
            rise_pct = max(0.0, pct - old.used_pct) if old and old.key == window.key else pct
            m.effects.append(
                Sampled(
                    at, MONITOR, name, window.key, pct, pct, window.ends_at, rise_pct, rise_pct, None, None
                )
            )


def standing(m: Moment, account: Account | None, max_age_s: float = MAX_AGE_S) -> Windows:
    """Every window that is known, ended ones included. A monitor's stale figures are left out."""
    own = account.windows if account else {}
    monitor = m.state.monitor
    if not monitor or m.now - monitor.snapshot.updated_at > max_age_s:
        return own
    if account and own and not _describes(m, monitor, account):
        return own
    return own | {
        name: theirs
        for name, theirs in monitor.windows.items()
        if name not in own or _outranks(m, theirs, own[name])
    }


def _describes(m: Moment, monitor: Monitor, account: Account) -> bool:
    ours, week = accounts.weekly_reset_at(account, m.now), monitor.windows.get(SEVEN_DAY)
    if ours is not None and week and has_reset(week, m.now):
        return same_window(ours, week.ends_at)
    # Nothing says whose figures they are, so they count only where there is one account to choose from.
    return all(other is account or not live(m, other.windows) for other in m.state.accounts.values())


def _outranks(m: Moment, theirs: Window, ours: Window) -> bool:
    if not theirs.is_live(m.now):
        return False
    if not ours.is_live(m.now):
        return has_reset(theirs, m.now) or theirs.seen_at > ours.ends_at
    if theirs.seen_at - ours.seen_at > MAX_AGE_S:
        return True
    return theirs.used_pct > ours.used_pct and not readings.undoes_drop(ours, theirs.used_pct)


def has_reset(window: Window, now: float) -> bool:
    """Whether it is live and its reset time is known."""
    return window.ends_at == window.resets_at and window.is_live(now)


def ends_at(window: Window, now: float) -> float:
    """When to stop believing a window, even one whose reset is unknown."""
    return (
        window.ends_at if has_reset(window, now) else window.seen_at + min(MAX_AGE_S, LENGTH_S[window.name])
    )


def live(m: Moment, windows: Windows) -> Windows:
    return {name: window for name, window in windows.items() if window.is_live(m.now)}


def activity(m: Moment, account: Account | None) -> Activity:
    own = [each for each in m.state.sessions.values() if account and each.account == account.id]
    flying = {ticket.session for ticket in m.state.flying.values()}
    working = [each for each in own if each.id in flying or sessions.is_working(m, each)]
    last_at = max((each.active_at for each in own if each.active_at is not None), default=None)
    return Activity(
        working=len(working),
        held=sum(each.hold is not None for each in own),
        governed=sum(
            each.route is not None and sessions.priority(m, each) != "foreground" for each in working
        ),
        quiet_s=None if last_at is None else 0.0 if working else max(0.0, m.now - last_at),
    )


def forecasts(
    m: Moment, account: Account | None, windows: Windows, busy: Activity
) -> dict[WindowName, Forecast]:
    habits = account.habits if account else {}
    return {
        name: forecast(window, habits.get(name) or Habit(), busy, 100 - m.config.reserve_pct, m.now)
        for name, window in windows.items()
        if has_reset(window, m.now)
    }
