"""Finds a caller's account: its own once it has a reading, and until then its folder's or its name's."""

from paced.core import sessions
from paced.core.events import Caller
from paced.core.state import Account, Moment, Session, Ticket
from paced.core.usage import readings as merging
from paced.core.windows import FIVE_HOUR, WindowName

MAX_ACCOUNTS = 64


def candidates(m: Moment, caller: Caller) -> list[Account]:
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
    return next(iter(candidates(m, caller)), None)


def of_session(m: Moment, session: Session) -> Account | None:
    return find(m, session.caller) if sessions.is_subscribed(session) else None


def shortest_name(account: Account, now: float) -> WindowName:
    window = merging.shortest(account, now)
    return window.name if window else FIVE_HOUR


def flying(m: Moment, account: Account) -> list[Ticket]:
    return [each for each in m.state.flying.values() if each.account == account.id]


def is_new(m: Moment, session: Session) -> bool:
    """Whether this step has brought the first reading of the session's account."""
    account = m.state.accounts.get(session.account or "")
    return account is not None and any(
        len(each.samples) == 1 and each.seen_at == m.now for each in account.windows.values()
    )


def ensure(m: Moment, caller: Caller) -> Account:
    return find(m, caller) or create(m, caller)


def create(m: Moment, caller: Caller) -> Account:
    accounts = m.state.accounts
    if len(accounts) >= MAX_ACCOUNTS:
        del accounts[min(accounts.values(), key=lambda each: each.active_at).id]
    # Not a counter: history outlives the state file, and must not join strangers.
    stem = (caller.account or caller.directory)[:6]
    ids = (f"{stem}-{int(m.now) + offset:x}" for offset in range(MAX_ACCOUNTS + 1))
    account = Account(next(each for each in ids if each not in accounts), caller.account, [caller.directory])
    accounts[account.id] = account
    return account
