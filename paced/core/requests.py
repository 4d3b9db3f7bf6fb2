"""The life of one request: asked for, granted or held, then reported, withdrawn or forgotten."""

from dataclasses import dataclass
from typing import Literal

from paced.core import accounts, budgets, gate, guard, intake, ledger, room, sessions
from paced.core.config import Effort
from paced.core.effects import Wake, WindowReset
from paced.core.events import MAIN, Admit, Report, Withdraw
from paced.core.guard import Advice
from paced.core.state import Hold, Moment, Refusal, Session, Ticket

MAX_WAITERS = 2000
WAITING_TTL_S = 60.0  # a waiter asks again at least every 30 s
UNCOLLECTED_TTL_S = 30.0
FLYING_TTL_S = {"mod": 900.0, "hook": 60.0}  # a hook never reports
SILENT_AGENT_S = 900.0  # longer than a tool call or a stall may last
SHORT_CACHE_S = 300.0
SHORT_CACHE_WEIGHT, LONG_CACHE_WEIGHT = 1.25, 2.0  # a token written to the cache, against an uncached one


@dataclass(frozen=True, slots=True)
class Admission:
    action: Literal["go", "wait", "stop"]
    hold: Hold | None = None
    ask: bool = False  # put the question to the person
    effort_cap: Effort | None = None
    advice: tuple[Advice, ...] = ()


@dataclass(frozen=True, slots=True)
class Receipt:
    retry: bool = False  # ask again, and send the same request when it is granted
    advice: tuple[Advice, ...] = ()
    began_credits: bool = False


def ticket_key(session: str | None, agent: str) -> str:
    """An agent has one request at a time, so its next ask settles a ticket whose report was lost."""
    return f"{session}/{agent}"


def admit(m: Moment, event: Admit) -> Admission:
    state, key = m.state, ticket_key(event.caller.session, event.agent)
    session = sessions.touch(m, event.caller)
    if event.route == "hook" and session.route == "mod":
        return Admission("go")
    session.route, session.ended, m.changed = event.route, False, True
    intake.spend(m, session, event.cost_usd)
    budgets.adopt(m, session)
    budgets.size(m, session)

    ticket = state.flying.get(key) or state.waiting.get(key)
    if ticket is None or ticket.request != event.request or (ticket.collected and event.route == "hook"):
        ticket = _enter(m, key, event, session)
    ticket.asked_at = m.now
    if key in state.flying:
        ticket.collected = sessions.agent(session, event.agent).busy = True
        cap = m.config.effort_cap if ticket.budgets else None
        advice = guard.advise(m, session, event.agent) if event.route == "hook" else ()
        return Admission("go", effort_cap=cap, advice=advice)
    hold = ticket.hold
    if hold and hold == session.stop:
        del state.waiting[key]
        return Admission("stop", hold)
    asks = session.caller.terms.at_reserve == "ask" and session.caller.attended
    return Admission("wait", hold, ask=asks and hold is not None and hold.reason == "reserve")


def _enter(m: Moment, key: str, event: Admit, session: Session) -> Ticket:
    state = m.state
    crowded = key not in state.waiting and len(state.waiting) >= MAX_WAITERS
    if crowded and sessions.priority(m, session) != "foreground":
        raise Refusal(f"{MAX_WAITERS} requests are waiting, which is the limit")
    state.flying.pop(key, None)
    agent = sessions.agent(session, event.agent)
    agent.busy = False
    ticket = Ticket(session.id, event.agent, event.request, event.route, m.now, m.now)
    ticket.held_until_at = event.held_until_at
    tokens = event.context_tokens or agent.context_tokens
    price = state.prices.get(event.model or "", ledger.PRIOR_USD_PER_TOKEN)
    weight = SHORT_CACHE_WEIGHT if event.cache_ttl_s <= SHORT_CACHE_S else LONG_CACHE_WEIGHT
    ticket.rebuild_usd = tokens * weight * price
    if agent.model != event.model:
        agent.model, agent.last_at = event.model, None
    if agent.last_at is None and not tokens:
        ticket.opening = f"{event.model} {'main' if event.agent == MAIN else 'subagent'}"
    ticket.cold_at = 0.0 if agent.last_at is None else agent.last_at + event.cache_ttl_s
    state.waiting[key] = ticket
    if not gate.try_alone(m, key, ticket, session):
        gate.schedule(m)
    return ticket


def report(m: Moment, event: Report) -> Receipt:
    key = ticket_key(event.caller.session, event.agent)
    session = sessions.touch(m, event.caller)
    session.route, m.changed = "mod", True
    agent = sessions.agent(session, event.agent)
    if event.request and agent.reported == event.request:  # delivered twice: by socket, and by inbox
        return Receipt(retry=event.refused and _may_retry(session, event.agent))
    agent.reported = event.request
    ticket = m.state.flying.get(key)
    if ticket and ticket.request == event.request:
        del m.state.flying[key]
    else:
        ticket = None
    was_on_credits, account_before = session.on_credits, session.account
    intake.report(m, session, event, ticket)
    budgets.size(m, session)
    agent.refusals, agent.refused_at = (agent.refusals + 1, m.now) if event.refused else (0, 0.0)
    retry = event.refused and _may_retry(session, event.agent)
    if event.refused and not retry:
        agent.refusals = 0
        note_refusal(m, session)
    # An ordinary report frees no held request at once, and a full pass for each would not scale.
    upset = session.account != account_before or any(isinstance(each, WindowReset) for each in m.effects)
    if gate.has_queue(m) or (upset and m.state.waiting):
        gate.schedule(m)
    advice = guard.advise(m, session, event.agent) if event.continues else ()
    return Receipt(retry, advice, session.on_credits and not was_on_credits)


def _may_retry(session: Session, agent: str) -> bool:
    """An interactive main thread is left to Claude Code's own auto-continue."""
    ours = agent != MAIN or session.caller.headless
    return (
        ours and sessions.is_subscribed(session) and session.agents[agent].refusals <= len(gate.RETRY_WAITS_S)
    )


def note_refusal(m: Moment, session: Session) -> None:
    """Record the session as stopped. The meter stays as it is: refusals below 100 happen."""
    if not sessions.is_subscribed(session):  # an API key's rate limit is no usage limit
        return
    account = accounts.find(m, session.caller)
    rooms = room.rooms(m, account) if account else []
    full = room.longest([room.hold_for(m, each) for each in rooms if each.window.used_pct >= 100])
    gate.stop(m, session, full or Hold("retry"))


def withdraw(m: Moment, event: Withdraw) -> None:
    session = sessions.touch(m, event.caller)
    intake.spend(m, session, event.cost_usd)
    key = ticket_key(session.id, event.agent)
    m.state.waiting.pop(key, None)
    m.state.flying.pop(key, None)
    if agent := session.agents.get(event.agent):
        agent.busy = False
    if event.done and event.agent != MAIN:
        retire(m, session, event.agent)
    m.changed = True
    gate.schedule(m)


def awaits_subagents(m: Moment, session: Session) -> bool:
    """Whether a main thread without the mod should keep its turn open while its subagents run.

    Ten minutes after that turn, `claude -p` abandons them and exits 0. The hook itself gives way to any input
    for the main thread, such as a subagent's end, so silence is only a backstop.
    """
    is_active = session.hold is not None or not m.older(session.active_at, SILENT_AGENT_S)
    return session.caller.headless and sessions.is_subscribed(session) and is_active


def retire(m: Moment, session: Session, agent_id: str) -> None:
    """Learn what an agent costs from one that has finished."""
    agent = session.agents.get(agent_id)
    account = m.state.accounts.get(session.account or "")
    if agent and account and agent.spent_usd > 0:
        ledger.count(account.agents, agent.spent_usd)
        agent.spent_usd = 0.0


def expire(m: Moment) -> None:
    state = m.state
    for key in [key for key, ticket in state.waiting.items() if m.older(ticket.asked_at, WAITING_TTL_S)]:
        del state.waiting[key]
        m.effects.append(Wake(key))
        m.changed = True
    for key, ticket in list(state.flying.items()):
        if m.older(ticket.granted_at, FLYING_TTL_S[ticket.route] if ticket.collected else UNCOLLECTED_TTL_S):
            del state.flying[key]
            m.changed = True
