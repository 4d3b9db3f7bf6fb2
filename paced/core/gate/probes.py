"""A hold must not starve itself of the reading that would end it. A session that cannot check, or whose checks
fail, sends a probe: one real request. All the probes of a window together cost at most a point, or one request."""

import math

from paced.core import sessions
from paced.core.events import Tokens
from paced.core.gate import checks
from paced.core.gate.headroom import Room
from paced.core.gate.view import Objection, View
from paced.core.state import Account, Probes, Ticket
from paced.core.usage import rates
from paced.core.windows import FIVE_HOUR, FULL_PCT, Window

MOST_PCT = 1.0
FIRST_AFTER = 1 / 32  # the first probe comes after this share of the window, and each later one twice as late
DOUBT_PCT = 5.0  # a reading this far under the line is worth more than the estimate that is over it


def _so_far(account: Account, window: Window) -> Probes:
    found = account.probes.get(window.name)
    return found if found and found.window_key == window.key else Probes(window.key)


def _with(view: View, probes: Probes) -> Probes:
    load = rates.combine(probes.load, {view.ticket.model: Tokens(input=view.ticket.price.expected)})
    return Probes(probes.window_key, probes.count + 1, load, view.m.now)


def is_due(view: View, objection: Objection) -> bool:
    m, headroom, session, room = view.m, view.headroom, view.session, objection.room
    if not (headroom and room and view.is_gated and sessions.brings_readings(session)):
        return False
    if headroom.flying or session.stop or checks.is_pending(m, session.checks):
        return False
    if (
        room.window.used_pct >= 100
        and headroom.account.billing.has_credits is not False
        and not view.agent.refusals
    ):
        return False  # credits might pay for it
    has_failed = checks.has_failed(m, session.checks)
    can_check = checks.can_check(m, session) and not (
        has_failed or checks.has_failed(m, headroom.account.checks)
    )
    if can_check and not room.window.kind.models:  # a check cannot see a model's own week
        return False
    # A session that has had no reading may well be on another account.
    is_stranger = session.account is None and "probe" in session.caller.traits
    is_stranger = is_stranger and (has_failed or not checks.can_check(m, session))
    return _fits(view, headroom.account, room, is_stranger)


def _fits(view: View, account: Account, room: Room, is_stranger: bool) -> bool:
    m, ticket, window, probes = view.m, view.ticket, room.window, _so_far(account, room.window)
    # The reading is well under the line, and only spend that no reading shows yet has filled the room.
    is_estimate = (
        window.used_pct + room.leased_pct + DOUBT_PCT <= room.line_pct
        and room.level_pct > window.used_pct + 1
    )
    # The rates are then what may be wrong, so they are taken at their lowest. Otherwise they are taken high.
    doubt = rates.doubt(account.rates, window.name, account.spending.requests.load)
    caution = math.exp(-2 * doubt if is_estimate else doubt)
    is_too_dear = caution * rates.points(account.rates, window.name, _with(view, probes).load) > MOST_PCT
    if is_stranger:
        # The first goes whatever it costs.
        return not view.session.pause.grants and not (is_too_dear and probes.count)
    if is_too_dear:
        return False
    if window.doubts or is_estimate:
        # One probe goes for each reading, so probes that bring none come to an end.
        return probes.last_at < account.active_at
    if window.name == FIVE_HOUR:
        # A hook cannot price one, a full window soon resets, and it must not spoil a good landing.
        own_pct = caution * rates.per_token(account.rates, window.name, ticket.model) * ticket.price.expected
        over_pct = room.level_pct - room.line_pct
        spoils = MOST_PCT / 2 - 3 * own_pct < over_pct <= MOST_PCT
        if ticket.route == "hook" or window.used_pct > FULL_PCT or spoils:
            return False
    return (
        m.now - max(window.seen_at, probes.last_at) >= FIRST_AFTER * window.kind.length_s * 2.0**probes.count
    )


def count(view: View) -> None:
    """The request has been granted."""
    assert view.headroom
    account = view.headroom.account
    for room in view.rooms:
        if room.window.name in view.ticket.excused.get("probe", ()):
            account.probes[room.window.name] = _with(view, _so_far(account, room.window))


def refund(account: Account, ticket: Ticket) -> None:
    """The probe has shown that its session is on another account, so it cost this one nothing."""
    for name in account.probes.keys() & ticket.excused.get("probe", ()):
        probes = account.probes[name]
        load = rates.combine(probes.load, {ticket.model: Tokens(input=ticket.price.expected)}, -1.0)
        account.probes[name] = Probes(probes.window_key, max(0, probes.count - 1), load, probes.last_at)
