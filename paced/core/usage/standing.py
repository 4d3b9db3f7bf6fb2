"""An account's usage as it stands: its sessions' windows, with another monitor's laid over them."""

import math

from paced.core.effects import Sampled
from paced.core.events import Snapshot
from paced.core.state import Account, Moment, Monitor
from paced.core.usage import readings
from paced.core.windows import FIVE_HOUR, KINDS, MODEL_WEEKLY, SEVEN_DAY, Window, WindowName, same_window

MAX_AGE_S = 1800.0
OWN_S = 600.0
MONITOR = "monitor"  # stands in for the account of a monitor's figures
Windows = dict[WindowName, Window]


def monitor_from(snapshot: Snapshot, before: Monitor | None, now: float) -> Monitor:
    """A monitor is the authority on its own figures: each write replaces the last, keeping the rate history."""
    at, found, changed_at = snapshot.updated_at, {}, {}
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
        found[name] = window
        is_repeat = before and old and (old.used_pct, old.resets_at) == (window.used_pct, window.resets_at)
        changed_at[name] = before.changed_at.get(name, now) if before and is_repeat else now
    return Monitor(snapshot, found, changed_at)


def take_monitor(m: Moment, snapshot: Snapshot) -> None:
    before = m.state.monitor.windows if m.state.monitor else {}
    m.state.monitor = monitor_from(snapshot, m.state.monitor, m.now)
    for name, window in m.state.monitor.windows.items():
        at, pct, old = window.seen_at, window.used_pct, before.get(name)
        if window.knows_reset(at) and not (old and (old.seen_at, old.used_pct) == (at, pct)):
            rise_pct = max(0.0, pct - old.used_pct) if old and old.key == window.key else pct
            m.effects.append(
                Sampled(at, MONITOR, name, window.key, pct, pct, window.ends_at, rise_pct, None, None)
            )


def windows(m: Moment, account: Account | None, max_age_s: float = MAX_AGE_S) -> Windows:
    """Every window that is known, ended ones included. A monitor's stale figures are left out."""
    own = {
        name: window
        for name, window in (account.windows.items() if account else ())
        if account and readings.is_reported(account, window, m.now)
    }
    for name, each in account.billing.rejections.items() if account else ():
        if m.now < each.until_at and not KINDS[name].header:
            own[name] = Window(name, 100.0, each.until_at, each.until_at, each.at, int(each.until_at))
    monitor = m.state.monitor
    if not monitor or max(0.0, m.now - monitor.snapshot.updated_at) > max_age_s:
        return own
    if account and own and not _describes(m, monitor, account):
        return own
    return own | {
        name: theirs
        for name, theirs in monitor.windows.items()
        if name not in own
        or (monitor.changed_at.get(name, 0.0) >= own[name].seen_at and _outranks(m, theirs, own[name]))
    }


def rejected_until(m: Moment, account: Account, model: str | None = None) -> dict[WindowName, float]:
    """Until when the service has called each window full, of those that this model, or every model, draws on."""
    return {
        name: each.until_at
        for name, each in account.billing.rejections.items()
        if m.now < each.until_at and KINDS[name].covers(model)
    }


def in_force(m: Moment, account: Account) -> list[Window]:
    """The windows that bound requests. One that has just ended stands for the empty one that comes next."""
    # A monitor's file may be stuck, or another account's. It counts only where the sessions have nothing fresh.
    known, found = windows(m, account, MAX_AGE_S if m.older(account.active_at, OWN_S) else -1.0), []
    for name in KINDS:
        # A monitor does not say which model its model's week is for.
        window = account.windows.get(name) if name == MODEL_WEEKLY else known.get(name)
        if window and window.is_live(m.now):
            found.append(window)
        elif window and name in known and name in account.windows:
            found.append(Window(name, 0.0, None, math.inf, min(m.now, window.over_at), 0))
    return found


def _describes(m: Moment, monitor: Monitor, account: Account) -> bool:
    ours, week = account.windows.get(SEVEN_DAY), monitor.windows.get(SEVEN_DAY)
    if ours and ours.is_live(m.now) and week and week.knows_reset(m.now):
        return same_window(ours.ends_at, week.ends_at)
    # Nothing says whose figures they are, so they count only where there is one account to choose from.
    return all(other is account or not live(m, other.windows) for other in m.state.accounts.values())


def _outranks(m: Moment, theirs: Window, ours: Window) -> bool:
    if not theirs.is_live(m.now):
        return False
    if not ours.is_live(m.now):
        return theirs.knows_reset(m.now) or theirs.seen_at > ours.ends_at
    if theirs.seen_at - ours.seen_at > MAX_AGE_S:
        return True
    if theirs.knows_reset(m.now) and not same_window(theirs.ends_at, ours.ends_at):
        return False
    return theirs.used_pct > ours.used_pct and not readings.undoes_drop(ours, theirs.used_pct)


def ends_at(window: Window, now: float) -> float:
    """When to stop believing a window, even one whose reset is unknown."""
    return window.over_at if window.knows_reset(now) else max(window.seen_at + MAX_AGE_S, now + 1)


def live(m: Moment, found: Windows) -> Windows:
    return {name: window for name, window in found.items() if window.is_live(m.now)}
