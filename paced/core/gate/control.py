"""What a person can do to the gate: prompt, hold, release, allow, answer a question, and choose a priority."""

from msgspec import Struct

from paced.core import sessions
from paced.core.events import MAIN, Allow, Answer, HoldByHand, Prompt, Release, SetPriority
from paced.core.gate import advice, budgets, holds, requests
from paced.core.gate.advice import Advice
from paced.core.gate.exceptions import LEASE_PASS, PLAN_PASS
from paced.core.gate.headroom import Headroom
from paced.core.outlook import line, share
from paced.core.state import Hold, Moment, Refusal, Session
from paced.core.usage import accounts, standing
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY

NEAR_LINE_PCT = 1.0


class Welcome(Struct, frozen=True):
    refusal: Hold | None = None  # turn the prompt away, at no cost
    advice: tuple[Advice, ...] = ()


def prompt(m: Moment, session: Session, event: Prompt) -> Welcome:
    requests.spend(m, session, event.cost_usd)
    budgets.adopt(m, session)
    requests.begin_work(m, session, MAIN)
    # The prompt that launches a `--bg` session looks typed. A later one is: somebody has attached.
    is_service = not (event.caller.attended or event.caller.headless)
    launching = is_service and not (session.feed.heard or session.hold or session.stop)
    # A hook can only guess who wrote a prompt, so it cannot show that a headless run has a person.
    if event.by_person and not launching and not (session.caller.headless and event.route == "hook"):
        session.orders.has_person = event.caller.headless
        sessions.has_a_person(session)
        # A set priority outlasts ordinary prompts, or it would mean nothing in a terminal.
        orders, into_hold = (
            session.orders,
            session.hold is not None and session.caller.terms.at_reserve == "wait",
        )
        orders.promoted = into_hold or (orders.promoted and sessions.priority(m, session) == "foreground")
        orders.prompted_at, orders.held_by_hand, orders.lifted = m.now, False, True
        holds.lift_stop(session)
    if refusal := budgets.obstacle(m, session):
        holds.stop(m, session, refusal)
        return Welcome(refusal)
    return Welcome(advice=advice.advise(m, session, MAIN))


def note_presence(m: Moment, session: Session) -> None:
    if not session.caller.headless:
        session.orders.prompted_at = m.now


def hold(m: Moment, event: HoldByHand) -> list[str]:
    chosen = _chosen(m, event.session)
    m.state.hold_all |= event.session is None
    for session in chosen:
        session.orders.held_by_hand = None if event.session is None else True
    return [session.id for session in chosen if event.session or sessions.is_present(m, session)]


def release(m: Moment, event: Release) -> list[str]:
    """Lift the hold that each session has now, and no other. Only a named one, or `spend`, gets the reserve."""
    freed = []
    everyone = event.session is None and event.directory is None
    for session in _chosen(m, event.session):
        if event.directory not in (None, session.caller.directory):
            continue
        blocker = Hold("manual") if sessions.is_held_by_hand(m, session) else session.hold or session.stop
        grants = holds.REASONS[blocker.reason].release_grants if blocker else "nothing"
        session.orders.held_by_hand = False if m.state.hold_all and not everyone else None
        if not (event.session or sessions.is_present(m, session)):
            continue
        if blocker and blocker.short_of == "credits":
            # Only the config lets credits pay. But where no window is known to be full, a request may be tried.
            if blocker.window or not event.session:
                continue
            session.orders.tries_at_grant = session.pause.grants
        elif event.spend or (event.session and grants == "a pass"):
            _give_passes(m, session, blocker, event.spend)
        elif grants != "the order" and not (event.session and grants == "a retry"):
            continue
        if not budgets.obstacle(m, session):
            freed.append(session.id)
            session.orders.lifted = True
            holds.lift_stop(session)
            requests.forget_refusals(session)
    m.state.hold_all &= not everyone
    return freed


def _give_passes(m: Moment, session: Session, blocker: Hold | None, spend: bool) -> None:
    """A pass is for what is in the way, and lasts until its window resets. `spend` adds the five-hour reserve."""
    account, claim = accounts.ensure(m, session.caller), line.claim_of(m, session.caller)
    headroom, models = Headroom(m, account), {None, *(each.model for each in session.agents.values())}
    rooms = {room.window.name: room for model in models for room in headroom.rooms(claim, model)}
    ends_at = {name: standing.ends_at(room.window, m.now) for name, room in rooms.items()}
    if not (FIVE_HOUR in rooms and rooms[FIVE_HOUR].window.knows_reset(m.now)):
        ends_at[FIVE_HOUR] = m.now + LENGTH_S[FIVE_HOUR]
    near = [
        name
        for name, room in rooms.items()
        if room.level_pct >= line.fixed_pct(m, claim, room.window) - NEAR_LINE_PCT
    ]
    names = [PLAN_PASS, LEASE_PASS, FIVE_HOUR, *near] if spend else []
    if blocker and (blocker.until_at is None or m.now < blocker.until_at):
        if blocker.short_of == "lease":
            names += [LEASE_PASS]
        elif blocker.reason == "pace":
            names += [PLAN_PASS]
        elif blocker.window or blocker.reason == "reserve":
            names += [PLAN_PASS, blocker.window or FIVE_HOUR, *near]
    passes = {name: ends_at.get(name, ends_at[FIVE_HOUR]) for name in names}
    session.orders.passes = session.orders.passes | passes


def answer(m: Moment, session: Session, event: Answer) -> None:
    """The person's answer to `holds.question`. A yes to going on shows that they are back, and a no only waits on."""
    hold = session.hold
    if session.caller.terms.at_reserve == "ask" or not (hold and holds.question(session, hold)):
        if event.is_yes:
            release(m, Release(session.id))
        elif hold:
            holds.stop(m, session, hold)
    elif event.is_yes:
        prompt(m, session, Prompt(event.caller, by_person=True))


def allow(m: Moment, event: Allow) -> None:
    account = m.state.accounts.get(event.account)
    week = account.windows.get(SEVEN_DAY) if account else None
    if not (account and week and week.knows_reset(m.now)):
        raise Refusal("the week has no reading yet; send a prompt in any Claude Code session, and try again")
    allowed = account.allowed
    if not event.points or allowed.window_key != week.key:
        allowed.points = allowed.until_pct = 0.0
    if event.points:
        allowed.points += event.points
        allowed.until_pct = max(allowed.until_pct, share.used_pct(account, week)) + event.points
        allowed.at, allowed.window_key = m.now, week.key


def set_priority(m: Moment, event: SetPriority) -> None:
    orders = sessions.named(m, event.session).orders
    orders.chosen, orders.promoted = event.priority, False


def _chosen(m: Moment, prefix: str | None) -> list[Session]:
    return list(m.state.sessions.values()) if prefix is None else [sessions.named(m, prefix)]
