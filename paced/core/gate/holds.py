"""What each reason for a hold means, and the record of whether a session is held or stopped."""

from typing import Literal

from msgspec import Struct

from paced.core import sessions
from paced.core.effects import TURN, HoldBegan, HoldEnded, Reason, Stopped
from paced.core.state import Hold, Moment, Session
from paced.core.usage import accounts
from paced.core.windows import LENGTH_S

MAX_UNBEGUN = 3
MAX_WAVES = 8  # how many turns of a schedule may wait at the reserve or the limit


class Meaning(Struct, frozen=True):
    ends_with_time: bool
    # "by terms": if the session asked to stop at the line, or as for "if long"
    # "if long": if it is headless, and the wait is longer than its `max_wait_s`
    is_final: Literal["never", "if long", "by terms", "always"]
    release_grants: Literal["nothing", "the order", "a retry", "a pass"]
    stops_all_agents: bool = False  # even those with a cheaper request


REASONS: dict[Reason, Meaning] = {
    TURN: Meaning(False, "never", "nothing"),
    "reserve": Meaning(True, "by terms", "a pass", stops_all_agents=True),
    "pace": Meaning(True, "by terms", "a pass", stops_all_agents=True),
    "limit": Meaning(True, "by terms", "a pass"),
    "retry": Meaning(False, "if long", "a retry"),
    "uncovered": Meaning(False, "always", "a retry"),
    "manual": Meaning(False, "never", "the order"),
    "budget": Meaning(False, "always", "nothing"),
    "no_pool": Meaning(False, "always", "nothing"),
    "no_meter": Meaning(False, "always", "nothing"),
}


def is_final(m: Moment, session: Session, hold: Hold, since_at: float) -> bool:
    """Whether this hold, which began at `since_at`, ends the work instead of pausing it."""
    when, terms = REASONS[hold.reason].is_final, session.caller.terms
    if when == "always" or hold is session.stop:
        return True
    if hold.short_of == "others":  # it waits for its turn
        return False
    # A hook cannot ask, so there a run's question becomes a stop, and `paced run` asks instead.
    cannot_ask = (
        session.route == "hook" and session.caller.attended and terms.run and hold.reason == "reserve"
    )
    if when == "by terms" and (terms.at_reserve == "stop" or (terms.at_reserve == "ask" and cannot_ask)):
        return True
    # The next day's share ends the plan's hold on background work, so only a limit that the user has set stops it.
    has_limit = terms.max_wait_s is not None or m.config.max_wait_s is not None
    is_patient = hold.reason == "pace" and not has_limit and sessions.priority(m, session) == "background"
    if is_patient and not _would_pile_up(m, session):
        return False
    if when == "by terms" and not has_limit and _is_one_wave_too_many(m, session):
        return True
    left_s = (hold.until_at or m.now) - m.now
    if hold.window:  # a reset that looks further off than this is a clock that lags
        left_s = min(left_s, LENGTH_S[hold.window])
    return (
        when != "never"
        and session.caller.headless
        and m.now - since_at + left_s > sessions.max_wait_s(m, session)
    )


def _has_not_begun(session: Session) -> bool:
    """Whether it has no terminal, and has sent nothing but an errand."""
    pause = session.pause
    return session.caller.typed_at is None and pause.grants - pause.earlier_grants <= pause.excused_grants


def _would_pile_up(m: Moment, session: Session) -> bool:
    """Cron starts another run whether or not the last is waiting. One that has sent nothing loses nothing by ending,
    and of those that have had only their errands, a few may wait."""
    if not _has_not_begun(session) or session.hold:
        return False
    others = sum(each.hold is not None and _has_not_begun(each) for each in m.state.sessions.values())
    return session.pause.grants == session.pause.earlier_grants or others >= MAX_UNBEGUN


def _is_one_wave_too_many(m: Moment, session: Session) -> bool:
    """The same in a shorter wait. A fleet starts at once and a schedule in waves, so it is the minutes that count."""
    pause = session.pause
    if (
        not (session.caller.headless and _has_not_begun(session))
        or session.hold
        or pause.grants > pause.earlier_grants
    ):
        return False
    waiting = (each for each in m.state.sessions.values() if each.pause.holds and _has_not_begun(each))
    return len({each.started_at // 60 for each in waiting} - {session.started_at // 60}) >= MAX_WAVES


def _needs_dialog(session: Session, hold: Hold) -> bool:
    """In an editor or an app, nothing that is typed reaches a held turn. A dialog does."""
    is_deaf = bool(session.caller.traits) and "interrupt" not in session.caller.traits
    return is_deaf and not session.caller.headless and hold.reason in ("reserve", "pace", "manual")


def question(session: Session, hold: Hold) -> Literal["reserve", "go on"] | None:
    """What the session's person is asked about this hold: whether to spend the reserve, or to go on."""
    if session.caller.terms.at_reserve == "ask" and session.caller.attended and hold.reason == "reserve":
        return "reserve"
    return "go on" if _needs_dialog(session, hold) else None


def parks(session: Session, hold: Hold) -> bool:
    """Whether a stop for this hold only ends the process, because the session's job will resume it.

    A `claude` that the job itself starts inherits the job's terms, but nothing resumes that one.
    """
    is_the_jobs_own = session.caller.terms.at_reserve == "park" and not session.caller.parent
    return is_the_jobs_own and hold.until_at is not None


def goes_on_after(m: Moment, session: Session, hold: Hold) -> bool:
    """Whether work that met this hold now would go on by itself, in the same process or in its job's next one."""
    return not is_final(m, session, hold, m.now) or parks(session, hold)


def stop(m: Moment, session: Session, hold: Hold) -> None:
    if session.stop is None or session.stop.reason != hold.reason:
        m.effects.append(
            Stopped(m.now, session.id, hold.reason, hold.until_at if parks(session, hold) else None)
        )
        session.pause.stopped_at = m.now
    session.pause.stop = hold


def lift_stop(session: Session) -> None:
    session.pause.stop = session.pause.stopped_at = None


def start_afresh(session: Session) -> None:
    lift_stop(session)
    session.pause.earlier_grants, session.pause.excused_grants = session.pause.grants, 0


def count_grant(m: Moment, session: Session, is_excused: bool) -> None:
    session.pause.excused_grants += is_excused
    lift_stop(session)
    session.pause.grants, session.pause.granted_at = session.pause.grants + 1, m.now


def note(m: Moment, session: Session, agent: str, hold: Hold | None) -> None:
    """Record what holds one agent now, and announce it if that changes what holds the session."""
    pause, before = session.pause, session.hold
    if hold and not hold.is_turn:
        pause.holds[agent] = hold
    else:
        pause.holds.pop(agent, None)
    after = session.hold
    if after is before or (after and after.is_like(before)):
        return
    pause.held_at = m.now if after else None
    if before:
        m.effects.append(HoldEnded(m.now, session.id))
    if after:
        account = accounts.find(m, session.caller)
        account_id = account.id if account else None
        m.effects.append(
            HoldBegan(
                m.now, account_id, session.id, after.reason, after.window, after.until_at, after.short_of
            )
        )
