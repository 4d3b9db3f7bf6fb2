"""An errand is a short headless run that a person started from a terminal, and is waiting for.

It goes even past the line. All errands together take at most a third of the reserve in a window, so that a loop
of them cannot drain it.
"""

import math

from paced.core import sessions
from paced.core.events import Load
from paced.core.gate.rules import View
from paced.core.outlook import line
from paced.core.state import Account, Errands, Hold, Session, Ticket
from paced.core.usage import rates
from paced.core.windows import Window

SHARE = 1 / 3


def _spent(account: Account, window: Window) -> Load:
    found = account.errands.get(window.name)
    return found.load if found and found.window_key == window.key else {}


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
    for room in short:
        name, spent = room.window.name, _spent(account, room.window)
        out = [each for each in view.headroom.flying if name in each.errand_in]
        taken_pct = rates.points(account.rates, name, spent)
        taken_pct += sum(
            rates.per_token(account.rates, name, each.model) * each.price.expected for each in [*out, ticket]
        )
        caution = math.exp(rates.doubt(account.rates, name, spent or account.spending.requests.load))
        most_pct = SHARE * (100 - line.fixed_pct(view.m, view.claim, room.window))
        if room.window.used_pct >= 100 or ((spent or out) and taken_pct * caution > most_pct):
            return ()
    return tuple(room.window.name for room in short)


def charge(account: Account, ticket: Ticket, load: Load) -> None:
    for name in account.windows.keys() & ticket.errand_in:
        window = account.windows[name]
        account.errands[name] = Errands(window.key, rates.combine(_spent(account, window), load))
