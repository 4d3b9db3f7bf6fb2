"""Decides which waiting requests go.

A background request goes when the last reading, the spend that it cannot show yet, and an upper estimate for
every request in flight (this one included) stay under the line. One that would fit once the others have landed
waits in the queue. One that would not fit even alone is held until the reset. But an estimate can
be wrong, and only a request brings the reading that would correct it: so while the reading itself is well under
the line, requests still go one at a time.

Fairness: requests go in order of priority, then of what their session has spent in this five-hour window.
A request in the queue keeps everything behind it waiting, so a dear one cannot starve. A held one does not,
and a request whose prompt cache is about to expire may pass.
"""

from dataclasses import dataclass

from paced.core import accounts, budgets, ledger, readings, room, runs, sessions
from paced.core.config import PRIORITIES
from paced.core.effects import HoldBegan, HoldEnded, Stopped, Wake
from paced.core.events import MAIN
from paced.core.room import Room
from paced.core.state import Account, Hold, Moment, Probes, Session, Ticket
from paced.core.window import FIVE_HOUR, LENGTH_S, SEVEN_DAY

QUEUE = Hold("queue")
SLOW_START_PATIENCE_S = 60.0  # a request that is out for longer no longer keeps the others waiting
BLIND_S = 600.0  # with no reading for this long, start slowly again
AGENT_GROWTH = 1.25
DEAR_COLD_PCT = 1.0
HOOK_REQUEST_PCT = 0.5  # a hook never learns what its request cost
DOUBT_PCT = 3.0  # a reading this far under the line outweighs any estimate
MAX_UNANSWERED = 3
PROBE_AGE_S = 5 * 3600.0
PROBES_PCT = 1.0
RETRY_WAITS_S = (5.0, 30.0, 120.0, 600.0, 1800.0)


@dataclass(slots=True)
class _Lane:
    """One account, during one pass over the waiting requests."""

    account: Account
    rooms: list[Room]
    flying_usd: float
    flying: list[Ticket]
    blocked: bool = False


def schedule(m: Moment) -> None:
    """Look again at every waiting request."""
    state = m.state
    lanes: dict[str, _Lane] = {}
    held: list[tuple[str, Ticket, _Lane]] = []
    for key, ticket, session, lane in _in_order(m, lanes):
        hold = _judge(m, ticket, session, lane)
        if hold is None:
            _grant(m, key, ticket, session, lane)
        elif (
            lane
            and hold.reason in ("reserve", "limit", "pace")
            and _may_probe(m, ticket, session, lane, hold)
        ):
            held.append((key, ticket, lane))
            _keep(m, key, ticket, hold)
        else:
            _keep(m, key, ticket, hold)
    for key, ticket, lane in sorted(held, key=lambda entry: entry[1].usd):
        if not lane.flying:
            _probe(m, key, ticket, lane)
    holds: dict[str, Hold] = {}
    for key, ticket in list(state.waiting.items()):
        session = state.sessions[ticket.session]
        if ticket.hold and ticket.hold.reason != "queue":
            if is_final(m, session, ticket.hold, ticket.since_at):
                stop(m, session, ticket.hold)
                m.effects.append(Wake(key))
            else:
                holds[session.id] = ticket.hold
    _announce(m, holds)


def try_alone(m: Moment, key: str, ticket: Ticket, session: Session) -> bool:
    """Grant a new request without a full pass, if it can jump no queue. This is the common case."""
    if has_queue(m) and sessions.priority(m, session) != "foreground":
        return False
    lane = _lane(m, {}, session)
    if session.hold or _judge(m, ticket, session, lane):
        return False
    _grant(m, key, ticket, session, lane)
    return True


def has_queue(m: Moment) -> bool:
    return any(ticket.hold and ticket.hold.reason == "queue" for ticket in m.state.waiting.values())


def _lane(m: Moment, lanes: dict[str, _Lane], session: Session) -> _Lane | None:
    if not sessions.is_subscribed(session):
        return None
    account = accounts.ensure(m, session.caller)
    if account.id not in lanes:
        flying = [ticket for ticket in m.state.flying.values() if ticket.account == account.id]
        if not flying and m.older(account.active_at, BLIND_S):
            account.width = 1
        lanes[account.id] = _Lane(account, room.rooms(m, account), sum([t.usd for t in flying]), flying)
    return lanes[account.id]


def _in_order(m: Moment, lanes: dict[str, _Lane]) -> list[tuple[str, Ticket, Session, _Lane | None]]:
    if not m.state.waiting:
        return []
    ahead: dict[str, int] = {}  # each session's requests that are out, or earlier in this pass
    for ticket in m.state.flying.values():
        ahead[ticket.session] = ahead.get(ticket.session, 0) + 1
    ranked = []
    for key, ticket in m.state.waiting.items():
        session = m.state.sessions[ticket.session]
        lane, usd = _lane(m, lanes, session), 0.0
        if lane:
            current = session.window_key == readings.five_hour_key(lane.account, m.now)
            usd = current * session.window_usd + ahead.get(session.id, 0) * lane.account.requests.mean
        ahead[session.id] = ahead.get(session.id, 0) + 1
        rank = (PRIORITIES.index(sessions.priority(m, session)), usd, ticket.since_at)
        ranked.append((rank, (key, ticket, session, lane)))
    return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


def _judge(m: Moment, ticket: Ticket, session: Session, lane: _Lane | None) -> Hold | None:
    """Why this request must wait, or None."""
    agent = session.agents.get(ticket.agent)
    ticket.cold_usd = ticket.rebuild_usd if m.now > ticket.cold_at else 0.0
    own_usd = (agent.last_usd if agent else 0.0) + ticket.cold_usd
    if lane:
        ticket.usd = _estimate_usd(ticket, lane, agent.last_usd if agent else 0.0)
    if session.stop and _stop_stands(m, session, session.stop):
        return session.stop
    if sessions.is_held_by_hand(m, session):
        return Hold("manual")
    if hold := budgets.check(m, session, ticket, own_usd):
        return hold
    if lane is None:
        return None
    rooms = room.guarded(m, session, lane.rooms)
    if agent and agent.refusals:
        if full := room.longest(
            [room.hold_for(m, each) for each in lane.rooms if each.window.used_pct >= 100]
        ):
            return full
        wait_s = RETRY_WAITS_S[min(agent.refusals, len(RETRY_WAITS_S)) - 1]
        if not m.older(agent.refused_at, wait_s):
            return Hold("retry", until_at=agent.refused_at + wait_s)
    if not sessions.is_gated(m, session):
        return _at_the_wall(m, ticket, session, rooms)
    if not lane.rooms and ticket.held_until_at and m.now < ticket.held_until_at and not session.passes:
        return Hold("reserve", until_at=ticket.held_until_at)  # cut off from whoever knew why

    line_pct = sessions.line_pct(m, session)
    alone = [(each, each.level_pct + each.request_pct(ticket.usd)) for each in rooms]
    over = [each for each, pct in alone if pct >= line_pct]
    tests_estimate = bool(over) and _may_test_estimate(ticket, lane, over, line_pct)
    holds = [] if tests_estimate else [room.hold_for(m, each) for each in over]
    if (
        sessions.priority(m, session) == "idle"
        and not sessions.may_cross(m, session, "pace")
        and (pace := room.pace_hold(m, rooms))
    ):
        holds.append(pace)
    if holds:
        # Readings on their way may yet make room. Only a wait that is already a hold is not in doubt.
        recent = [] if session.hold else _recent(m, lane)
        if any(hold.reason == "pace" or (hold.used_pct or 0) >= line_pct for hold in holds):
            recent = [each for each in recent if each.granted_at == lane.account.probes.last_at]  # a probe
        return QUEUE if recent else room.longest(holds)
    if tests_estimate:
        return None
    if session.account is None and any(each.session == session.id for each in _recent(m, lane)):
        return QUEUE  # until its first answer says which account it is on; nobody else need wait for that
    crowded = any(pct + lane.flying_usd * each.pct_per_usd >= line_pct for each, pct in alone)
    cooling = 0 <= ticket.cold_at - m.now < SLOW_START_PATIENCE_S  # its turn would come too dear
    if (lane.blocked and not cooling) or crowded or _starting_slowly(m, ticket, lane):
        lane.blocked = True
        return QUEUE
    return None


def _may_test_estimate(ticket: Ticket, lane: _Lane, over: list[Room], line_pct: float) -> bool:
    if lane.flying or ticket.route == "hook" or lane.account.unanswered >= MAX_UNANSWERED:
        return False
    # Two requests: the last one, which the reading may not show, and this one.
    return all(
        each.window.used_pct
        + 2 * ledger.least_request_pct(lane.account, each.window.name)
        + each.request_pct(ticket.cold_usd)
        <= line_pct - DOUBT_PCT
        for each in over
    )


def _estimate_usd(ticket: Ticket, lane: _Lane, last_usd: float) -> float:
    pct_per_usd = ledger.pct_per_usd(lane.account, FIVE_HOUR, upper=True)
    if ticket.route == "hook":
        return HOOK_REQUEST_PCT / pct_per_usd
    usd = max(ledger.upper_usd(lane.account.requests), AGENT_GROWTH * last_usd) + ticket.cold_usd
    return min(usd, room.MAX_REQUEST_PCT / pct_per_usd)


def _at_the_wall(m: Moment, ticket: Ticket, session: Session, rooms: list[Room]) -> Hold | None:
    """Work that may spend the reserve is still bounded by the window, if it has a budget or must not bill."""
    if budgets.keys(m, session):
        for each in rooms:
            if each.level_pct + each.request_pct(ticket.usd) >= 100:
                return Hold("budget", each.window.name, each.window.used_pct, each.window.ends_at)
    if m.config.hold_on_credits:
        return room.longest([room.hold_for(m, each) for each in rooms if each.window.used_pct >= 100])
    return None


def _recent(m: Moment, lane: _Lane) -> list[Ticket]:
    """Requests in flight that should bring a reading soon."""
    since_at = m.now - SLOW_START_PATIENCE_S
    return [ticket for ticket in lane.flying if ticket.granted_at > since_at and ticket.route == "mod"]


def _starting_slowly(m: Moment, ticket: Ticket, lane: _Lane) -> bool:
    if ticket.route == "hook":
        return False
    cold_limit_usd = DEAR_COLD_PCT / ledger.pct_per_usd(lane.account, FIVE_HOUR) if ticket.cold_usd else 0.0
    if len(lane.flying) < lane.account.width and ticket.cold_usd <= cold_limit_usd:
        return False
    recent = _recent(m, lane)
    return len(recent) >= lane.account.width or (
        ticket.cold_usd > cold_limit_usd and any(each.cold_usd > cold_limit_usd for each in recent)
    )


def _may_probe(m: Moment, ticket: Ticket, session: Session, lane: _Lane, hold: Hold) -> bool:
    """A hold must not starve itself of the reading that would end it."""
    blocking = next((each for each in lane.rooms if each.window.name == hold.window), None)
    if blocking is None or session.stop or not sessions.is_metered(session):
        return False
    window, probes = blocking.window, lane.account.probes
    if window.doubts:  # one reading says that usage has dropped, and it takes a second to know
        return m.older(probes.last_at, PROBE_AGE_S) or probes.last_at < lane.account.active_at
    if window.name != SEVEN_DAY:
        return False
    if probes.window_key != window.key:
        probes = lane.account.probes = Probes(window.key)
    fits = probes.pct + ticket.usd * ledger.pct_per_usd(lane.account, SEVEN_DAY) <= PROBES_PCT
    clear = all(each.level_pct < sessions.line_pct(m, session) for each in lane.rooms if each is not blocking)
    return fits and clear and m.now - max(window.seen_at, probes.last_at) >= PROBE_AGE_S * 2**probes.count


def _probe(m: Moment, key: str, ticket: Ticket, lane: _Lane) -> None:
    probes = lane.account.probes
    probes.count += 1
    probes.pct += ticket.usd * ledger.pct_per_usd(lane.account, SEVEN_DAY)
    probes.last_at = m.now
    _grant(m, key, ticket, m.state.sessions[ticket.session], lane)
    for other_key, other in m.state.waiting.items():
        if other.hold and other.hold.window and m.state.sessions[other.session].hold is None:
            _keep(m, other_key, other, QUEUE)  # its answer may spare them a stop


def _grant(m: Moment, key: str, ticket: Ticket, session: Session, lane: _Lane | None) -> None:
    state = m.state
    # With no subagent on record it has nothing else out, which spares most grants the search.
    solo = ticket.agent == MAIN and len(session.agents) <= 1
    alone = solo or all(other.session != session.id for other in state.flying.values())
    session.grants += 1
    session.active_at, session.stop, session.stopped_at = m.now, None, None
    ticket.alone_at_grant = session.grants if alone else None
    ticket.hold, ticket.granted_at, ticket.session_usd = None, m.now, session.cost_usd
    ticket.budgets = budgets.keys(m, session)
    state.flying[key] = state.waiting.pop(key)
    if lane:
        ticket.account, ticket.account_usd = lane.account.id, lane.account.spent_usd
        lane.account.unanswered += ticket.route == "mod"
        lane.flying.append(ticket)
        lane.flying_usd += ticket.usd
    m.effects.append(Wake(key))
    m.changed = True
    m.durable = m.durable or bool(ticket.budgets)


def _keep(m: Moment, key: str, ticket: Ticket, hold: Hold) -> None:
    if ticket.hold is None or (hold.reason, hold.window) != (ticket.hold.reason, ticket.hold.window):
        m.effects.append(Wake(key))
    if hold != ticket.hold:
        ticket.hold, m.changed = hold, True


def is_final(m: Moment, session: Session, hold: Hold, since_at: float) -> bool:
    """Whether this hold ends the work instead of pausing it."""
    if hold.reason in ("budget", "no_pool", "no_meter") or hold == session.stop:
        return True
    if hold.reason in runs.LIFTED_BY_TIME and runs.stops_at_reserve(session, hold):
        return True
    left_s = (hold.until_at or m.now) - m.now
    if hold.window:  # a reset that looks further off than this is a clock that lags
        left_s = min(left_s, LENGTH_S[hold.window])
    return session.caller.headless and m.now - since_at + left_s > sessions.max_wait_s(m, session)


def _stop_stands(m: Moment, session: Session, hold: Hold) -> bool:
    """Once one agent is stopped so are the rest, even those with a cheaper request."""
    if hold.reason not in ("reserve", "pace", "manual") or sessions.priority(m, session) == "foreground":
        return False
    return hold.until_at is None or m.now < hold.until_at


def stop(m: Moment, session: Session, hold: Hold) -> None:
    if session.stop is None or session.stop.reason != hold.reason:
        m.effects.append(Stopped(m.now, session.id, hold.reason))
        session.stopped_at = m.now
        m.changed = m.durable = True
    session.stop = hold


def _announce(m: Moment, holds: dict[str, Hold]) -> None:
    for session in m.state.sessions.values():
        hold, before = holds.get(session.id), session.hold
        if hold is before:
            continue
        session.hold = hold
        if hold and before and (hold.reason, hold.window) == (before.reason, before.window):
            continue
        m.changed = True
        if before:
            session.held_at = None
            m.effects.append(HoldEnded(m.now, session.id))
        if hold:
            session.held_at, m.durable = m.now, True
            account = accounts.find(m, session.caller)
            account_id = account.id if account else None
            m.effects.append(
                HoldBegan(m.now, account_id, session.id, hold.reason, hold.window, hold.until_at)
            )
