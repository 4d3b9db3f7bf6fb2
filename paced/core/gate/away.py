"""What jobs have done while the person was away, and since when that was."""

from paced.core import sessions
from paced.core.effects import Changed, Returned
from paced.core.events import Event, JobChanged, Prompt, Start
from paced.core.gate import holds
from paced.core.state import Moment, Session

AWAY_S = 3600.0
NEWS = ("done", "failed", "needs_you")


def hear_of_job(m: Moment, event: JobChanged) -> None:
    away = m.state.away
    if event.state in NEWS:
        away.ended = away.ended | {event.state: away.ended.get(event.state, 0) + 1}
    # The job will resume its session, so that is not one that has been left stopped.
    session = m.state.sessions.get(event.session or "")
    if session and session.stop and event.state == "held":
        holds.lift_stop(session)
        sessions.end(session, cleared=False)


def hear_of_person(m: Moment, session: Session, event: Event) -> None:
    """Tell them once: in the first session that they open, or at their first prompt after a long absence."""
    away = m.state.away
    opens = (
        isinstance(event, Start) and event.route == "hook" and session.caller.attended and not event.compacted
    )
    if not (opens or (isinstance(event, Prompt) and session.orders.prompted_at == m.now)):
        return
    if away.ended and m.older(away.seen_at, AWAY_S):
        away.left_at = away.seen_at
    if away.ended and (opens or m.older(away.seen_at, AWAY_S)):
        away.left_at = away.left_at or away.seen_at
        m.effects.append(Returned(away.ended))
    away.seen_at, away.ended = m.now, {}
    m.effects.append(Changed())


def since_at(m: Moment) -> float | None:
    """The start of the latest absence in which a job ended. It outlasts the return, or no report could cover it."""
    away = m.state.away
    is_unfinished = away.ended and (away.left_at is None or m.older(away.seen_at, AWAY_S))
    return away.seen_at if is_unfinished else away.left_at
