"""Decides which account a reading comes from. No response names one, so its windows have to.

Two logins differ in their weekly resets, or at least in their figures. But the provider can also move or empty an
account's windows. Where that is plausible the account keeps its identity, and its former windows are put aside.
If a fresh reading then matches those, there were two logins after all, and the account is split.
"""

import copy
import math

from msgspec.structs import replace

from paced.core import sessions
from paced.core.events import Readings
from paced.core.state import Account, Moment, Session
from paced.core.usage import accounts
from paced.core.usage.readings import WELL_BELOW_PCT, take_back
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, Reading, Window, WindowName, same_window

MAX_DIRECTORIES = 64
OTHER_RESET_PCT = 100.0  # a different reset time counts as much as this many points of difference
EMPTY_PCT = 2.0
LEAP_PCT = 20.0


def bind(m: Moment, session: Session, readings: Readings, begun_at: float | None) -> Account:
    """Put a session on the account that its readings name. They are fresh if it is known when their request began."""
    fresh = begun_at is not None
    caller, before = session.caller, accounts.find(m, session.caller)
    known = [each for each in [before, *accounts.candidates(m, caller)] if each]
    if caller.account:  # a name of the user's is not given to an account whose figures are plainly another's
        known = [each for each in known if each.name or _distance(m, each.windows, readings) < LEAP_PCT]
    later = (each for each in known if (begun_at or 0.0) >= each.former.at)
    if both := next((each for each in later if fresh and _is_former(m, each, readings)), None):
        account = _split(m, both, session)
    else:
        account = _choose(m, session, known, readings, fresh) or accounts.create(m, caller)
    if fresh and before and account is not before and (not account.windows or session.account):
        _unsettle_siblings(m, session, before)
    if fresh or (not account.active_at and before in (None, account)):
        account.active_at = m.now
    account.name, account.label = account.name or caller.account, caller.label or account.label
    if caller.directory not in account.directories:
        account.directories = [*account.directories[1 - MAX_DIRECTORIES :], caller.directory]
    sessions.put_on(session, account.id)
    return account


def _live(m: Moment, windows: dict[WindowName, Window], readings: Readings) -> list[tuple[Window, Reading]]:
    return [
        (windows[name], each)
        for name, each in readings.items()
        if name in windows and windows[name].is_live(m.now)
    ]


def _is_same(window: Window, reading: Reading) -> bool:
    return same_window(window.ends_at, reading.resets_at or 0.0)


def _distance(m: Moment, windows: dict[WindowName, Window], readings: Readings) -> float:
    pairs = _live(m, windows, readings)
    return sum(
        abs(old.used_pct - new.used_pct) if _is_same(old, new) else OTHER_RESET_PCT for old, new in pairs
    )


def _choose(
    m: Moment, session: Session, known: list[Account], readings: Readings, fresh: bool
) -> Account | None:
    week = {name: each for name, each in readings.items() if name == SEVEN_DAY}
    weeks = [(each, _live(m, each.windows, week)) for each in known]
    if matches := [each for each, pairs in weeks if pairs and _is_same(*pairs[0])]:
        return min(
            matches,
            key=lambda each: (
                _distance(m, each.windows, readings) - WELL_BELOW_PCT * (each.id == session.account)
            ),
        )
    unopposed = (each for each, pairs in weeks if not pairs)
    moved = (each for each, pairs in weeks[:1] if pairs and fresh and _has_moved(m, each, readings))
    return next(unopposed, None) or next(moved, None)


def _has_moved(m: Moment, account: Account, readings: Readings) -> bool:
    """Whether a week with another reset can be this account's own, moved or started afresh by the provider."""
    old, new = account.windows[SEVEN_DAY], readings[SEVEN_DAY]
    began_since = (new.resets_at or 0.0) - old.kind.length_s >= old.seen_at - 3600
    hours = _live(m, account.windows, {name: each for name, each in readings.items() if name == FIVE_HOUR})
    # The five hours go on from where they were, and the week has risen by no more than they have.
    risen_pct = max((each.used_pct - window.used_pct for window, each in hours), default=0.0)
    hours_go_on = all(_is_same(*pair) for pair in hours) and risen_pct >= -WELL_BELOW_PCT
    is_alike = abs(new.used_pct - old.used_pct) <= EMPTY_PCT + max(0.0, risen_pct) / 2
    is_alike = hours_go_on and (is_alike or (bool(hours) and risen_pct <= WELL_BELOW_PCT))
    return began_since or new.used_pct <= EMPTY_PCT or is_alike


def _is_former(m: Moment, account: Account, readings: Readings) -> bool:
    pairs = _live(m, account.former.windows, readings)
    fits = all(_is_same(old, new) and old.used_pct - 1 <= new.used_pct for old, new in pairs)
    now_off = _distance(m, account.windows, {old.name: new for old, new in pairs})
    return bool(pairs) and fits and now_off > LEAP_PCT + _distance(m, account.former.windows, readings)


def _split(m: Moment, account: Account, returning: Session) -> Account:
    """The account gets its former windows back, and those who have reported since get an account of their own."""
    other = accounts.create(m, returning.caller)
    other.name, other.label, other.directories = account.name, account.label, list(account.directories)
    other.active_at, other.rates = account.active_at, copy.deepcopy(account.rates)
    other.clock = replace(account.clock)
    for session in m.state.sessions.values():
        if session.account == account.id and (session.feed.read_at or -math.inf) >= account.former.at:
            sessions.put_on(session, other.id)
    take_back(account, other)
    return account


def _unsettle_siblings(m: Moment, mover: Session, left: Account) -> None:
    """A `/login` moves a whole folder, so the sessions that are held in it have to find their account again."""
    for ticket in m.state.waiting.values():
        sibling = m.state.sessions[ticket.session]
        if sibling.account == left.id and sibling.caller.directory == mover.caller.directory:
            sessions.put_on(sibling, None)
