"""Shares the headroom out among dispatchers, in agents."""

import math
from dataclasses import dataclass

from paced.core import accounts, ledger, room, sessions, usage, verdict
from paced.core.events import Acquire, EndLease
from paced.core.state import Account, Lease, Moment, Refusal
from paced.core.window import FIVE_HOUR, PACED_WINDOWS, WindowName

MAX_LEASES = 1000


@dataclass(frozen=True, slots=True)
class Grant:
    granted: int
    lease: str | None
    expires_at: float | None
    agent_pct: float  # five-hour points that an agent is taken to cost
    retry_at: float | None = None  # when more may be free, if fewer were granted than asked


def _leases(m: Moment, account: Account) -> list[Lease]:
    return [
        each for each in m.state.leases.values() if each.account == account.id and m.now < each.expires_at
    ]


def _fitting(m: Moment, account: Account) -> dict[WindowName, int]:
    """How many agents fit under the line of each window."""
    flying_usd = room.flying_usd(m, account)
    taken_pct = {
        each.window.name: each.window.used_pct
        + (ledger.unshown_usd(account, each.window.name) + flying_usd) * each.pct_per_usd
        for each in room.rooms(m, account)
    }
    fitting = {}
    for name in PACED_WINDOWS:
        headroom_pct = 100 - m.config.reserve_pct - taken_pct.get(name, 0.0)
        fitting[name] = max(0, math.floor(round(headroom_pct / ledger.agent_pct(account, name), 6)))
    return fitting


def free_agents(m: Moment, account: Account) -> int:
    """How many more agents fit under the line, beside those already leased."""
    ceiling = min(_fitting(m, account).values())
    if FIVE_HOUR not in usage.standing(m, account):
        ceiling = min(ceiling, 1)  # one agent goes: its first response brings a reading
    return max(0, ceiling - sum(each.agents for each in _leases(m, account)))


def _more_at(m: Moment, account: Account) -> float | None:
    """When a lease ends, or every window that is tightest has reset."""
    fitting = _fitting(m, account)
    tightest = [each for each in room.rooms(m, account) if fitting[each.window.name] == min(fitting.values())]
    reset = [max(usage.ends_at(each.window, m.now) for each in tightest)] if tightest else []
    return min(reset + [each.expires_at for each in _leases(m, account)], default=None)


def acquire(m: Moment, event: Acquire) -> Grant:
    account = accounts.ensure(m, event.caller)
    agent_pct, leases = ledger.agent_pct(account, FIVE_HOUR), m.state.leases
    if (same := leases.get(event.lease)) and m.now < same.expires_at:
        return Grant(same.agents, event.lease, same.expires_at, agent_pct)
    if len(leases) >= MAX_LEASES:
        raise Refusal(f"{MAX_LEASES} leases are open, which is the limit; release some, or shorten --ttl")
    if not sessions.is_paced(m, event.caller):
        return Grant(event.agents, None, None, agent_pct)
    granted = 0 if m.state.hold_all else min(event.agents, free_agents(m, account))
    if event.alone:
        granted = min(granted, int(verdict.of_account(m, account).verdict == "GO"))
    retry_at = _more_at(m, account) if granted < event.agents and not m.state.hold_all else None
    if not granted:
        return Grant(0, None, None, agent_pct, retry_at)
    leases[event.lease] = Lease(account.id, granted, m.now + event.ttl_s)
    m.changed = m.durable = True
    return Grant(granted, event.lease, m.now + event.ttl_s, agent_pct, retry_at)


def end(m: Moment, event: EndLease) -> bool:
    if m.state.leases.pop(event.lease, None) is None:
        return False
    m.changed = m.durable = True
    return True


def expire(m: Moment) -> None:
    for key in [key for key, lease in m.state.leases.items() if m.now >= lease.expires_at]:
        del m.state.leases[key]
        m.changed = True
