"""Says whose points they were. This is the one record of that: history and the agents' share both come from it.

Readings say how many points went, and tokens say only who is the likelier to have spent them. So each rise of a
reading is shared out by the spend since the rise before, and a badly learned rate cannot make points appear. What that
spend cannot explain went elsewhere: on the web, on another machine, or before paced was there.
"""

import functools
import math
from collections.abc import Callable

from msgspec import Struct

from paced.core import presence, sessions
from paced.core.events import Load
from paced.core.state import Account, Moment, Session, UnreadSpend
from paced.core.usage import rates
from paced.core.windows import GAP_S, KINDS, SHARED_WINDOWS, WindowName

TOLERANCE = (
    2.0  # a rise may be this many times what local spend explains, or more while the rates are in doubt
)
EARLY_S = 180.0  # a reading can include requests that are reported this much later
MAX_SESSIONS = 256  # between two rises


class Rise(Struct, frozen=True):
    """Whose points a reading has shown."""

    since_at: float  # the reading before
    by_session_pct: dict[str, float] = {}
    agents_pct: float = 0.0  # the part of those that agents spent
    elsewhere_pct: float = 0.0


def charge(account: Account, session: Session, load: Load, by_agent: bool) -> None:
    """Take in local spend, which the next rise of each window will settle."""
    for name in account.windows or SHARED_WINDOWS:
        if any(KINDS[name].covers(model) for model in load):
            add(account.ledgers.setdefault(name, UnreadSpend()), session.id, load, by_agent)


def add(ledger: UnreadSpend, session: str, load: Load, by_agent: bool) -> None:
    ledger.unread[session] = rates.combine(ledger.unread.pop(session, {}), load)
    if by_agent:
        ledger.unread_agents = rates.combine(ledger.unread_agents, load)
    if len(ledger.unread) > MAX_SESSIONS:
        del ledger.unread[next(iter(ledger.unread))]


def unread_agents_pct(account: Account, name: WindowName) -> float:
    return (
        rates.points(account.rates, name, account.ledgers[name].unread_agents)
        if name in account.ledgers
        else 0.0
    )


def restart(account: Account, name: WindowName) -> None:
    account.ledgers[name] = UnreadSpend()


def read(m: Moment, account: Account, name: WindowName, rise_pct: float, since_at: float) -> Rise:
    """Take in the rise that a reading has just brought, which may be none."""
    ledger = account.ledgers.setdefault(name, UnreadSpend())
    if not (rise_pct or ledger.early_pct):
        return Rise(m.now)
    price = functools.partial(rates.points, account.rates, name)
    # A headless run without the mod reports no spend at all, so what is left unexplained is taken for its.
    if (unmetered := _unmetered(m, account, since_at)) and (
        usd_pct := price({rates.DOLLARS: rates.from_usd(1)})
    ):
        rest_usd = max(0.0, rise_pct - sum(map(price, ledger.unread.values()))) / usd_pct
        for session in unmetered:
            load = {rates.DOLLARS: rates.from_usd(rest_usd / len(unmetered))}
            add(ledger, session.id, load, presence.is_agents(m, session))
    doubt = rates.doubt(account.rates, name, account.spending.requests.load)
    return settle(ledger, price, rise_pct, since_at, m.now, max(TOLERANCE, math.exp(2 * doubt)))


def _unmetered(m: Moment, account: Account, since_at: float) -> list[Session]:
    return [
        each
        for each in m.state.sessions.values()
        if each.route == "hook" and (each.pause.granted_at or 0.0) >= since_at - EARLY_S
        if each.account in (None, account.id)
        and sessions.is_subscribed(each)
        and not sessions.brings_readings(each)
    ]


def settle(
    ledger: UnreadSpend,
    price: Callable[[Load], float],
    rise_pct: float,
    since_at: float,
    now: float,
    tolerance: float = TOLERANCE,
) -> Rise:
    """Set a rise against the unread spend. Either can come a little before the other."""
    estimates_pct = {session: price(load) for session, load in ledger.unread.items()}
    unread_pct, is_watched, elsewhere_pct = sum(estimates_pct.values()), abs(now - since_at) <= GAP_S, 0.0
    if abs(now - ledger.early_at) > EARLY_S:
        elsewhere_pct, ledger.early_pct, ledger.early_at = ledger.early_pct, 0.0, now
    most_pct = tolerance * unread_pct + 0.5 if is_watched else TOLERANCE * unread_pct  # 0.5 is for rounding
    local_pct = rise_pct if unread_pct and rise_pct <= most_pct else min(rise_pct, unread_pct)
    if is_watched:
        ledger.early_at = ledger.early_at if ledger.early_pct else now
        ledger.early_pct += rise_pct - local_pct
    else:
        elsewhere_pct += rise_pct - local_pct
    caught_up_pct = min(ledger.early_pct, max(0.0, unread_pct - local_pct))
    ledger.early_pct, local_pct = ledger.early_pct - caught_up_pct, local_pct + caught_up_pct
    if not local_pct:
        return Rise(since_at, elsewhere_pct=elsewhere_pct)
    scale = local_pct / unread_pct
    by_session_pct = {session: pct * scale for session, pct in estimates_pct.items()}
    rise = Rise(since_at, by_session_pct, min(local_pct, price(ledger.unread_agents) * scale), elsewhere_pct)
    kept = 1 - scale if scale * TOLERANCE < 1 else 0.0  # spend that is far above the rise has yet to show
    ledger.unread = {
        session: rates.combine({}, load, kept) for session, load in ledger.unread.items() if kept
    }
    ledger.unread_agents = rates.combine({}, ledger.unread_agents, kept) if kept else {}
    return rise
