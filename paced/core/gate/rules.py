"""The whole gate. `RULES` says why a request waits, and `exceptions.TABLE` who may pass which line.

The first rule with an objection that no exception lifts decides. None of them changes anything.

The invariant, by the provider's meter: background work ends a window close to its line, apart from the table's
bounds. After the first sign of credits that nobody allowed, it sends nothing more that they would pay for.
"""

from collections.abc import Callable, Iterator

from msgspec import Struct

from paced.core import sessions
from paced.core.effects import TURN
from paced.core.gate import budgets, checks, exceptions, waking
from paced.core.gate.headroom import Headroom, Room, longest
from paced.core.gate.holds import REASONS
from paced.core.gate.view import Line, Objection, Shortfall, View, soon
from paced.core.outlook.line import Claim
from paced.core.state import Hold
from paced.core.usage import rates, service, standing
from paced.core.windows import WindowName

RETRY_WAITS_S = (5.0, 30.0)  # after a refusal that names no limit
NEAR_LIMIT_PCT = 99.5  # a reading of 99 may be nearly 100
BLIND_REQUESTS, DOUBLING_S = 3, 8.0  # how many may be out with no recent reading, and how fast that doubles
Objections = Iterator[Objection]


class Ruling(Struct, frozen=True):
    hold: Hold | None
    excused: dict[str, tuple[WindowName, ...]] = {}  # of a request that goes: by exception, in which windows
    wants_check: bool = False


def already_stopped(view: View) -> Objections:
    stop = view.session.stop
    stands = stop and view.is_gated and REASONS[stop.reason].stops_all_agents
    if stop and stands and (stop.until_at is None or view.m.now < stop.until_at):
        yield Objection(stop)


def held_by_hand(view: View) -> Objections:
    if sessions.is_held_by_hand(view.m, view.session):
        yield Objection(Hold("manual"))


def budget_closed(view: View) -> Objections:
    if hold := budgets.obstacle(view.m, view.session):
        yield Objection(hold)


def over_budget(view: View) -> Objections:
    if hold := budgets.shortfall(
        view.m, view.session, view.ticket, view.agent.last_usd + view.ticket.cold_usd
    ):
        yield Objection(hold)


def _must_not_be_billed(view: View) -> bool:
    return view.m.config.hold_on_credits or not sessions.may_be_billed(view.m, view.session)


def billed(view: View) -> Objections:
    """Credits have paid for this model, or for another, and nothing since has shown that the plan would pay."""
    m, headroom, own = view.m, view.headroom, view.session.feed.bills
    if not (headroom and (own or headroom.account.billing.bills) and _must_not_be_billed(view)):
        return
    bills = service.bills_for(m, headroom.account, view.ticket.model, own)
    unpaid = [each for each in bills if service.stands(m, each)] or service.unexplained(m, headroom.account)
    if checks.can_tell(view):
        yield Objection(soon(m, "check"), ("credits",))
    elif unpaid:
        yield from (Objection(service.hold_for(each), ("credits",)) for each in unpaid)
    elif bills and any(
        rates.family(each.model) == rates.family(view.ticket.model) for each in headroom.flying
    ):
        yield Objection(
            soon(m), ("credits",)
        )  # the reset has come, and one request shows whether that was the cure


def rejected(view: View) -> Objections:
    """The service has named a full window. That holds the models that draw on it, until its reset."""
    if not view.headroom or not (account := view.headroom.account).billing.rejections:
        return
    would_bill = bool(account.billing.has_credits) and not view.agent.refusals
    if view.is_gated or view.agent.refusals or (would_bill and _must_not_be_billed(view)):
        line: Line = "credits" if would_bill else "refusal" if view.agent.refusals else "limit"
        for name, until_at in standing.rejected_until(view.m, account, view.ticket.model).items():
            room = next((each.room for each in view.shortfalls if each.room.window.name == name), None)
            hold = Hold("limit", name, until_at=until_at, short_of="credits" if would_bill else None)
            yield Objection(hold, (line,), room)


def just_refused(view: View) -> Objections:
    """After any other 429, it waits for a reset that was named or a window that is full, or else briefly."""
    m, agent, headroom = view.m, view.agent, view.headroom
    if not (agent.refusals and headroom):
        return
    wait_s = RETRY_WAITS_S[min(agent.refusals, len(RETRY_WAITS_S)) - 1]
    if agent.refused_until_at:
        if m.now < agent.refused_until_at:
            yield Objection(Hold("limit", until_at=agent.refused_until_at))
    elif rooms := [room for room in view.rooms if room.window.used_pct >= 100]:
        yield from (Objection(headroom.hold(room, view.claim), ("refusal",), room) for room in rooms)
    elif not m.older(agent.refused_at, wait_s):
        yield Objection(Hold("retry", until_at=agent.refused_at + wait_s))


def budget_at_the_limit(view: View) -> Objections:
    """Work that may spend the reserve is still bounded by the window, if it has a budget."""
    if view.headroom and not view.is_gated and budgets.keys(view.m, view.session):
        for room in view.rooms:
            if room.level_pct + view.headroom.need_pct(room, view.claim, view.ticket) >= NEAR_LIMIT_PCT:
                window = room.window
                yield Objection(
                    Hold("budget", window.name, window.used_pct, window.over_at), ("limit",), room
                )


def window_full(view: View) -> Objections:
    """Where credits would pay, or seem to, a full window holds whatever pass there is."""
    headroom = view.headroom
    for room in view.rooms if headroom and _must_not_be_billed(view) else ():
        if headroom and room.window.used_pct >= 100:
            if _has_credits(view, headroom) and not sessions.may_be_billed(view.m, view.session):
                yield Objection(_hold_for_credits(view, room), ("credits",), room)
            elif not view.is_gated and view.m.config.hold_on_credits:
                yield Objection(headroom.hold(room, view.claim), ("limit",), room)


def _has_credits(view: View, headroom: Headroom) -> bool:
    return bool(headroom.account.billing.has_credits) or view.session.feed.on_credits


def _hold_for_credits(view: View, room: Room) -> Hold:
    window = room.window
    return Hold(
        "limit", window.name, window.used_pct, standing.ends_at(window, view.m.now), short_of="credits"
    )


def held_before(view: View) -> Objections:
    """A waiter keeps its hold where the reasons for it have been lost, or are on a machine that is out of reach."""
    hold = view.ticket.held_before
    if hold and not view.session.orders.lifted and (hold.until_at is None or view.m.now < hold.until_at):
        yield Objection(hold)


def _lines(short: Shortfall, free_pct: float) -> tuple[Line, ...]:
    return (short.line,) if short.need_pct > free_pct + short.room.leased_pct else (short.line, "lease")


def past_a_line(view: View) -> Objections:
    """It would not fit even alone."""
    for short in view.shortfalls:
        room, need_pct = short.room, short.need_pct
        if view.headroom and need_pct > room.free_alone_pct:
            # A reading on its way may yet make room. It is not worth announcing a hold, or stopping, before it comes.
            is_read = room.window.used_pct + need_pct + room.leased_pct > room.line_pct
            coming = (each for each in view.headroom.flying if each.route == "mod")
            may_change = not view.session.hold and any(
                "probe" in each.excused or not is_read for each in coming
            )
            hold = soon(view.m) if may_change else view.headroom.hold(room, short.claim, need_pct)
            yield Objection(hold, _lines(short, room.free_alone_pct), room)


def near_the_limit(view: View) -> Objections:
    """Whatever may pass the reserve must still not take a window to where credits pay."""
    headroom = view.headroom
    if not (headroom and _has_credits(view, headroom) and not sessions.may_be_billed(view.m, view.session)):
        return
    for room in view.rooms:
        if room.level_pct + room.in_flight_pct >= NEAR_LIMIT_PCT:
            hold = _hold_for_credits(view, room) if room.level_pct >= NEAR_LIMIT_PCT else soon(view.m)
            yield Objection(hold, ("credits",), room)


def others_first(view: View) -> Objections:
    """A few agents finish before the rest rebuild their caches."""
    is_agents = view.is_gated and not view.claim.is_yours and view.ticket.route == "mod"
    if is_agents and view.headroom and (hold := waking.obstacle(view)):
        yield Objection(hold, ("order",))


def crowded(view: View) -> Objections:
    """It will fit if the requests in flight turn out to leave room."""
    for short in view.shortfalls:
        if short.need_pct <= short.room.free_alone_pct + short.room.leased_pct:
            yield Objection(Hold(TURN, short_of="room"), _lines(short, short.room.free_pct), short.room)


def out_of_turn(view: View) -> Objections:
    """Cheap requests must not starve a dear one that is ahead of them."""
    if view.is_behind:
        yield Objection(Hold(TURN, short_of="room"), ("turn",))


def unchecked(view: View) -> Objections:
    """What is known of its account may be too old to act on, or another login's."""
    if view.headroom and (checks.is_pending(view.m, view.session.checks) or checks.must_precede(view)):
        yield Objection(soon(view.m, "check"))


def blind(view: View) -> Objections:
    """With no recent reading the window could be anywhere, so a fleet starts a few requests at a time."""
    m, headroom = view.m, view.headroom
    if not (view.is_gated and headroom and view.ticket.route == "mod"):
        return
    if any(not m.older(room.window.seen_at, standing.MAX_AGE_S) for room in headroom.rooms(view.claim)):
        return
    out_s = max((abs(m.now - each.granted_at) for each in headroom.flying), default=0.0)
    if len(headroom.flying) >= BLIND_REQUESTS * 2 ** min(20.0, out_s / DOUBLING_S) - 0.5:
        yield Objection(Hold(TURN, short_of="reading"), ("turn",))


RULES: tuple[Callable[[View], Objections], ...] = (
    already_stopped,
    held_by_hand,
    budget_closed,
    over_budget,
    billed,
    rejected,
    just_refused,
    budget_at_the_limit,
    window_full,
    held_before,
    past_a_line,
    near_the_limit,
    others_first,
    crowded,
    out_of_turn,
    unchecked,
    blind,
)


def judge(view: View) -> Ruling:
    excused: dict[str, tuple[WindowName, ...]] = {}
    for rule in RULES:
        holds = []
        for objection in rule(view):
            name, answer = exceptions.find(view, objection)
            if answer == "yes":
                windows = {*excused.get(name, ()), *([objection.room.window.name] if objection.room else [])}
                excused[name] = tuple(sorted(windows))
            else:
                holds.append(soon(view.m) if answer == "soon" else objection.hold)
        if hold := longest(holds):
            return _confirmed(view, hold)
    return Ruling(None, excused)


def _confirmed(view: View, hold: Hold) -> Ruling:
    """Nobody is told of a hold, or stopped, while a check may yet show that there is no need."""
    if hold.short_of == "others":  # their requests bring readings enough
        return Ruling(hold)
    wants_check = checks.is_due(view, hold)
    is_checking = wants_check or checks.is_pending(view.m, view.session.checks)
    if is_checking and REASONS[hold.reason].ends_with_time:
        hold = view.session.pause.holds.get(view.ticket.agent) or soon(view.m, "check")
    return Ruling(hold, wants_check=wants_check)


def full(headroom: Headroom, claim: Claim, rooms: list[Room]) -> Hold | None:
    return longest([headroom.hold(room, claim) for room in rooms if room.window.used_pct >= 100])
