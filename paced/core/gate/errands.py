"""An errand is the first three requests of a headless run that somebody is waiting for.

One that the person has typed passes the reserve. Those together take at most a third of it in a window, so that a loop
cannot drain it. One with no terminal, as from cron, passes only the plan, and those take at most a weekly point a day.
"""

import math

from msgspec import Struct

from paced.core import presence
from paced.core.events import Load
from paced.core.gate.view import Objection, View
from paced.core.outlook import line
from paced.core.state import Account, Errands, Moment, Ticket
from paced.core.usage import rates
from paced.core.windows import DAY_S, SEVEN_DAY, WindowName

RESERVE_PART = 1 / 3
DAILY_PCT = 1.0
RECENT_S = 120.0  # a rise since an older reading may well be use elsewhere
# The names of their exceptions. The second also names their daily record.
TYPED, SCRIPTED = "errand", "script"


class Bound(Struct, frozen=True):
    """What errands of one kind may spend, in the points of one window, and what they have."""

    exception: str
    window: WindowName
    most_pct: float
    so_far: Errands


def of_typed(view: View, objection: Objection) -> Bound | None:
    m, session, room = view.m, view.session, objection.room
    if not (view.headroom and room) or session.stop or room.window.used_pct >= 100:
        return None
    account, caller = view.headroom.account, session.caller
    # Under `paced run`, the person has said what is to happen at the reserve.
    is_typed = caller.typed_at is not None and not caller.terms.run and presence.is_errand(m, session)
    # Fast mode takes nothing from a window, but only a response shows that it is in force.
    may_be_fast = "fast" in caller.traits and account.billing.has_credits and not session.pause.grants
    if not (is_typed or may_be_fast):
        return None
    most_pct = RESERVE_PART * (100 - line.fixed_pct(m, view.claim, room.window))
    return Bound(TYPED, room.window.name, most_pct, _so_far(account, room.window.name, room.window.key))


def of_scripted(view: View, objection: Objection) -> Bound | None:
    m, session = view.m, view.session
    if (
        not view.headroom
        or session.stop
        or session.caller.typed_at is not None
        or not presence.is_errand(m, session)
    ):
        return None
    account = view.headroom.account
    return Bound(SCRIPTED, SEVEN_DAY, DAILY_PCT, _so_far(account, SCRIPTED, _day(m, account)))


def _day(m: Moment, account: Account) -> int:
    """Days turn when the share grows."""
    week = account.windows.get(SEVEN_DAY)
    return int((m.state.believed_at - (week.key if week else 0) % DAY_S) // DAY_S)


def _so_far(account: Account, name: str, key: int) -> Errands:
    found = account.errands.get(name)
    return found if found and found.window_key == key else Errands(key)


def left_pct(view: View, bound: Bound) -> float:
    """What errands would have left after this request, by tokens or by readings. The first always fits."""
    assert view.headroom
    account, so_far = view.headroom.account, bound.so_far
    own_pct = rates.per_token(account.rates, bound.window, view.ticket.model) * view.ticket.price.expected
    # Only the reserve is dear enough to refuse an errand on a doubt about what tokens cost.
    doubt = rates.doubt(account.rates, bound.window, so_far.load or account.spending.requests.load)
    caution = math.exp(doubt) if bound.exception == TYPED else 1.0
    priced_pct = caution * (rates.points(account.rates, bound.window, so_far.load) + own_pct)
    left = bound.most_pct - max(priced_pct, so_far.risen_pct + so_far.mean_pct)
    return left if so_far.load else max(0.0, left)


def in_flight_pct(view: View, bound: Bound) -> float:
    """What the errands that are out may yet take."""
    assert view.headroom
    flying = view.headroom.flying
    count = sum(bound.exception in each.excused for each in flying)
    room = next((each for each in view.rooms if each.window.name == bound.window), None)
    return count * max(room.in_flight_pct / max(1, len(flying)) if room else 0.0, bound.so_far.mean_pct)


def last_readings(m: Moment, ticket: Ticket) -> dict[tuple[str, int], float]:
    """By window and key, the figures that a typed errand's own reading can be measured from."""
    account = m.state.accounts.get(ticket.account or "")
    found = (account.windows.get(name) for name in ticket.excused.get(TYPED, ()) if account)
    return {
        (each.name, each.key): each.used_pct
        for each in found
        if each and each.seen_at > ticket.granted_at - RECENT_S
    }


def charge(
    m: Moment, account: Account, ticket: Ticket, load: Load, read_before: dict[tuple[str, int], float]
) -> None:
    if load and SCRIPTED in ticket.excused:
        so_far = _so_far(account, SCRIPTED, _day(m, account))
        account.errands[SCRIPTED] = Errands(so_far.window_key, rates.combine(so_far.load, load))
    for name in account.windows.keys() & ticket.excused.get(TYPED, ()) if load else ():
        window = account.windows[name]
        so_far, is_measured = _so_far(account, name, window.key), (name, window.key) in read_before
        rise_pct = max(0.0, window.used_pct - read_before.get((name, window.key), window.used_pct))
        account.errands[name] = Errands(
            window.key,
            rates.combine(so_far.load, load),
            so_far.risen_pct + rise_pct,
            so_far.risen_in + is_measured,
        )
