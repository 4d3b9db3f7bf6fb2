"""A session's life: how it is first seen, what it carries over, its priority, and when it is forgotten."""

from msgspec.structs import replace

from paced.core.config import MAX_WAIT_S, Priority
from paced.core.effects import Changed
from paced.core.events import MAIN, Caller, Route, Watched
from paced.core.state import Agent, Checks, Feed, Moment, Orders, Refusal, Session

MAX_SESSIONS = 3000
MAX_AGENTS = 128  # remembered for each session, beyond those that have a request out or waiting
MAX_LISTED_STOPS = 10
WORKING_S = 120.0
PRESENT_S = 1800.0  # a session that is killed says no goodbye
SAVE_SEEN_S = 600.0  # an idle session's repeats are not worth a write each
FORGET_S = 86400.0
FORGET_GOVERNED_S = 14 * 86400.0  # one with a hold or a stop may be resumed much later


class FullError(Refusal):
    """There is no room to remember one more session or request."""


def touch(m: Moment, caller: Caller) -> Session:
    if caller.session is None:
        raise Refusal("no session is named; run this inside Claude Code")
    session = m.state.sessions.get(caller.session) or _create(m, caller, caller.session)
    if is_resumed(m, caller):
        _resume(m, session, caller)
    old = session.caller
    merged = replace(
        caller,
        headless=caller.headless and not session.orders.has_person,
        api_key=caller.api_key or (old.api_key and bool(old.traits) and not caller.traits),
        pid=caller.pid or old.pid,
        parent=caller.parent or old.parent,
        lineage=caller.lineage or old.lineage,
        # A caller may say only that it was started from a terminal.
        typed_at=caller.typed_at
        or old.typed_at
        or (m.now if "terminal" in caller.traits and caller.headless else None),
    ).having(caller.traits or old.traits)
    if (budgeting := m.state.budgeting.get(session.id)) and budgeting.pool and not caller.terms.pool:
        merged = _in_pool(merged, budgeting.pool)
    if merged != old:
        session.caller = merged
        m.effects += [Changed()] if caller.pid else []
    session.seen_at, session.alive = m.now, session.alive or None
    if m.older(session.saved_at, SAVE_SEEN_S) and not session.hold:
        session.saved_at = m.now
        m.effects.append(Changed())
    return session


def _in_pool(caller: Caller, pool: str | None) -> Caller:
    return replace(caller, terms=replace(caller.terms, pool=pool))


def join_pool(session: Session, pool: str) -> None:
    session.caller = _in_pool(session.caller, pool)


def is_resumed(m: Moment, caller: Caller) -> bool:
    """Whether a known session is speaking from a new process."""
    session = m.state.sessions.get(caller.session or "")
    return bool(session and caller.pid and session.caller.pid and caller.pid != session.caller.pid)


def cleared_before(m: Moment, caller: Caller) -> Session | None:
    """The session that `/clear` has ended in this caller's process, if its successor has not been seen yet."""
    place = (caller.pid, caller.directory)
    cleared = (each for each in m.state.sessions.values() if each.cleared)
    return next((each for each in cleared if (each.caller.pid, each.caller.directory) == place), None)


def _create(m: Moment, caller: Caller, session_id: str) -> Session:
    if len(m.state.sessions) >= MAX_SESSIONS:
        _make_room(m)
    session = Session(session_id, caller, m.now, started_at=m.now)
    session.orders = Orders(prompted_at=m.now if caller.attended else None)
    if old := cleared_before(m, caller):
        old.cleared = False
        session.account, session.route = old.account, old.route
        session.orders = replace(old.orders, prompted_at=session.orders.prompted_at, promoted=False)
        session.feed = Feed(
            old.feed.subscription, heard=dict(old.feed.heard), cost_usd=0.0, bills=old.feed.bills
        )
    m.state.sessions[session_id] = session
    return session


def _resume(m: Moment, session: Session, caller: Caller) -> None:
    """Its counters are restored in the new process, which has heard nothing yet."""
    old = session.feed
    session.account = session.route = session.alive = None
    session.ended = session.cleared = False
    session.started_at = m.now
    session.feed = Feed(
        spent_usd=old.spent_usd, load=old.load, window_load=old.window_load, window_key=old.window_key,
        bills=old.bills, credits_usd=old.credits_usd,
    )  # fmt: skip
    session.orders = replace(session.orders, prompted_at=m.now if caller.attended else None, has_person=False)
    session.checks = Checks()
    session.caller = caller


def has_a_person(session: Session) -> None:
    session.caller = replace(session.caller, headless=False)


def speaks_by(session: Session, route: Route | None) -> None:
    """Where the mod runs it does the gating, and the classic hooks stand down."""
    session.route, session.ended = "mod" if session.route == "mod" else route or session.route, False


def put_on(session: Session, account: str | None) -> None:
    session.account = account
    if account is None:  # what its last check said no longer counts
        session.checks = Checks()


def end(session: Session, cleared: bool) -> None:
    session.cleared = session.cleared or (cleared and not session.ended)
    session.ended = True
    session.agents = {key: agent for key, agent in session.agents.items() if key == MAIN}


def watch(m: Moment, event: Watched) -> Session | None:
    session = m.state.sessions.get(event.session)
    if session is None or session.caller.pid != event.pid:
        return None
    session.alive = not event.died
    return session


def _is_governed(session: Session) -> bool:
    return bool(session.orders.held_by_hand or session.stop)


def _spare(m: Moment, found: list[Session]) -> list[Session]:
    in_use = {each.session for tickets in (m.state.waiting, m.state.flying) for each in tickets.values()}
    return [each for each in found if each.id not in in_use]


def _make_room(m: Moment) -> None:
    spare = _spare(m, [each for each in m.state.sessions.values() if not is_present(m, each)])
    if not spare:
        raise FullError(f"{MAX_SESSIONS} sessions are open, which is the limit")
    for session in sorted(spare, key=lambda each: (_is_governed(each), each.seen_at))[: 1 + len(spare) // 20]:
        del m.state.sessions[session.id]


def forget_old(m: Moment) -> None:
    old = [each for each in m.state.sessions.values() if m.state.believed_at - each.seen_at > FORGET_S]
    for session in _spare(m, old) if old else []:
        if m.state.believed_at - session.seen_at > FORGET_GOVERNED_S or not _is_governed(session):
            del m.state.sessions[session.id]
            m.effects.append(Changed())


def worth_listing(m: Moment) -> list[Session]:
    """The open sessions, a run's that has just ended, and the latest stopped ones that someone may want to resume."""
    found, stopped = [], []
    for each in m.state.sessions.values():
        is_recent = not m.older(each.seen_at, PRESENT_S)
        if is_present(m, each) or (is_recent and each.caller.terms.run):
            found.append(each)
        elif (
            each.stop
            and each.pause.grants
            and m.now < max(each.stop.until_at or 0.0, each.seen_at) + FORGET_S
        ):
            stopped.append(each)
    return found + sorted(stopped, key=lambda each: each.seen_at)[-MAX_LISTED_STOPS:]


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
    if len(agents) > MAX_AGENTS + len(session.pause.holds):
        del agents[next(iter(agents))]
    return found


def is_open(session: Session) -> bool:
    return not session.ended and session.alive is not False


def is_present(m: Moment, session: Session) -> bool:
    return is_open(session) and (session.hold is not None or not m.older(session.seen_at, PRESENT_S))


def is_working(m: Moment, session: Session) -> bool:
    return is_open(session) and not session.pause.holds and not m.older(session.active_at, WORKING_S)


def is_subscribed(session: Session) -> bool:
    """Any window that a session reports outranks the signs that it is outside the subscription."""
    return not session.caller.api_key if session.feed.subscription is None else session.feed.subscription


def is_paced(m: Moment, caller: Caller) -> bool:
    """The same for any caller. A shell is no session, and may well have a key set for other work."""
    session = m.state.sessions.get(caller.session or "")
    return is_subscribed(session) if session else not (caller.session and caller.api_key)


def is_held_by_hand(m: Moment, session: Session) -> bool:
    return m.state.hold_all if session.orders.held_by_hand is None else session.orders.held_by_hand


def is_gated(m: Moment, session: Session) -> bool:
    """Whether it waits, or stops, at the line."""
    return priority(m, session) != "foreground" and session.caller.terms.at_reserve != "prompt"


def may_be_billed(m: Moment, session: Session) -> bool:
    """Whether it goes on where credits pay. A job's priority is its place in the queue, and no consent to a bill."""
    caller = session.caller
    is_a_job = caller.terms.run and caller.headless and caller.typed_at is None
    return priority(m, session) == "foreground" and not is_a_job


def starts_gated(caller: Caller) -> bool:
    return (
        caller.terms.priority or ("foreground" if caller.attended and not caller.terms.run else "background")
    ) != "foreground"


def brings_readings(session: Session) -> bool:
    """A headless session has no status line, so without the mod it brings none."""
    return session.route == "mod" or session.feed.pushed_at is not None or not session.caller.headless


def chosen_priority(session: Session) -> Priority | None:
    return session.orders.chosen or session.caller.terms.priority


def priority(m: Moment, session: Session, after_s: float = 0.0) -> Priority:
    """Its priority now, or in `after_s` if nobody types. `paced run` is for work that is to wait at the reserve."""
    fixed = chosen_priority(session) or ("background" if session.caller.terms.run else None)
    attended = not m.older(session.orders.prompted_at, m.config.foreground_s - after_s)
    if attended and (fixed is None or session.orders.promoted):
        return "foreground"
    waiter = None if fixed else awaited_by(m, session)
    return fixed or ("foreground" if waiter and priority(m, waiter) == "foreground" else "background")


def parent_of(m: Moment, session: Session) -> Session | None:
    parent = m.state.sessions.get(session.caller.parent or "")
    return parent if parent and parent.started_at < session.started_at else None


def awaited_by(m: Moment, session: Session) -> Session | None:
    """The session that has been stuck in one hook, command or tool call since before this run began."""
    parent = parent_of(m, session) if session.caller.parent and session.caller.headless else None
    if parent is None or not is_open(parent):
        return None
    is_stuck = any(each.busy and each.busy_at <= session.started_at for each in parent.agents.values())
    return parent if is_stuck else None


def max_wait_s(m: Moment, session: Session) -> float:
    own = session.caller.terms.max_wait_s
    return next(each for each in (own, m.config.max_wait_s, MAX_WAIT_S) if each is not None)
