"""Keeps the tickets of requests that are waiting or in flight, and decides which go next.

Requests go in order of priority, then of what their session has spent in the shortest window. One whose prompt
cache is about to expire goes first. Queued requests are judged again at each step. Held ones are judged when they
ask, when their time is up, or when something happens that could free them, so thousands can be held at no cost.
"""

from paced.core import sessions
from paced.core.config import PRIORITIES
from paced.core.effects import BudgetChanged, Changed, Wake
from paced.core.events import MAIN, Admit, write_weight
from paced.core.gate import budgets, checks, errands, holds, probes, rules
from paced.core.gate.headroom import Headroom, Room
from paced.core.outlook import line
from paced.core.state import Account, Agent, Hold, Mark, Moment, Price, Session, Ticket
from paced.core.usage import accounts, intake, pricing, rates, standing

MAX_WAITERS = 20_000
SILENT_S = 45.0  # a waiter asks again at least every 30 s
UNCOLLECTED_S = 10.0
OVERDUE_S = 55.0  # of silence from its session, unless the process is known to be alive
FLYING_S = {"mod": 900.0, "hook": 60.0}  # a hook never reports
COOLING_S = 60.0
LONG_S = 9.0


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
    state.queued.pop(key, None)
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
    m.state.queued.pop(key, None)
    if ticket := m.state.waiting.pop(key, None):
        holds.note(m, m.state.sessions[ticket.session], ticket.agent, None)
    return m.state.flying.pop(key, ticket)


def drop_flying(m: Moment, session: Session) -> None:
    for agent in session.agents:
        m.state.flying.pop(key_of(session.id, agent), None)


def schedule(m: Moment, keys: list[str], with_queue: bool) -> None:
    """Judge these waiting requests and, if room may have come free, those in the queue."""
    state, now = m.state, m.now
    headrooms: dict[str, Headroom] = {}
    due = {key: ticket for key in keys if (ticket := state.waiting.get(key))}
    for ticket in due.values():
        _rank(m, ticket)

    def place(ticket: Ticket) -> tuple[int, bool, float, float]:
        return ticket.rank[0], not 0 <= ticket.cold_at - now < COOLING_S, ticket.rank[1], ticket.since_at

    judged = state.queued | due if with_queue else due
    stuck: set[tuple[str | None, str | None]] = set()  # an account, or one of its budgets, with a queue
    for key in sorted(judged, key=lambda key: place(judged[key])):
        ticket = judged[key]
        if key not in due and ticket.hold and (ticket.account, ticket.hold.budget) in stuck:
            continue
        view = _view(m, ticket, headrooms)
        if view.headroom and view.is_gated:
            ahead = () if with_queue else state.queued.values()
            view.headroom.is_blocked = (ticket.account, None) in stuck or any(
                each.hold == rules.QUEUE
                and each.account == ticket.account
                and each is not ticket
                and place(each) <= place(ticket)
                for each in ahead
            )
        hold = _decide(ticket, view)
        if m.older(ticket.asked_at, SILENT_S) and (hold is None or hold.reason == "queue"):
            hold = Hold("queue", until_at=now + UNCOLLECTED_S)  # it may be dead, so it must ask for its turn
        if hold is None:
            _grant(key, ticket, view)
        elif _keep(m, key, ticket, view.session, hold):
            stuck.add((ticket.account, hold.budget))


def _decide(ticket: Ticket, view: rules.View) -> Hold | None:
    """The rules' answer, unless the request is an errand or a probe, or its session has a check to send first."""
    m, session, hold = view.m, view.session, rules.judge(ticket, view)
    ticket.errand_in = errands.crossed(ticket, view, hold) if hold else ()
    if ticket.errand_in and errands.is_crowded(ticket, view):
        return Hold("queue", until_at=m.now + rules.LOOK_AGAIN_S)
    if ticket.errand_in or not view.headroom:
        return None if ticket.errand_in else hold
    if checks.is_due(ticket, view, hold):
        checks.ask(m, session, view.headroom.account)
        ticket.wants_check = True
        m.effects.append(Wake(key_of(session.id, ticket.agent)))
    if checks.is_pending(m, session) and (hold is None or holds.REASONS[hold.reason].ends_with_time):
        return session.pause.holds.get(ticket.agent) or Hold("queue", until_at=m.now + rules.LOOK_AGAIN_S)
    ticket.is_probe = hold is not None and probes.is_due(ticket, view, hold)
    return None if ticket.is_probe else hold


def _rank(m: Moment, ticket: Ticket) -> None:
    session, spent_pct = m.state.sessions[ticket.session], 0.0
    if account := accounts.of_session(m, session):
        siblings_pct = ticket.siblings * pricing.request_pct(account, accounts.shortest_name(account, m.now))
        spent_pct = intake.window_pct(m, session, account) + siblings_pct
    ticket.rank = (PRIORITIES.index(sessions.priority(m, session)), spent_pct)


def _view(m: Moment, ticket: Ticket, headrooms: dict[str, Headroom]) -> rules.View:
    session = m.state.sessions[ticket.session]
    agent, claim = session.agents.get(ticket.agent) or Agent(), line.claim_of(m, session.caller)
    if not sessions.is_subscribed(session):
        ticket.account, ticket.price = None, Price(is_cold=m.now > ticket.cold_at)
        return rules.View(m, session, agent, None, claim, False, [])
    account = accounts.ensure(m, session.caller)
    headroom = headrooms.get(account.id) or headrooms.setdefault(account.id, Headroom(m, account))
    ticket.account, ticket.price = account.id, pricing.estimate(m, account, agent, ticket)
    rooms = headroom.rooms(claim, ticket.model)
    may_bill = m.config.spend_credits and account.has_credits and _is_full(m, account, rooms, ticket)
    needs = [
        (room, headroom.need_pct(room, claim, ticket))
        for room in rooms
        if not (may_bill or sessions.may_cross(m, session, room.window.name))
    ]
    return rules.View(m, session, agent, headroom, claim, sessions.is_gated(m, session), needs, may_bill)


def _is_full(m: Moment, account: Account, rooms: list[Room], ticket: Ticket) -> bool:
    rejected = standing.rejected_until(m, account, ticket.model)
    return bool(rejected) or any(room.window.used_pct >= 100 for room in rooms)


def _grant(key: str, ticket: Ticket, view: rules.View) -> None:
    m, session, headroom = view.m, view.session, view.headroom
    drop(m, key)
    holds.count_grant(m, session)
    ticket.alone_at_grant = None if is_flying(m, session) else session.pause.grants
    ticket.hold, ticket.granted_at, ticket.session_usd = None, m.now, session.feed.cost_usd
    ticket.budgets = budgets.keys(m, session)
    m.state.flying[key] = ticket
    if ticket.is_probe:
        probes.count(ticket, view)
    if headroom:
        headroom.add([ticket])
        ticket.mark = Mark(headroom.account.spending.load, len(headroom.flying))
    m.effects += [Wake(key), BudgetChanged()] if ticket.budgets else [Wake(key)]


def _keep(m: Moment, key: str, ticket: Ticket, session: Session, hold: Hold) -> bool:
    """Returns whether it is in the queue."""
    ticket.is_final = is_final = holds.is_final(m, session, hold, ticket.since_at)
    if is_final:
        budgets.close(m, hold)
        holds.stop(m, session, hold)
    if is_final or not hold.is_like(ticket.hold):
        m.effects.append(Wake(key))
    ticket.hold = hold
    holds.note(m, session, ticket.agent, None if is_final else hold)
    if hold.reason == "queue" and hold.until_at is None:
        m.state.queued[key] = ticket
    else:
        m.state.queued.pop(key, None)
    return key in m.state.queued


def sweep(m: Moment, is_tick: bool) -> list[str]:
    """Forget the requests that nobody is behind any more. Returns the waiting ones whose time is up."""
    state = m.state
    for key, ticket in list(state.flying.items()):
        if m.older(ticket.granted_at, FLYING_S[ticket.route] if ticket.collected else UNCOLLECTED_S):
            del state.flying[key]
            m.effects.append(Changed())
        session = state.sessions[ticket.session]
        ticket.is_overdue = not session.alive and m.older(session.seen_at, OVERDUE_S)
    # Polls are not saved, and none is heard during an outage or a suspend, so silence counts only between ticks.
    was_deaf = m.older(state.ticked_at, SILENT_S / 1.5)
    state.ticked_at = m.now if is_tick else state.ticked_at
    due = []
    for key, ticket in list(state.waiting.items()):
        hold = ticket.hold
        if was_deaf and is_tick:
            ticket.asked_at = m.now
        elif not was_deaf and m.older(ticket.asked_at, SILENT_S):
            drop(m, key)
            m.effects.append(Wake(key))
        if hold and hold.until_at and hold.until_at <= m.now:
            due.append(key)
        if hold and hold.reason == "queue" and not ticket.is_long and m.older(ticket.since_at, LONG_S):
            ticket.is_long = True
            m.effects.append(Wake(key))
    return due
