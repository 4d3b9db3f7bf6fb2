"""Whose work it is. Work is the person's for two hours after they last typed where it runs, and then the agents'.

In a session, a prompt or a key shows that. For anything else, its terminal's access time does. A `claude` that a
session has started runs where that session does. A priority that was set wins.
"""

from paced.core import sessions
from paced.core.events import Caller
from paced.core.state import Moment, Session

YOURS_S = 7200.0
ERRAND_REQUESTS = 3


def is_yours(m: Moment, caller: Caller) -> bool:
    session = m.state.sessions.get(caller.session or "")
    if session is None:
        return caller.terms.priority is None and _is_recent(m, caller.typed_at)
    if sessions.chosen_priority(session):
        return False
    parent = sessions.parent_of(m, session) if session.caller.parent else None
    has_typed = _is_recent(m, session.orders.prompted_at) or _is_recent(m, session.caller.typed_at)
    return has_typed or (parent is not None and is_yours(m, parent.caller))


def _is_recent(m: Moment, at: float | None) -> bool:
    return not m.older(at, max(YOURS_S, m.config.foreground_s))


def is_agents(m: Moment, session: Session) -> bool:
    """A session with neither the mod nor the hooks shows no prompts and cannot be held, so it is the person's."""
    is_held = session.route is not None and sessions.priority(m, session) != "foreground"
    return is_held and not is_yours(m, session.caller)


def is_errand(m: Moment, session: Session) -> bool:
    """Whether it is at the start of a headless run for which somebody is waiting: the person, or a script of theirs.

    In a terminal that the person has left, nobody is.
    """
    caller, is_short = session.caller, session.pause.grants - session.pause.earlier_grants < ERRAND_REQUESTS
    is_awaited = caller.typed_at is None or is_yours(m, caller)
    return caller.headless and is_short and is_awaited and not sessions.chosen_priority(session)
