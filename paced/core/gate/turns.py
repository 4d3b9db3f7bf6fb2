"""Keeps the tickets of requests that are waiting or in flight, and decides which go next.

Requests go in order of priority. Among equals, one whose prompt cache is about to expire goes first. Then come those
that have sat out a hold, the longest waiter first, and then the session that has spent least in the shortest window.

Requests that wait for their turn are judged again at each step. Held ones are judged when they ask, when their time
is up, or when something happens that could free them, so thousands can be held at no cost.
"""

import heapq

from msgspec.structs import replace

from paced.core import presence, sessions
from paced.core.config import PRIORITIES
from paced.core.effects import TURN, BudgetChanged, Changed, Wake
from paced.core.events import MAIN, Admit, write_weight
from paced.core.gate import budgets, checks, errands, exceptions, holds, probes, rules, waking
from paced.core.gate.headroom import Headroom, Room
from paced.core.gate.view import SILENT_S, Shortfall, View
from paced.core.outlook import line
from paced.core.outlook.line import Claim
from paced.core.state import Agent, Hold, Moment, Price, Session, SpendSoFar, Ticket
from paced.core.usage import accounts, intake, pricing, rates

MAX_WAITERS = 20_000
UNCOLLECTED_S = 10.0
FLYING_S = {
    "mod": 900.0,
    "hook": 60.0,
}  # how long a request counts unless it is reported, which a hook never does
COOLING_S = 60.0
LONG_S = 9.0
WAKING_AT_ONCE = 8


def key_of(session: str | None, agent: str) -> str:
    """An agent has one request at a time, so its next ask settles a ticket whose report was lost."""
    return f"{session}/{agent}"


def keys_of(m: Moment, session: Session) -> list[str]:
    return [
        key
        for tickets in (m.state.waiting, m.state.flying)
        for key in tickets
        if tickets[key].session == session.id
    ]


def is_flying(m: Moment, session: Session, but: str | None = None) -> bool:
    return any(key_of(session.id, name) in m.state.flying for name in session.agents if name != but)


def enter(m: Moment, session: Session, agent: Agent, event: Admit) -> None:
    state, key = m.state, key_of(session.id, event.agent)
    if key not in state.waiting and len(state.waiting) >= MAX_WAITERS and sessions.is_gated(m, session):
        raise sessions.FullError(f"{MAX_WAITERS} requests are waiting, which is the limit")
    state.flying.pop(key, None)
    state.next_up.pop(key, None)
    account, tokens = accounts.of_session(m, session), event.context_tokens or agent.context_tokens
    usd_per_token = state.prices.get(event.model or "", rates.USD_PER_TOKEN)
    is_opening = agent.last_at is None and not tokens
    is_lost = event.alone or not (account and account.windows)
    was_held = is_lost and (event.held_until_at is not None or event.held_for == "manual")
    state.waiting[key] = Ticket(
        session.id,
        event.agent,
        event.request,
        event.route,
        asked_at=m.now,
        since_at=m.now,
        model=event.model or (account and event.route == "hook" and account.spending.model) or rates.DOLLARS,
        context_tokens=tokens,
        cache_ttl_s=event.cache_ttl_s,
        cold_at=0.0 if agent.last_at is None else agent.last_at + event.cache_ttl_s,
        rebuild_usd=tokens * write_weight(event.cache_ttl_s) * usd_per_token,
        opening=f"{event.model} {'main' if event.agent == MAIN else 'subagent'}" if is_opening else None,
        held_before=Hold(event.held_for or "reserve", until_at=event.held_until_at) if was_held else None,
        siblings=sum(
            key_of(session.id, name) in state.flying or key_of(session.id, name) in state.waiting
            for name in session.agents
        ),
    )


def is_silent(m: Moment, ticket: Ticket) -> bool:
    return m.older(ticket.asked_at, SILENT_S)


def hear_again(m: Moment, ticket: Ticket) -> None:
    ticket.asked_at = m.now


def hear(m: Moment, key: str) -> tuple[Ticket, bool]:
    """The agent has asked, and is about to have its answer. Also returns whether it is to send a check."""
    ticket = m.state.flying.get(key) or m.state.waiting[key]
    if key in m.state.flying and not ticket.collected:
        ticket.collected = True
        m.effects.append(Changed())
    wants_check, ticket.wants_check = ticket.wants_check, False
    return ticket, wants_check


def drop(m: Moment, key: str) -> Ticket | None:
    m.state.next_up.pop(key, None)
    if ticket := m.state.waiting.pop(key, None):
        holds.note(m, m.state.sessions[ticket.session], ticket.agent, None)
    return m.state.flying.pop(key, ticket)


def drop_flying(m: Moment, session: Session) -> None:
    for agent in session.agents:
        m.state.flying.pop(key_of(session.id, agent), None)


def schedule(m: Moment, keys: list[str], may_have_room: bool) -> None:
    """Judge these waiting requests and, if room may have come free, those that are next up."""
    state, now = m.state, m.now
    headrooms: dict[str, Headroom] = {}
    due = {key: ticket for key in keys if (ticket := state.waiting.get(key))}
    for ticket in due.values():
        _rank(m, ticket)

    def place(ticket: Ticket) -> tuple[int, bool, bool, float, float]:
        priority, spent_pct = ticket.rank
        is_cooling = 0 <= ticket.cold_at - now < COOLING_S
        return (
            priority,
            not is_cooling,
            not ticket.was_held,
            0.0 if ticket.was_held else spent_pct,
            ticket.since_at,
        )

    judged = state.next_up | due if may_have_room else due
    stuck: set[tuple[str | None, str | None]] = (
        set()
    )  # an account, or one of its budgets, where a request waits
    for key in sorted(judged, key=lambda key: place(judged[key])):
        ticket = judged[key]
        if key not in due and ticket.hold and (ticket.account, ticket.hold.budget) in stuck:
            continue
        view = _view(m, ticket, headrooms)
        if view.is_gated and (
            (ticket.account, None) in stuck
            or any(
                each.hold
                and each.hold.short_of == "room"
                and each is not ticket
                and place(each) <= place(ticket)
                for each in (() if may_have_room else state.next_up.values())
                if each.account == ticket.account
            )
        ):
            view = replace(view, is_behind=True)
        ruling = rules.judge(view)
        if is_silent(m, ticket) and (ruling.hold is None or ruling.hold.is_turn):
            ruling = rules.Ruling(
                Hold(TURN, until_at=now + UNCOLLECTED_S)
            )  # it may be dead, so it must ask first
        if ruling.wants_check and view.headroom:
            checks.ask(m, view.session, view.headroom.account)
            ticket.wants_check = True
            m.effects.append(Wake(key))
        if ruling.hold is None:
            ticket.excused = ruling.excused
            _grant(key, view)
        elif _keep(m, key, ticket, view.session, ruling.hold):
            stuck.add((ticket.account, ruling.hold.budget))


def _rank(m: Moment, ticket: Ticket) -> None:
    """Work that somebody is waiting for goes right after the foreground, whatever its priority."""
    session, spent_pct = m.state.sessions[ticket.session], 0.0
    if account := accounts.of_session(m, session):
        siblings_pct = ticket.siblings * pricing.request_pct(account, accounts.shortest_name(account, m.now))
        spent_pct = intake.window_pct(m, session, account) + siblings_pct
    place = PRIORITIES.index(sessions.priority(m, session))
    is_awaited = (
        presence.is_yours(m, session.caller)
        or presence.is_errand(m, session)
        or exceptions.has_any_pass(m, session)
    )
    ticket.rank = (min(1, place) if is_awaited else 2 * place, spent_pct)


def _view(m: Moment, ticket: Ticket, headrooms: dict[str, Headroom]) -> View:
    session = m.state.sessions[ticket.session]
    agent, claim = session.agents.get(ticket.agent) or Agent(), line.claim_of(m, session.caller)
    if not sessions.is_subscribed(session):
        ticket.account, ticket.price = None, Price(is_cold=m.now > ticket.cold_at)
        return View(m, session, agent, ticket, claim)
    account = accounts.ensure(m, session.caller)
    headroom = headrooms.get(account.id) or headrooms.setdefault(account.id, Headroom(m, account))
    ticket.account, ticket.price = account.id, pricing.estimate(m, account, agent, ticket)
    rooms, is_gated = headroom.rooms(claim, ticket.model), sessions.is_gated(m, session)
    short = [each for room in rooms if is_gated for each in _shortfalls(headroom, room, claim, ticket)]
    return View(m, session, agent, ticket, claim, headroom, is_gated, rooms, short)


def _shortfalls(headroom: Headroom, room: Room, claim: Claim, ticket: Ticket) -> list[Shortfall]:
    need_pct = headroom.need_pct(room, claim, ticket)
    if need_pct <= room.free_pct:
        return []
    at_reserve = replace(room, line_pct=line.fixed_pct(headroom.m, claim, room.window))
    found = [Shortfall("plan", room, claim, need_pct)] if room.line_pct < at_reserve.line_pct else []
    if need_pct > at_reserve.free_pct:
        found.append(Shortfall("reserve", at_reserve, replace(claim, is_fixed=True), need_pct))
    return found


def _grant(key: str, view: View) -> None:
    m, session, ticket, headroom = view.m, view.session, view.ticket, view.headroom
    drop(m, key)
    holds.count_grant(m, session, bool(ticket.excused))
    ticket.alone_at_grant = None if is_flying(m, session) else session.pause.grants
    ticket.hold, ticket.granted_at, ticket.session_usd = None, m.now, session.feed.cost_usd
    ticket.budgets = budgets.keys(m, session)
    m.state.flying[key] = ticket
    if headroom:
        probes.count(view)
        if not sessions.brings_readings(session):
            load = intake.assume_request(m, session, headroom.account)
            errands.charge(m, headroom.account, ticket, load, {})
        headroom.add([ticket])
        ticket.spend_before = SpendSoFar(headroom.account.spending.load, len(headroom.flying))
    m.effects += [Wake(key), BudgetChanged()] if ticket.budgets else [Wake(key)]


def _keep(m: Moment, key: str, ticket: Ticket, session: Session, hold: Hold) -> bool:
    """Returns whether it is next up."""
    ticket.held_at = None if hold.is_turn or hold.short_of == "others" else ticket.held_at or m.now
    ticket.was_held |= not hold.is_turn
    ticket.is_final = is_final = holds.is_final(m, session, hold, ticket.held_at or m.now)
    if is_final:
        budgets.close(m, hold)
        holds.stop(m, session, hold)
    if is_final or not hold.is_like(ticket.hold):
        m.effects.append(Wake(key))
    ticket.hold = hold
    holds.note(m, session, ticket.agent, None if is_final else hold)
    if hold.is_turn and hold.until_at is None:
        m.state.next_up[key] = ticket
    else:
        m.state.next_up.pop(key, None)
    return key in m.state.next_up


def sweep(m: Moment, is_tick: bool) -> list[str]:
    """Forget the requests that nobody is behind any more. Returns the waiting ones whose time is up."""
    state = m.state
    for key, ticket in list(state.flying.items()):
        if m.older(ticket.granted_at, FLYING_S[ticket.route] if ticket.collected else UNCOLLECTED_S):
            del state.flying[key]
            m.effects.append(Changed())
    # Polls are not saved, and none is heard during an outage or a suspend, so silence counts only between ticks.
    was_deaf = m.older(state.ticked_at, SILENT_S / 1.5)
    state.ticked_at = m.now if is_tick else state.ticked_at
    due: list[str] = []
    sleepers: dict[str, tuple[int, float]] = {}
    for key, ticket in list(state.waiting.items()):
        hold = ticket.hold
        if waking.is_asleep(ticket) and not is_silent(m, ticket):
            sleepers[key] = (ticket.rank[0], ticket.since_at)
        if was_deaf and is_tick:
            ticket.asked_at = m.now
        elif not was_deaf and is_silent(m, ticket):
            drop(m, key)
            m.effects.append(Wake(key))
        if hold and hold.until_at and hold.until_at <= m.now:
            due.append(key)
        if hold and hold.is_turn and not ticket.is_long and m.older(ticket.since_at, LONG_S):
            ticket.is_long = True
            m.effects.append(Wake(key))
    # No event says that an agent has stopped working, so the next few in line are looked at each time.
    return due + heapq.nsmallest(WAKING_AT_ONCE, sleepers, key=sleepers.__getitem__)
