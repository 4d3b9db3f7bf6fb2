"""What a person can do to the gate: prompt, hold, release, decline, and choose a priority."""

from dataclasses import dataclass

from paced.core import accounts, budgets, gate, guard, intake, room, sessions, usage
from paced.core.events import MAIN, Decline, HoldByHand, Prompt, Release, SetPriority
from paced.core.guard import Advice
from paced.core.state import Hold, Moment, Session
from paced.core.window import FIVE_HOUR, LENGTH_S

NEAR_LINE_PCT = 1.0


@dataclass(frozen=True, slots=True)
class Welcome:
    refusal: Hold | None = None  # turn the prompt away, at no cost
    advice: tuple[Advice, ...] = ()


def prompt(m: Moment, event: Prompt) -> Welcome:
    session = sessions.touch(m, event.caller)
    if event.route == "hook" and session.route == "mod":
        return Welcome()
    session.route, session.ended, m.changed = event.route, False, True
    intake.spend(m, session, event.cost_usd)
    budgets.adopt(m, session)
    budgets.size(m, session)
    # The prompt that launches a `--bg` session looks typed. A later one is: somebody has attached.
    launching = not (session.caller.attended or session.heard or session.hold or session.stop)
    if event.by_person and not (session.caller.headless or launching):
        # A set priority outlasts ordinary prompts, or it would mean nothing in a terminal.
        into_hold = session.hold is not None and session.caller.terms.at_reserve == "wait"
        session.promoted = into_hold or (session.promoted and sessions.priority(m, session) == "foreground")
        session.prompted_at, session.held_by_hand, session.stop = m.now, False, None
        gate.schedule(m)
    if refusal := budgets.obstacle(m, session):
        gate.stop(m, session, refusal)
        return Welcome(refusal)
    return Welcome(advice=guard.advise(m, session, MAIN))


def hold(m: Moment, event: HoldByHand) -> list[str]:
    chosen = _chosen(m, event.session)
    if event.session is None:
        m.state.hold_all = True
    for session in chosen:
        session.held_by_hand = None if event.session is None else True
    _settle(m)
    return [session.id for session in chosen if event.session or sessions.is_present(m, session)]


def release(m: Moment, event: Release) -> list[str]:
    """Lift what holds each session now. Undoing a hold by hand does not also spend the reserve."""
    freed = []
    everyone = event.session is None and event.directory is None
    for session in _chosen(m, event.session):
        if event.directory not in (None, session.caller.directory):
            continue
        by_hand = sessions.is_held_by_hand(m, session)
        blocker = session.hold or (None if session.ended and not event.session else session.stop)
        if event.spend or (blocker and not by_hand):
            _give_passes(m, session, blocker)
        if (by_hand or blocker or event.spend) and (event.session or sessions.is_present(m, session)):
            freed.append(session.id)
        session.held_by_hand = False if m.state.hold_all and not everyone else None
        if session.id in freed:
            session.stop = None
        for agent in session.agents.values():
            agent.refusals = 0
    if everyone:
        m.state.hold_all = False
    _settle(m)
    return freed


def _give_passes(m: Moment, session: Session, blocker: Hold | None) -> None:
    """Leave to cross the five-hour line, and the weekly one only if it is in the way, each until its reset."""
    account = accounts.find(m, session.caller)
    until_at = m.now + LENGTH_S[FIVE_HOUR]
    for each in room.rooms(m, account) if account else []:
        name = each.window.name
        in_the_way = blocker is not None and blocker.window == name and blocker.reason != "pace"
        if name == FIVE_HOUR:
            until_at = usage.ends_at(each.window, m.now)
        elif in_the_way or each.level_pct >= sessions.line_pct(m, session) - NEAR_LINE_PCT:
            session.passes[name] = usage.ends_at(each.window, m.now)
    session.passes["pace"] = session.passes[FIVE_HOUR] = until_at


def decline(m: Moment, event: Decline) -> None:
    session = sessions.touch(m, event.caller)
    if session.hold:
        gate.stop(m, session, session.hold)
    _settle(m)


def set_priority(m: Moment, event: SetPriority) -> None:
    session = sessions.named(m, event.session)
    session.chosen, session.promoted = event.priority, False
    _settle(m)


def _chosen(m: Moment, prefix: str | None) -> list[Session]:
    return list(m.state.sessions.values()) if prefix is None else [sessions.named(m, prefix)]


def _settle(m: Moment) -> None:
    m.changed = m.durable = True
    gate.schedule(m)
