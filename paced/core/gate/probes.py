"""A hold must not starve itself of the reading that would end it. A caller that cannot check sends a probe: one
real request. All the probes of a window together cost at most a point."""

import math

from paced.core import sessions
from paced.core.events import Tokens
from paced.core.gate import checks
from paced.core.gate.headroom import Room
from paced.core.gate.holds import REASONS
from paced.core.gate.rules import View
from paced.core.state import Account, Hold, Probes, Ticket
from paced.core.usage import rates
from paced.core.windows import FIVE_HOUR

MOST_PCT = 1.0
FIRST_AFTER = 1 / 32  # of the window's length, and twice as long after each: nine minutes, or five hours
DOUBT_PCT = 5.0  # a reading this far under the line is worth more than the estimate that is over it


def _crossed(view: View) -> list[Room]:
    return [room for room, need_pct in view.needs if need_pct > room.free_pct]


def _so_far(account: Account, room: Room) -> Probes:
    found = account.probes.get(room.window.name)
    return found if found and found.window_key == room.window.key else Probes(room.window.key)


def _with(ticket: Ticket, probes: Probes, now: float) -> Probes:
    load = rates.combine(probes.load, {ticket.model: Tokens(input=ticket.price.expected)})
    return Probes(probes.window_key, probes.count + 1, load, now)


def is_due(ticket: Ticket, view: View, hold: Hold) -> bool:
    headroom, session = view.headroom, view.session
    if not (headroom and view.is_gated and REASONS[hold.reason].ends_with_time) or hold.short_of == "credits":
        return False
    if headroom.flying or session.stop or not sessions.brings_readings(session):
        return False
    crossed = _crossed(view)
    return bool(crossed) and all(_may_cross(ticket, view, headroom.account, room) for room in crossed)


def _may_cross(ticket: Ticket, view: View, account: Account, room: Room) -> bool:
    m, session, window, probes = view.m, view.session, room.window, _so_far(account, room)
    if checks.can_check(m, session) and not window.kind.models:  # a check cannot see a model's own week
        return False
    # The reading is well under the line, and only spend that no reading shows yet has filled the room.
    is_estimate = (
        window.used_pct + room.leased_pct + DOUBT_PCT <= room.line_pct
        and room.level_pct > window.used_pct + 1
    )
    # The rates are then what may be wrong, so they are taken at their lowest. Otherwise they are taken high.
    doubt = rates.doubt(account.rates, window.name, account.spending.requests.load)
    caution = math.exp(-2 * doubt if is_estimate else doubt)
    if caution * rates.points(account.rates, window.name, _with(ticket, probes, m.now).load) > MOST_PCT:
        return False
    if session.account is None and "probe" in session.caller.traits and not checks.can_check(m, session):
        return not session.pause.grants  # it may well be on another account
    if window.doubts or is_estimate:
        # One probe goes for each reading, so probes that bring none come to an end.
        return probes.last_at < account.active_at
    if window.name == FIVE_HOUR:
        # A hook cannot price one, past the limit it could be billed, and it must not spoil a good landing.
        own_pct = caution * rates.per_token(account.rates, window.name, ticket.model) * ticket.price.expected
        over_pct = room.level_pct - room.line_pct
        if (
            ticket.route == "hook"
            or window.used_pct >= 100
            or MOST_PCT / 2 - 3 * own_pct < over_pct <= MOST_PCT
        ):
            return False
    return (
        m.now - max(window.seen_at, probes.last_at) >= FIRST_AFTER * window.kind.length_s * 2.0**probes.count
    )


def count(ticket: Ticket, view: View) -> None:
    assert view.headroom
    account = view.headroom.account
    for room in _crossed(view):
        account.probes[room.window.name] = _with(ticket, _so_far(account, room), view.m.now)
