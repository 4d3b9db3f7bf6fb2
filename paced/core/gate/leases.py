"""Shares free room out among dispatchers, in agents. A lease keeps its room until its holder has spent it."""

import math

from msgspec import Struct
from msgspec.structs import replace

from paced.core import sessions
from paced.core.effects import Changed
from paced.core.events import Acquire, Load
from paced.core.gate import exceptions, headroom
from paced.core.gate.headroom import Headroom
from paced.core.outlook import line
from paced.core.outlook.line import Claim
from paced.core.state import Account, Lease, Moment, Part, Refusal, Session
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
    closure, claim = headroom.closure(m, account), exceptions.claim_of(m, event.caller)
    free, more_at = (0, closure.until_at) if closure else free_agents(m, account, claim)
    granted = min(free, most)
    retry_at = more_at if granted < event.agents else None
    if not granted:
        return Grant(0, None, None, agent_pct, retry_at)
    costs = {name: pricing.agent_pct(account, name) for name in SHARED_WINDOWS}
    holder = event.caller.session
    parts = [Part(granted, [holder])] if holder else []
    leases[event.lease] = Lease(account.id, granted, m.now + event.ttl_s, costs, m.now, holder, parts)
    return Grant(granted, event.lease, m.now + event.ttl_s, agent_pct, retry_at)


def _parts(found: list[Lease], session_id: str | None) -> list[tuple[Lease, Part]]:
    return [(lease, part) for lease in found for part in lease.parts if session_id in part.sessions]


def join(m: Moment, session: Session) -> None:
    """The runs that a holder starts share its part. A script has no session, so the next agents are taken for its own.

    Those may be a stranger's, so each gets one agent's room and leaves the rest alone.
    """
    account = accounts.of_session(m, session) if m.state.leases and not session.caller.attended else None
    found = headroom.leases(m, account) if account else []
    for _, part in _parts(found, session.caller.parent):
        if session.id not in part.sessions:
            part.sessions.append(session.id)
    for lease in [each for each in found if each.untaken and each.granted_at <= session.started_at]:
        own, known = _parts(found, session.id), m.state.sessions
        family = {each for _, part in own for each in part.sessions if each in known} | {session.id}
        wanted = sum(len(known[each].agents) for each in family) - sum(part.agents for _, part in own)
        if wanted <= 0 or any(each.holder for each, _ in own):
            return
        if not _parts([lease], session.id):
            lease.parts.append(Part(0, [session.id]))
        _parts([lease], session.id)[0][1].agents += min(wanted, lease.untaken)


def charge(m: Moment, session: Session, load: Load) -> None:
    """Spend comes off the session's oldest part that still has room."""
    if not (account := accounts.of_session(m, session) if m.state.leases else None):
        return
    name = accounts.shortest_name(account, m.now)
    for lease, part in _parts(headroom.leases(m, account), session.id):
        if headroom.left_pct(account, lease, part, name):
            part.load = rates.combine(part.load, load)
            return


def end(m: Moment, key: str) -> bool:
    lease = m.state.leases.pop(key, None)
    return lease is not None and m.now < lease.expires_at


def expire(m: Moment) -> None:
    for key in [key for key, lease in m.state.leases.items() if m.state.believed_at >= lease.expires_at]:
        del m.state.leases[key]
        m.effects.append(Changed())
