"""Tells accounts apart. No payload names one, so the config directory and the weekly reset stand in."""

from paced.core import sessions
from paced.core.events import Caller, Readings
from paced.core.state import Account, Moment, Session
from paced.core.usage import readings as merging
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, WindowName, same_window

MAX_ACCOUNTS = 64
MAX_DIRECTORIES = 64


def _candidates(m: Moment, caller: Caller) -> list[Account]:
    """The accounts that this caller could be on, the most recently active first."""
    accounts = m.state.accounts.values()
    found = [each for each in accounts if caller.account and each.name == caller.account]
    found = found or [
        each
        for each in accounts
        if caller.directory in each.directories and not (caller.account and each.name)
    ]
    return sorted(found, key=lambda each: -each.active_at)


def find(m: Moment, caller: Caller) -> Account | None:
    """The caller's own account or, if it has no reading of its own, its directory's most recently active."""
    session = m.state.sessions.get(caller.session or "")
    if session and session.account in m.state.accounts:
        return m.state.accounts[session.account]
    return next(iter(_candidates(m, caller)), None)


def of_session(m: Moment, session: Session) -> Account | None:
    return find(m, session.caller) if sessions.is_subscribed(session) else None


def shortest_name(account: Account, now: float) -> WindowName:
    window = merging.shortest(account, now)
    return window.name if window else FIVE_HOUR


def is_new(m: Moment, session: Session) -> bool:
    """Whether this step has brought the first reading of the session's account."""
    account = m.state.accounts.get(session.account or "")
    return account is not None and any(
        len(each.samples) == 1 and each.seen_at == m.now for each in account.windows.values()
    )


def ensure(m: Moment, caller: Caller) -> Account:
    return find(m, caller) or _create(m, caller)


def _create(m: Moment, caller: Caller) -> Account:
    accounts = m.state.accounts
    if len(accounts) >= MAX_ACCOUNTS:
        del accounts[min(accounts.values(), key=lambda each: each.active_at).id]
    # Not a counter: history outlives the state file, and must not join strangers.
    stem = (caller.account or caller.directory)[:6]
    ids = (f"{stem}-{int(m.now) + offset:x}" for offset in range(MAX_ACCOUNTS + 1))
    account = Account(next(each for each in ids if each not in accounts), caller.account, [caller.directory])
    accounts[account.id] = account
    return account


def weekly_reset_at(account: Account, now: float) -> float | None:
    window = account.windows.get(SEVEN_DAY)
    return window.resets_at if window and window.is_live(now) else None


def bind(m: Moment, session: Session, readings: Readings, fresh: bool) -> Account:
    """Put a session on the account that its readings name."""
    caller, before = session.caller, find(m, session.caller)
    account = before
    if (week := readings.get(SEVEN_DAY)) and week.resets_at is not None:
        resets = [(each, weekly_reset_at(each, m.now)) for each in ([before] if before else [])]
        resets += [(each, weekly_reset_at(each, m.now)) for each in _candidates(m, caller)]
        matches = [each for each, at in resets if at is not None and same_window(at, week.resets_at)]
        account = next(iter(matches or [each for each, at in resets if at is None]), None)
    is_new = account is None
    account = account or _create(m, caller)
    if fresh and before and account is not before and (is_new or session.account):
        _unsettle_siblings(m, session, before)
    if fresh or before is None or before is account:
        account.active_at = m.now if fresh or not account.active_at else account.active_at
    account.name = account.name or caller.account
    if caller.directory not in account.directories:
        account.directories = [*account.directories[1 - MAX_DIRECTORIES :], caller.directory]
    sessions.put_on(session, account.id)
    return account


def _unsettle_siblings(m: Moment, mover: Session, left: Account) -> None:
    """A `/login` moves a whole directory, but a held session cannot find that out while it is held."""
    for ticket in m.state.waiting.values():
        sibling = m.state.sessions[ticket.session]
        if sibling.account == left.id and sibling.caller.directory == mover.caller.directory:
            sessions.put_on(sibling, None)
