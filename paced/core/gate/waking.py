"""Which of the agents that have sat out a hold go on first.

Such an agent has lost its prompt cache, and pays to write it again. If all of them did, each would take one step and
be held again. So each agent at work has a claim on the room: enough to be worth its cache, or to finish. Another is
woken only if there is room for its claim too, the longest waiter first.
"""

from paced.core import presence
from paced.core.effects import ShortOf
from paced.core.events import SHORT_CACHE_S, Tokens
from paced.core.gate.headroom import Room
from paced.core.gate.view import SILENT_S, View
from paced.core.outlook import line, share
from paced.core.state import Account, Agent, Hold, Ticket
from paced.core.usage import person, pricing, rates
from paced.core.windows import DAY_S, HOUR_S, SEVEN_DAY, WEEKLY_WINDOWS

WORTH = 12.0  # a woken agent should get to spend this many times what rebuilding its cache costs


def is_asleep(ticket: Ticket) -> bool:
    return ticket.hold is not None and ticket.hold.short_of == "others"


def obstacle(view: View) -> Hold | None:
    m, ticket = view.m, view.ticket
    is_waking = ticket.was_held and ticket.price.is_cold
    if not (is_waking or not view.session.pause.grants) or presence.is_errand(m, view.session):
        return None
    rooms = {room.window.name: room for room in view.rooms}
    for each in m.state.waiting.values():
        is_ahead = is_asleep(each) and (each.rank[0], each.since_at) < (ticket.rank[0], ticket.since_at)
        if is_ahead and each.account == ticket.account and not m.older(each.asked_at, SILENT_S):
            assert each.hold
            if room := rooms.get(each.hold.window or ""):
                return _hold(view, room, room.line_pct + 1, "others")
    return next(filter(None, (_lack_of_room(view, room) for room in view.rooms if is_waking)), None)


def _lack_of_room(view: View, room: Room) -> Hold | None:
    assert view.headroom
    ticket, free_pct = view.ticket, room.free_alone_pct
    claim_pct = _claim_pct(view.headroom.account, room, view.agent, ticket.model, ticket.context_tokens)
    if (claimed_pct := _claimed_pct(view, room)) and claimed_pct + claim_pct > free_pct:
        return _hold(view, room, room.line_pct + 1, "others")
    # With nobody at work it goes, unless the room is a sliver of a week's, to which more will be added.
    short_pct = min(claim_pct, _least_pct(view)) - free_pct
    hold = (
        _hold(view, room, room.line_pct + short_pct)
        if short_pct > 0 and room.window.name in WEEKLY_WINDOWS
        else None
    )
    return hold if hold and view.m.now < (hold.until_at or 0.0) < room.window.ends_at else None


def _hold(view: View, room: Room, wanted_pct: float, short_of: ShortOf | None = None) -> Hold:
    assert view.headroom
    until_at = line.rises_at(view.m, view.headroom.account, room.window, view.claim, wanted_pct)
    return Hold("pace", room.window.name, room.window.used_pct, until_at, short_of=short_of)


def _least_pct(view: View) -> float:
    """A little less than a day's share, so that each day's is used."""
    return 0.75 * view.m.config.agents_daily_pct * (share.IDLE_PART if view.claim.priority == "idle" else 1.0)


def _claim_pct(account: Account, room: Room, agent: Agent, model: str, context_tokens: float) -> float:
    """An agent is likely to spend as much again as it has so far."""
    name = room.window.name
    rebuild_pct = rates.points(account.rates, name, {model: Tokens(written=context_tokens)})
    rest_pct = max(rates.points(account.rates, name, agent.load), pricing.agent_pct(account, name))
    return min(WORTH * rebuild_pct, rebuild_pct + rest_pct)


def _claimed_pct(view: View, room: Room) -> float:
    """The claims of the agents at work, as far as they can spend them before more room comes."""
    assert view.headroom
    m, account, total_pct = view.m, view.headroom.account, 0.0
    for session in m.state.sessions.values():
        if session.account != account.id or session.ended or not presence.is_agents(m, session):
            continue
        for name, agent in session.agents.items():
            key = f"{session.id}/{name}"
            waiting = m.state.waiting.get(key)
            is_next = waiting is not None and waiting is not view.ticket and not session.pause.holds.get(name)
            is_warm = agent.busy and not waiting and not m.older(agent.last_at, SHORT_CACHE_S)
            if key in m.state.flying or is_warm or (is_next and waiting and not waiting.price.is_cold):
                total_pct += _claim_pct(
                    account, room, agent, agent.model or rates.DOLLARS, agent.context_tokens
                )
    if speed := person.agents_pct_per_h(account, SEVEN_DAY):
        left_s = min(room.window.ends_at - m.now, room.window.kind.length_s, DAY_S)
        per_h = speed * pricing.share(account, room.window.name) / pricing.share(account, SEVEN_DAY)
        total_pct = min(total_pct, per_h * left_s / HOUR_S)
    return total_pct
