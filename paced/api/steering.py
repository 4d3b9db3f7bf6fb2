"""Methods by which people and dispatchers steer: holds, the share, priorities, budgets and leases."""

import os
from typing import Annotated

from msgspec import Meta

from paced.api import planning, views
from paced.api.call import Call, Name, Params
from paced.api.planning import PlanParams
from paced.claude import budget_spec, environment
from paced.core import events as ev
from paced.core import sessions
from paced.core.config import Priority
from paced.core.gate import budgets, leases, meter
from paced.core.state import Account, Refusal
from paced.core.windows import SEVEN_DAY
from paced.shapes import Affected, Allowed, Budgets, Leased, LeaseEnded
from paced.words import week as week_text
from paced.words.amounts import clock
from paced.words.notices import among_several

MAX_AGENTS = 1000
MAX_LISTED = 10
MAX_TTL_S = 7 * 86400


class HoldParams(Params):
    session: Annotated[str | None, Meta(description="A session's id, or the start of it.")] = None
    all: bool = False


class ReleaseParams(HoldParams):
    spend: Annotated[bool, Meta(description="Spend the reserve until the reset, even if not held now.")] = (
        False
    )
    own_directory: Annotated[bool, Meta(description="Only under the caller's Claude config directory.")] = (
        False
    )


class PriorityParams(Params):
    session: str
    priority: Annotated[Priority | None, Meta(description="Null: automatic.")] = None


class AllowParams(PlanParams, kw_only=True):
    points: Annotated[float, Meta(ge=0, le=100, description="0 takes back all that was allowed.")]


class BudgetParams(Params):
    spec: Annotated[str | None, Meta(description="Such as `$3`, `10% 5h` or `off`. Null only shows.")] = None
    session: str | None = None
    pool: str | None = None


class AcquireParams(Params):
    agents: Annotated[int, Meta(ge=1, le=MAX_AGENTS)]
    ttl_s: Annotated[float, Meta(gt=0, le=MAX_TTL_S)] = 1800.0
    key: Annotated[Name | None, Meta(description="Calls with one key share one lease.")] = None


class EndLeaseParams(Params):
    lease: str


def _target(params: HoldParams) -> str | None:
    if params.all == (params.session is not None):
        raise Refusal("name one session, or all")
    return params.session


def _count(ids: list[str]) -> str:
    return f"session {ids[0][:8]}" if len(ids) == 1 else f"{len(ids)} sessions"


def hold(call: Call, params: HoldParams) -> Affected:
    """Hold one session, or all, at the next request."""
    ids = call.apply(ev.HoldByHand(_target(params)))
    later = ", and any that start later," if params.all else ""
    text = f"Holding {_count(ids)}{later} until `paced release`, or until someone types a prompt there."
    return Affected(ids, call.source, text=text)


def release(call: Call, params: ReleaseParams) -> Affected:
    """Lift the holds that are there. A named session that is held at the reserve may spend it until the reset."""
    (caller, speaker), m = call.identify(params), call.m
    directory, held_all = caller.directory if params.own_directory else None, m.state.hold_all
    ids = call.apply(ev.Release(_target(params), params.spend, directory))
    lines = [f"Released {_count(ids)}."] if ids else []
    lines += ["New sessions are no longer held."] if held_all and not m.state.hold_all and not ids else []
    asked = [sessions.named(m, params.session)] if params.session else m.state.sessions.values()
    still = [
        (each, hold)
        for each in asked
        if (hold := each.hold or each.stop) and (params.session or sessions.is_present(m, each))
        if directory in (None, each.caller.directory)
    ]
    lines += [speaker.still_held(*each) for each in still[:MAX_LISTED]]
    lines += (
        [f"So are {len(still) - MAX_LISTED} more; `paced status` lists them."] if still[MAX_LISTED:] else []
    )
    return Affected(ids, call.source, text="\n".join(lines) or "Nothing was held.")


def allow(call: Call, params: AllowParams) -> Allowed:
    """Add to the agents' share of the week, until its reset."""
    m, account = call.m, planning.chosen_account(call, params) or Account("")
    call.apply(ev.Allow(account.id, params.points))
    window, zone = account.windows[SEVEN_DAY], params.env.get("TZ")
    week = planning.view(m, account, window, zone)
    text = week_text.allowed(
        week, params.points, clock(window.ends_at, m.now, zone), among_several(m, account)
    )
    return Allowed(week.allowed_pct, week.left_pct, window.ends_at, call.source, text=text)


def set_priority(call: Call, params: PriorityParams) -> Affected:
    """Set a session's priority."""
    call.apply(ev.SetPriority(params.session, params.priority))
    session = sessions.named(call.m, params.session)
    automatic = "" if params.priority else " (automatic)"
    return Affected(
        [session.id], call.source, text=f"Priority is {sessions.priority(call.m, session)}{automatic}."
    )


def budget(call: Call, params: BudgetParams) -> Budgets:
    """Set, remove or show the budget of a pool or a session. With neither, show them all."""
    m, pool = call.m, environment.pool_name(params.pool or "") or None
    session_id = params.session or (None if pool else call.identify(params)[0].session)
    if params.spec is not None:
        if not (pool or session_id):
            raise Refusal("say whose budget this is: a session's (--session ID) or a pool's (--pool NAME)")
        try:
            spec = budget_spec.parse_or_off(params.spec)
        except ValueError as error:
            raise Refusal(str(error)) from None
        call.apply(ev.SetBudget(spec, session_id, pool))
    if pool:
        found = {f"pool {pool}": view for view in views.pools(m) if view.pool == pool}
    else:
        chosen = [sessions.named(m, session_id)] if session_id else list(m.state.sessions.values())
        found = {} if session_id else {f"pool {view.pool}": view for view in views.pools(m)}
        for session in chosen:
            for key in budgets.keys(m, session):
                view = views.budget(meter.read(m, key, session))
                found.setdefault(f"pool {view.pool}" if view.pool else f"session {session.id[:8]}", view)
    lines = [f"{owner}: {view.text}; tier {view.tier}" for owner, view in found.items()]
    return Budgets(list(found.values()), text="\n".join(lines) or "No budget is set.")


def acquire(call: Call, params: AcquireParams) -> Leased:
    """Lease room for up to this many agents, outside the reserve."""
    (caller, speaker), key = call.identify(params), params.key or os.urandom(8).hex()
    grant: leases.Grant = call.apply(
        ev.Acquire(caller, key, params.agents, params.ttl_s, call.source != "daemon")
    )
    parts = [f"granted {grant.granted} of {params.agents}"]
    if grant.lease and grant.expires_at:
        parts.append(f"lease {grant.lease} until {clock(grant.expires_at, call.m.now, params.env.get('TZ'))}")
    if not grant.granted and call.m.state.hold_all:
        parts.append("`paced hold` was run")
    if grant.retry_at:
        parts.append(f"more may be free at {clock(grant.retry_at, call.m.now, params.env.get('TZ'))}")
    parts += [f"paced ignores {each}" for each in speaker.problems]
    text = "; ".join(parts + ([call.source_note] if call.source_note else []))
    return Leased(
        grant.granted,
        grant.lease,
        grant.expires_at,
        grant.retry_at,
        round(grant.agent_pct, 3),
        call.source,
        text=text,
    )


def end_lease(call: Call, params: EndLeaseParams) -> LeaseEnded:
    """End a lease. Ending one that has expired is harmless."""
    released = call.apply(ev.EndLease(params.lease[:128]))
    return LeaseEnded(released, text="Released." if released else "No such lease is open.")
