"""A hold must not starve itself of the reading that would end it, so one request may go to fetch that reading."""

import math

from paced.core import sessions
from paced.core.gate.headroom import Room
from paced.core.gate.holds import REASONS
from paced.core.gate.rules import View
from paced.core.state import Account, Hold, Probes, Ticket
from paced.core.usage import rates
from paced.core.windows import FIVE_HOUR

MOST_PCT = 1.0  # for all the probes of one window together
FIRST_AFTER = 1 / 32  # of the window's length, and twice as long after each: nine minutes, or five hours
DOUBT_PCT = 5.0  # a reading this far under the line is worth more than the estimate that is over it


def _is_estimate(room: Room) -> bool:
    """Whether the reading is well under the line, and only spend that no reading shows yet has filled the room."""
    used_pct = room.window.used_pct
    return used_pct + room.leased_pct + DOUBT_PCT <= room.line_pct and room.level_pct > used_pct + 1


def _crossed(ticket: Ticket, view: View) -> list[tuple[Room, Probes, float]]:
    """The windows in which it does not fit, each with its probes so far and this one's expected cost."""
    assert view.headroom
    account, found = view.headroom.account, []
    for room, need_pct in view.needs:
        if need_pct > room.free_pct:
            name, key = room.window.name, room.window.key
            probes = old if (old := account.probes.get(name)) and old.window_key == key else Probes(key)
            cost_pct = rates.per_token(account.rates, name, ticket.model) * ticket.price.expected
            # Where the rates may be what is wrong, they are taken at their lowest. Otherwise at their highest.
            doubt = rates.doubt(account.rates, name, account.spending.requests.load)
            cost_pct *= math.exp(-2 * doubt if _is_estimate(room) else 2 * doubt)
            found.append((room, probes, cost_pct))
    return found


def is_due(ticket: Ticket, view: View, hold: Hold) -> bool:
    headroom, session = view.headroom, view.session
    if (
        not (REASONS[hold.reason].ends_with_time and headroom and view.is_gated)
        or headroom.flying
        or session.stop
    ):
        return False
    crossed = _crossed(ticket, view) if sessions.brings_readings(session) else []
    return bool(crossed) and all(
        probes.pct + cost_pct <= MOST_PCT and _is_in_doubt(view, headroom.account, room, probes, cost_pct)
        for room, probes, cost_pct in crossed
    )


def _is_in_doubt(view: View, account: Account, room: Room, probes: Probes, cost_pct: float) -> bool:
    window = room.window
    if window.doubts or _is_estimate(room):
        return (
            probes.last_at < account.active_at
        )  # one for each reading, so probes that bring none come to an end
    if window.name == FIVE_HOUR and (view.session.route == "hook" or window.used_pct >= 100):
        return False  # a hook cannot price it, and past the limit it could be billed
    # In the short window, a routine probe must not spoil a landing that is within a point of the line.
    over_pct = room.level_pct - room.line_pct
    spoils = window.name == FIVE_HOUR and over_pct <= MOST_PCT and over_pct + 3 * cost_pct > MOST_PCT / 2
    wait_s = FIRST_AFTER * window.kind.length_s * 2**probes.count
    return not spoils and view.m.now - max(window.seen_at, probes.last_at) >= wait_s


def count(ticket: Ticket, view: View) -> None:
    assert view.headroom
    for room, old, cost_pct in _crossed(ticket, view):
        spent = Probes(old.window_key, old.count + 1, old.pct + cost_pct, view.m.now)
        view.headroom.account.probes[room.window.name] = spent
