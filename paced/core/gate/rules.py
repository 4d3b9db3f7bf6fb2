"""The rules that can keep a request waiting. The first that objects decides, and none changes anything.

The invariant: no background request is granted beyond `free_pct`, except an errand, a bounded probe, or under a
pass that a person gave.
"""

from collections.abc import Callable

from msgspec import Struct

from paced.core import sessions
from paced.core.gate import budgets
from paced.core.gate.headroom import Headroom, Room, longest
from paced.core.gate.holds import REASONS
from paced.core.outlook.line import Claim
from paced.core.state import Agent, Hold, Moment, Session, Ticket
from paced.core.usage import standing

QUEUE = Hold("queue")  # for room, and those behind it wait too
BLIND = Hold("queue")  # for a first reading
RETRY_WAITS_S = (5.0, 30.0)  # after a refusal that names no limit
LOOK_AGAIN_S = 1.0
NEAR_LIMIT_PCT = 99.5  # a reading of 99 may be nearly 100
UNNAMED_S = 7 * 86400.0
CREDITS = "credits"  # the name of a pass to try again where credits paid for a limit that was not named
BLIND_REQUESTS, DOUBLING_S = 3, 8.0  # how many may be out with no recent reading, and how fast that doubles


class View(Struct, frozen=True):
    """What the rules may look at."""

    m: Moment
    session: Session
    agent: Agent
    headroom: Headroom | None  # None outside the subscription
    claim: Claim
    is_gated: bool
    # Each window that the request draws on and has no pass for, with the points that the request needs in it
    needs: list[tuple[Room, float]]
    may_bill: bool = False  # a window is full, and the user lets credits pay, so it draws on none


def already_stopped(ticket: Ticket, view: View) -> Hold | None:
    stop = view.session.stop
    stands = stop and view.is_gated and REASONS[stop.reason].stops_all_agents
    return stop if stop and stands and (stop.until_at is None or view.m.now < stop.until_at) else None


def held_by_hand(ticket: Ticket, view: View) -> Hold | None:
    return Hold("manual") if sessions.is_held_by_hand(view.m, view.session) else None


def budget_closed(ticket: Ticket, view: View) -> Hold | None:
    return budgets.obstacle(view.m, view.session)


def over_budget(ticket: Ticket, view: View) -> Hold | None:
    return budgets.shortfall(view.m, view.session, ticket, view.agent.last_usd + ticket.cold_usd)


def rejected(ticket: Ticket, view: View) -> Hold | None:
    """The service has named a full window. That holds the models that draw on it, until the reset that it named."""
    if not view.headroom or not (view.is_gated or view.agent.refusals) or view.may_bill:
        return None
    account = view.headroom.account
    return longest(
        [
            Hold("limit", name, until_at=until_at, short_of="credits" if account.has_credits else None)
            for name, until_at in standing.rejected_until(view.m, account, ticket.model).items()
            if view.agent.refusals
            or account.has_credits
            or not sessions.may_cross(view.m, view.session, name)
        ]
    )


def just_refused(ticket: Ticket, view: View) -> Hold | None:
    """After any other 429, it waits for a reset that was named or a window that is full, or else briefly."""
    m, agent, headroom = view.m, view.agent, view.headroom
    if not (agent.refusals and headroom):
        return None
    if agent.refused_until_at:
        return Hold("limit", until_at=agent.refused_until_at) if m.now < agent.refused_until_at else None
    until_at = agent.refused_at + (wait_s := RETRY_WAITS_S[min(agent.refusals, len(RETRY_WAITS_S)) - 1])
    retry = None if m.older(agent.refused_at, wait_s) else Hold("retry", until_at=until_at)
    return full(headroom, view.claim, headroom.rooms(view.claim, ticket.model)) or retry


def budget_at_the_limit(ticket: Ticket, view: View) -> Hold | None:
    """Work that may spend the reserve is still bounded by the window, if it has a budget."""
    for room, need_pct in view.needs if not view.is_gated and budgets.keys(view.m, view.session) else []:
        if room.level_pct + need_pct >= NEAR_LIMIT_PCT:
            return Hold("budget", room.window.name, room.window.used_pct, room.window.ends_at)
    return None


def on_credits(ticket: Ticket, view: View) -> Hold | None:
    """Background work spends no paid credits unless it is allowed to, whatever pass it has. Fast mode is a choice."""
    m, session, headroom = view.m, view.session, view.headroom
    is_foreground = sessions.priority(m, session) == "foreground"
    if not headroom or session.feed.paid_by == "fast":
        return None
    if is_foreground:
        return (
            full(headroom, view.claim, [room for room, _ in view.needs]) if m.config.hold_on_credits else None
        )
    if m.config.spend_credits or not (headroom.account.has_credits or session.feed.on_credits):
        return None
    guarded = {room.window.name for room, _ in view.needs if view.is_gated}
    for room in headroom.rooms(view.claim, ticket.model):
        is_near = room.window.name not in guarded and room.level_pct + room.in_flight_pct >= NEAR_LIMIT_PCT
        if is_near or room.window.used_pct >= 100:
            until_at = standing.ends_at(room.window, m.now)
            return Hold("limit", room.window.name, room.window.used_pct, until_at, short_of="credits")
    # Credits paid for its last request, for a limit that the service did not name. Only another can show a change.
    until_at = (view.agent.last_at or 0.0) + UNNAMED_S
    is_billed = (
        session.feed.paid_by == "credits"
        and not sessions.may_cross(m, session, CREDITS)
        and not headroom.account.rejections
        and m.now < until_at
    )
    return Hold("limit", until_at=until_at, short_of="credits") if is_billed else None


def held_before(ticket: Ticket, view: View) -> Hold | None:
    """A waiter keeps its hold where the reasons for it have been lost, or are on a machine that is out of reach."""
    hold = ticket.held_before
    stands = hold and not view.session.orders.lifted and (hold.until_at is None or view.m.now < hold.until_at)
    return hold if stands else None


def past_the_line(ticket: Ticket, view: View) -> Hold | None:
    """It would not fit even alone."""
    short = [(room, need) for room, need in view.needs if need > room.free_alone_pct]
    if not (view.is_gated and view.headroom and short):
        return None
    flying = view.headroom.flying
    by_reading = any(room.window.used_pct + need + room.leased_pct > room.line_pct for room, need in short)
    # A reading on its way may yet make room. It is not worth announcing a hold, or stopping, before it comes.
    if not view.session.hold and any(
        each.is_probe or not by_reading for each in flying if each.route == "mod"
    ):
        return Hold("queue", until_at=view.m.now + LOOK_AGAIN_S)
    return longest([view.headroom.hold(room, view.claim, need) for room, need in short])


def crowded(ticket: Ticket, view: View) -> Hold | None:
    """It will fit if the requests in flight turn out to leave room."""
    return QUEUE if view.is_gated and any(need > room.free_pct for room, need in view.needs) else None


def out_of_turn(ticket: Ticket, view: View) -> Hold | None:
    """Cheap requests must not starve a dear one that is ahead of them."""
    return QUEUE if view.is_gated and view.headroom and view.headroom.is_blocked and view.needs else None


def blind(ticket: Ticket, view: View) -> Hold | None:
    """With no recent reading the window could be anywhere, so a fleet starts a few requests at a time."""
    m, headroom = view.m, view.headroom
    if not (view.is_gated and headroom and ticket.route == "mod"):
        return None
    if any(not m.older(room.window.seen_at, standing.MAX_AGE_S) for room in headroom.rooms(view.claim)):
        return None
    out_s = max((abs(m.now - each.granted_at) for each in headroom.flying), default=0.0)
    return (
        BLIND if len(headroom.flying) >= BLIND_REQUESTS * 2 ** min(20.0, out_s / DOUBLING_S) - 0.5 else None
    )


RULES: tuple[Callable[[Ticket, View], Hold | None], ...] = (
    already_stopped,
    held_by_hand,
    budget_closed,
    over_budget,
    rejected,
    just_refused,
    budget_at_the_limit,
    on_credits,
    held_before,
    past_the_line,
    crowded,
    out_of_turn,
    blind,
)


def judge(ticket: Ticket, view: View) -> Hold | None:
    for rule in RULES:
        if hold := rule(ticket, view):
            return hold
    return None


def full(headroom: Headroom, claim: Claim, rooms: list[Room]) -> Hold | None:
    return longest([headroom.hold(room, claim) for room in rooms if room.window.used_pct >= 100])
