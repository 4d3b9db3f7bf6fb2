"""An errand is a short headless run that a person started from a terminal, and is waiting for.

It goes even past the line. All errands together take at most a third of the reserve in a window, so that a loop
of them cannot drain it.
"""

import math

from paced.core import sessions
from paced.core.events import Load
from paced.core.gate.headroom import Room
from paced.core.gate.rules import View
from paced.core.outlook import line
from paced.core.state import Account, Errands, Hold, Moment, Session, Ticket
from paced.core.usage import rates
from paced.core.windows import Window

SHARE = 1 / 3
RECENT_S = 120.0  # a rise since an older reading may well be use elsewhere


def _so_far(account: Account, window: Window) -> Errands:
    found = account.errands.get(window.name)
    return found if found and found.window_key == window.key else Errands(window.key)


def _may_be_fast(session: Session, account: Account) -> bool:
    """Fast mode takes nothing from a window, but only a response shows that it is in force. So the first is an errand."""
    return "fast" in session.caller.traits and account.has_credits and not session.pause.grants


def crossed(ticket: Ticket, view: View, hold: Hold) -> tuple[str, ...]:
    """The windows whose line this request may cross as an errand. With none, it is held like any other."""
    is_by_line = hold.reason in ("reserve", "pace") or (hold.reason == "queue" and not hold.budget)
    if not (is_by_line and view.headroom) or view.session.stop:
        return ()
    account = view.headroom.account
    if not (sessions.is_errand(view.session) or _may_be_fast(view.session, account)):
        return ()
    short = [room for room, need_pct in view.needs if need_pct > room.free_pct]
    fit = (room.window.used_pct < 100 and _left_pct(ticket, view, account, room) >= 0 for room in short)
    return tuple(room.window.name for room in short) if all(fit) else ()


def _left_pct(ticket: Ticket, view: View, account: Account, room: Room) -> float:
    """What the share would have left after this request, by tokens or by readings. The first always fits."""
    name, so_far = room.window.name, _so_far(account, room.window)
    own_pct = rates.per_token(account.rates, name, ticket.model) * ticket.price.expected
    caution = math.exp(rates.doubt(account.rates, name, so_far.load or account.spending.requests.load))
    priced_pct = caution * (rates.points(account.rates, name, so_far.load) + own_pct)
    read_pct = so_far.risen_pct + so_far.mean_pct
    left_pct = SHARE * (100 - line.fixed_pct(view.m, view.claim, room.window)) - max(priced_pct, read_pct)
    return left_pct if so_far.load else max(0.0, left_pct)


def is_crowded(ticket: Ticket, view: View) -> bool:
    """Whether the errands in flight must first show that the share has room for this one."""
    assert view.headroom
    account, flying = view.headroom.account, view.headroom.flying
    for room, _ in view.needs:
        if out := sum(room.window.name in each.errand_in for each in flying):
            each_pct = max(room.in_flight_pct / len(flying), _so_far(account, room.window).mean_pct)
            if out * each_pct > _left_pct(ticket, view, account, room):
                return True
    return False


def last_readings(m: Moment, ticket: Ticket) -> dict[tuple[str, int], float]:
    """By window and key, the figures that this errand's own reading can be measured from."""
    account = m.state.accounts.get(ticket.account or "")
    found = (account.windows.get(name) for name in ticket.errand_in if account)
    return {
        (each.name, each.key): each.used_pct
        for each in found
        if each and each.seen_at > ticket.granted_at - RECENT_S
    }


def charge(account: Account, ticket: Ticket, load: Load, read_before: dict[tuple[str, int], float]) -> None:
    for name in account.windows.keys() & ticket.errand_in if load else ():
        window = account.windows[name]
        so_far, is_measured = _so_far(account, window), (name, window.key) in read_before
        rise_pct = max(0.0, window.used_pct - read_before.get((name, window.key), window.used_pct))
        account.errands[name] = Errands(
            window.key,
            rates.combine(so_far.load, load),
            so_far.risen_pct + rise_pct,
            so_far.risen_in + is_measured,
        )
