"""An errand is a short headless run that a person started from a terminal, and is waiting for.

It goes even past the line. All errands together take at most a third of the reserve in a window, so that a loop
of them cannot drain it.
"""

import math

from paced.core import sessions
from paced.core.events import Load
from paced.core.gate.headroom import Room
from paced.core.gate.view import Objection, View
from paced.core.outlook import line
from paced.core.state import Account, Errands, Moment, Session, Ticket
from paced.core.usage import rates
from paced.core.windows import Window

SHARE = 1 / 3
RECENT_S = 120.0  # a rise since an older reading may well be use elsewhere


def _so_far(account: Account, window: Window) -> Errands:
    found = account.errands.get(window.name)
    return found if found and found.window_key == window.key else Errands(window.key)


def _may_be_fast(session: Session, account: Account) -> bool:
    """Fast mode takes nothing from a window, but only a response shows that it is in force. So the first is an errand."""
    return "fast" in session.caller.traits and bool(account.billing.has_credits) and not session.pause.grants


def fits(view: View, objection: Objection) -> bool:
    room = objection.room
    if not (view.headroom and room) or view.session.stop:
        return False
    account = view.headroom.account
    is_errand = sessions.is_errand(view.session) or _may_be_fast(view.session, account)
    return is_errand and room.window.used_pct < 100 and _left_pct(view, account, room) >= 0


def _left_pct(view: View, account: Account, room: Room) -> float:
    """What errands would have left after this request, by tokens or by readings. The first always fits."""
    ticket, name, so_far = view.ticket, room.window.name, _so_far(account, room.window)
    own_pct = rates.per_token(account.rates, name, ticket.model) * ticket.price.expected
    caution = math.exp(rates.doubt(account.rates, name, so_far.load or account.spending.requests.load))
    priced_pct = caution * (rates.points(account.rates, name, so_far.load) + own_pct)
    read_pct = so_far.risen_pct + so_far.mean_pct
    left_pct = SHARE * (100 - line.fixed_pct(view.m, view.claim, room.window)) - max(priced_pct, read_pct)
    return left_pct if so_far.load else max(0.0, left_pct)


def is_crowded(view: View, objection: Objection) -> bool:
    """Whether the errands in flight must first show that there is room for this one."""
    assert view.headroom and objection.room
    account, flying, room = view.headroom.account, view.headroom.flying, objection.room
    out = sum(room.window.name in each.excused.get("errand", ()) for each in flying)
    each_pct = max(room.in_flight_pct / max(1, len(flying)), _so_far(account, room.window).mean_pct)
    return out * each_pct > _left_pct(view, account, room)


def last_readings(m: Moment, ticket: Ticket) -> dict[tuple[str, int], float]:
    """By window and key, the figures that this errand's own reading can be measured from."""
    account = m.state.accounts.get(ticket.account or "")
    found = (account.windows.get(name) for name in ticket.excused.get("errand", ()) if account)
    return {
        (each.name, each.key): each.used_pct
        for each in found
        if each and each.seen_at > ticket.granted_at - RECENT_S
    }


def charge(account: Account, ticket: Ticket, load: Load, read_before: dict[tuple[str, int], float]) -> None:
    for name in account.windows.keys() & ticket.excused.get("errand", ()) if load else ():
        window = account.windows[name]
        so_far, is_measured = _so_far(account, window), (name, window.key) in read_before
        rise_pct = max(0.0, window.used_pct - read_before.get((name, window.key), window.used_pct))
        account.errands[name] = Errands(
            window.key,
            rates.combine(so_far.load, load),
            so_far.risen_pct + rise_pct,
            so_far.risen_in + is_measured,
        )
