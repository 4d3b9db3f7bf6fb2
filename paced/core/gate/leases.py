"""Shares free room out among dispatchers, in agents. A lease keeps its room until its holder has spent it."""

import math

from msgspec import Struct
from msgspec.structs import replace

from paced.core import sessions
from paced.core.effects import Changed
from paced.core.events import Acquire, Load
from paced.core.gate import headroom
from paced.core.gate.headroom import Headroom
from paced.core.outlook import line
from paced.core.outlook.line import Claim
from paced.core.state import Account, Lease, Moment, Refusal, Session
from paced.core.usage import accounts, pricing, rates
from paced.core.windows import SHARED_WINDOWS

MAX_LEASES = 1000


class Grant(Struct, frozen=True):
    granted: int
    lease: str | None
    expires_at: float | None
    agent_pct: float  # what an agent is taken to cost in the account's shortest window
    retry_at: float | None = None  # when more may be free, if fewer were granted than asked


def free_agents(m: Moment, account: Account, claim: Claim) -> tuple[int, float | None]:
    """How many more agents fit under the line, and when that may grow."""
    found, claim = headroom.leases(m, account), replace(claim, session=None)
    later = [each.expires_at for each in found]
    rooms = Headroom(m, account).rooms(claim)
    if not rooms:  # one agent goes, and its first response brings a reading
        return int(not found), min(later, default=None)
    costs = [(room, pricing.agent_pct(account, room.window.name)) for room in rooms]
    count = max(0, min(math.floor(round(room.free_pct / pct, 6)) for room, pct in costs))
    more_at = max(
        line.rises_at(m, account, room.window, claim, room.line_pct - room.free_pct + (count + 1) * pct)
        for room, pct in costs
        if round(room.free_pct / pct, 6) < count + 1
    )
    return count, min([more_at, *later])


def acquire(m: Moment, event: Acquire, most: int) -> Grant:
    account, leases = accounts.ensure(m, event.caller), m.state.leases
    agent_pct = pricing.agent_pct(account, accounts.shortest_name(account, m.now))
    if (same := leases.get(event.lease)) and m.now < same.expires_at:
        return Grant(same.agents, event.lease, same.expires_at, agent_pct)
    if len(leases) >= MAX_LEASES:
        raise Refusal(f"{MAX_LEASES} leases are open, which is the limit; release some, or shorten --ttl")
    if not sessions.is_paced(m, event.caller):
        return Grant(event.agents, None, None, agent_pct)
    free, more_at = (0, None) if m.state.hold_all else free_agents(m, account, line.claim_of(m, event.caller))
    granted = min(free, most)
    retry_at = more_at if granted < event.agents else None
    if not granted:
        return Grant(0, None, None, agent_pct, retry_at)
    costs = {name: pricing.agent_pct(account, name) for name in SHARED_WINDOWS}
    leases[event.lease] = Lease(account.id, granted, m.now + event.ttl_s, costs, m.now, event.caller.session)
    return Grant(granted, event.lease, m.now + event.ttl_s, agent_pct, retry_at)


def _held_by(m: Moment, session: Session) -> list[Lease]:
    return [
        each for each in m.state.leases.values() if session.id == each.holder or session.id in each.members
    ]


def join(m: Moment, session: Session) -> None:
    """The runs that a holder starts are its agents. A script has no session, so the next runs are taken for its own."""
    account = accounts.of_session(m, session) if m.state.leases and session.caller.headless else None
    for lease in headroom.leases(m, account) if account and not _held_by(m, session) else []:
        is_next = (
            lease.holder is None
            and lease.granted_at <= session.started_at
            and len(lease.members) < lease.agents
        )
        if is_next or (lease.holder and lease.holder == session.caller.parent):
            lease.members.append(session.id)
            return


def charge(m: Moment, session: Session, load: Load) -> None:
    """Spend comes off the session's oldest lease that still has room."""
    for lease in _held_by(m, session):
        account = m.state.accounts.get(lease.account)
        if account and any(
            rates.points(account.rates, name, lease.load) < lease.agents * pct
            for name, pct in lease.agent_pct.items()
        ):
            lease.load = rates.combine(lease.load, load)
            return


def end(m: Moment, key: str) -> bool:
    return m.state.leases.pop(key, None) is not None


def expire(m: Moment) -> None:
    for key in [key for key, lease in m.state.leases.items() if m.now >= lease.expires_at]:
        del m.state.leases[key]
        m.effects.append(Changed())
