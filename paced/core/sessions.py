"""A session's life: how it is first seen, what it carries over, its priority, and when it is forgotten."""

from dataclasses import replace

from paced.core.config import Priority
from paced.core.events import Caller
from paced.core.state import Agent, Moment, Refusal, Session

MAX_SESSIONS = 1000
MAX_AGENTS = 128  # remembered for each session
WORKING_S = 120.0
PRESENT_S = 1800.0  # a session that is killed says no goodbye
SAVE_SEEN_S = 600.0  # an idle session's repeats are not worth a write each
FORGET_S = 86400.0
FORGET_GOVERNED_S = 14 * 86400.0  # one with a budget, a hold or a stop may be resumed much later


def touch(m: Moment, caller: Caller) -> Session:
    if caller.session is None:
        raise Refusal("no session is named; run this inside Claude Code")
    session = m.state.sessions.get(caller.session) or _create(m, caller, caller.session)
    if caller != session.caller:
        if caller.pid and session.caller.pid and caller.pid != session.caller.pid:
            _resume(m, session, caller)
        session.caller = replace(caller, pid=caller.pid or session.caller.pid)
        m.changed = m.changed or caller.pid is not None
    session.seen_at = m.now
    if m.older(session.saved_at, SAVE_SEEN_S):
        session.saved_at, m.changed = m.now, True
    return session


def _create(m: Moment, caller: Caller, session_id: str) -> Session:
    sessions = m.state.sessions
    if len(sessions) >= MAX_SESSIONS:
        _make_room(m)
    session = Session(session_id, caller, m.now, prompted_at=m.now if caller.attended else None)
    for old in sessions.values():
        if old.cleared and (old.caller.pid, old.caller.directory) == (caller.pid, caller.directory):
            old.cleared = False
            session.account, session.subscription, session.route = old.account, old.subscription, old.route
            session.chosen, session.held_by_hand, session.passes = old.chosen, old.held_by_hand, old.passes
            session.budget, session.budget_chosen = old.budget, old.budget_chosen
            session.heard, session.cost_usd = dict(old.heard), 0.0
            m.durable = True
    sessions[session_id] = session
    return session


def _resume(m: Moment, session: Session, caller: Caller) -> None:
    """The same id in a new process: its counters are restored, and it has heard nothing yet."""
    session.account = session.subscription = session.route = session.stop = session.stopped_at = None
    session.cost_usd = session.api_ms = session.pushed_at = session.pushed_usd = None
    session.prompted_at = m.now if caller.attended else None
    session.heard = {}
    session.ended = session.cleared = False
    if caller.terms.run is None or caller.terms.run != session.caller.terms.run:
        session.budget_chosen = False  # another command, whose own budget is the later word
    drop_tickets(m, session.id)


def drop_tickets(m: Moment, session_id: str) -> None:
    for tickets in (m.state.waiting, m.state.flying):
        for key in [key for key, ticket in tickets.items() if ticket.session == session_id]:
            del tickets[key]


def _is_governed(session: Session) -> bool:
    return bool(session.budget or session.held_by_hand or session.hold or session.stop)


def _make_room(m: Moment) -> None:
    spare = [each for each in m.state.sessions.values() if not is_present(m, each)]
    if not spare:
        raise Refusal(f"{MAX_SESSIONS} sessions are open, which is the limit; this one is not paced")
    _forget(m, min(spare, key=lambda each: (_is_governed(each), each.seen_at)))


def _forget(m: Moment, session: Session) -> None:
    drop_tickets(m, session.id)
    del m.state.sessions[session.id]
    m.changed = True


def forget_old(m: Moment) -> None:
    for session in list(m.state.sessions.values()):
        if m.now - session.seen_at > (FORGET_GOVERNED_S if _is_governed(session) else FORGET_S):
            _forget(m, session)


def named(m: Moment, prefix: str) -> Session:
    """The session with this id, or the only one whose id starts so."""
    if prefix in m.state.sessions:
        return m.state.sessions[prefix]
    found = [each for each in m.state.sessions.values() if prefix and each.id.startswith(prefix)]
    if len(found) != 1:
        problem = f"{len(found)} session ids start" if found else "no session id starts"
        raise Refusal(f"{problem} with {prefix!r}; `paced status` lists them")
    return found[0]


def agent(session: Session, agent_id: str) -> Agent:
    agents = session.agents
    agents[agent_id] = found = agents.pop(agent_id, None) or Agent()  # most recently used last
    if len(agents) > MAX_AGENTS:
        del agents[next(iter(agents))]
    return found


def is_present(m: Moment, session: Session) -> bool:
    return not session.ended and not m.older(session.seen_at, PRESENT_S)


def is_working(m: Moment, session: Session) -> bool:
    return not session.ended and session.hold is None and not m.older(session.active_at, WORKING_S)


def is_subscribed(session: Session) -> bool:
    """Any window that a session reports outranks the signs that it is outside the subscription."""
    return not session.caller.api_key if session.subscription is None else session.subscription


def is_paced(m: Moment, caller: Caller) -> bool:
    """The same for any caller. A shell is no session, and may well have a key set for other work."""
    session = m.state.sessions.get(caller.session or "")
    return is_subscribed(session) if session else not (caller.session and caller.api_key)


def is_held_by_hand(m: Moment, session: Session) -> bool:
    return m.state.hold_all if session.held_by_hand is None else session.held_by_hand


def is_gated(m: Moment, session: Session) -> bool:
    """Whether it waits, or stops, at the reserve."""
    return priority(m, session) != "foreground" and session.caller.terms.at_reserve != "prompt"


def is_metered(session: Session) -> bool:
    """A headless session has no status line, so without the mod it brings no readings."""
    return session.route == "mod" or session.pushed_at is not None or not session.caller.headless


def priority(m: Moment, session: Session, after_s: float = 0.0) -> Priority:
    """Its priority now, or in `after_s` if nobody types."""
    fixed = session.chosen or session.caller.terms.priority
    attended = not m.older(session.prompted_at, m.config.foreground_s - after_s)
    if attended and (fixed is None or session.promoted):
        return "foreground"
    return fixed or "background"


def line_pct(m: Moment, session: Session) -> float:
    reserve_pct = session.caller.terms.reserve_pct
    return 100 - (m.config.reserve_pct if reserve_pct is None else reserve_pct)


def max_wait_s(m: Moment, session: Session) -> float:
    own = session.caller.terms.max_wait_s
    return m.config.max_wait_s if own is None else own


def may_cross(m: Moment, session: Session, line: str) -> bool:
    return m.now < max(session.passes.get(line, 0.0), session.caller.terms.passes.get(line, 0.0))
