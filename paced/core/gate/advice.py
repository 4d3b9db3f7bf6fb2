"""Decides what an agent is told, and how seldom.

Advice costs the tokens that it is saving, so each agent hears each band once in a window. It also has to
match what the gate will do: work that is about to be paused and resumed is never told to stop.
"""

from typing import Literal, get_args

from msgspec import Struct

from paced.core import sessions
from paced.core.effects import Changed
from paced.core.events import Tier
from paced.core.gate import budgets, exceptions, holds, meter
from paced.core.gate.headroom import Headroom, Room
from paced.core.gate.meter import BudgetReading
from paced.core.outlook import verdict
from paced.core.outlook.forecast import recent_rate_pct_per_s
from paced.core.outlook.line import Claim
from paced.core.state import Account, Agent, Moment, Session
from paced.core.usage import accounts, pricing
from paced.core.windows import FIVE_HOUR, WindowName

Kind = Literal[
    "pace",  # the periodic line
    "soft",
    "burn",  # below the thresholds, but the wall is minutes away
    "carry_on",  # past the hard threshold, with the reset minutes away
    "hard",
    "checkpoint",  # a hold is near, and the work will go on after it
    "wrap_up",  # a stop is near
    "instruction",  # the user's own pause prompt
    "past_limit",  # requests succeed at 100%, and no header says who pays
    "credits",
    "protocol",  # how to work under a budget
    "meter",
    "no_budget",  # the one that it was told of has been removed
]
URGENCY = get_args(Kind)  # least urgent first

CHECKPOINT_ROUNDS = 2  # an agent is told this many rounds of requests before the line, if that is earlier
SOON_BACKGROUND_S = 300.0
BURN_WALL_S = 600.0
BURN_FROM_PCT = 50.0
MAX_TOLD = 16
CALM_REQUESTS = 30  # an agent is told again only after there has been room for this many usual requests


class Advice(Struct, frozen=True):
    kind: Kind
    window: WindowName | None = None
    used_pct: float | None = None
    resets_at: float | None = None
    line_pct: float | None = None
    wall_in_s: float | None = None
    survives: bool = True  # at the limit, this agent waits and goes on
    budget: BudgetReading | None = None


def advise(m: Moment, session: Session, agent_id: str) -> tuple[Advice, ...]:
    return survey(m, session, agent_id)[0]


def survey(m: Moment, session: Session, agent_id: str) -> tuple[tuple[Advice, ...], bool]:
    """An agent's advice, and whether it is calm: so far from every limit that its next report can wait a moment."""
    agent = sessions.agent(session, agent_id)
    found = _about_budget(m, session, agent)
    is_calm = not (found or m.state.next_up)
    if account := accounts.of_session(m, session):
        headroom, claim = Headroom(m, account, alone=True), exceptions.claim_of(m, session.caller)
        rooms = [each for each in headroom.rooms(claim, agent.model) if each.window.key]
        is_calm = is_calm and all(_is_roomy(account, each) for each in rooms)
        if about_windows := _about_windows(session, agent, headroom, claim, rooms):
            found.append(about_windows)
    return tuple(found), is_calm


def _is_roomy(account: Account, room: Room) -> bool:
    needed_pct = CALM_REQUESTS * pricing.request_pct(account, room.window.name)
    return room.free_alone_pct > room.window.kind.checkpoint_pct + needed_pct


def _about_budget(m: Moment, session: Session, agent: Agent) -> list[Advice]:
    if not budgets.keys(m, session) or (reading := meter.tightest(m, session)) is None:
        return _about_removal(m, agent)
    opened_at = max(m.state.budgets[key].set_at for key in budgets.keys(m, session))
    protocol = [Advice("protocol", budget=reading)] if _is_new(m, agent, f"protocol:{opened_at}") else []
    return [*protocol, Advice("meter", budget=reading)]


def _about_removal(m: Moment, agent: Agent) -> list[Advice]:
    """An agent that was given a budget's protocol hears once that there is no budget any more."""
    protocols = [band for band in agent.told if band.startswith("protocol:")]
    if not protocols:
        return []
    for band in protocols:
        del agent.told[band]
    m.effects.append(Changed())
    return [Advice("no_budget")]


def about_tier(m: Moment, session: Session, told: Tier | None) -> tuple[Advice, ...]:
    """Between two requests, a second meter is worth its tokens only if it changes how the agent should work."""
    reading = meter.tightest(m, session)
    return (Advice("meter", budget=reading),) if reading and reading.tier != told else ()


def forget(agent: Agent) -> None:
    """After a compaction the agent no longer knows what it was told."""
    agent.told = {}


def _about_windows(
    session: Session, agent: Agent, headroom: Headroom, claim: Claim, rooms: list[Room]
) -> Advice | None:
    m = headroom.m
    pressing = [(advice, each) for each in rooms if (advice := _pressure(session, headroom, claim, each))]
    if session.feed.on_credits and (full := [each for each in rooms if each.window.used_pct >= 100]):
        pressing = [(_advice("credits" if session.feed.paid_by else "past_limit", full[-1]), full[-1])]
    elif session.feed.paid_by == "credits":
        is_new = m.config.advice and _is_new(m, agent, "credits", 60 * m.config.advice_repeat_min)
        return Advice("credits") if is_new else None
    if not m.config.advice:
        pressing = [pair for pair in pressing if pair[0].kind == "instruction"]
    if pressing:
        advice, each = max(pressing, key=lambda pair: URGENCY.index(pair[0].kind))
        band = f"{advice.kind}:{each.window.key}:{each.window.dropped_at}"
        repeat_s = 0 if advice.kind == "instruction" else 60 * m.config.advice_repeat_min
        return advice if _is_new(m, agent, band, repeat_s) else None
    if rooms and m.config.pace_line_min and _is_new(m, agent, "pace", 60 * m.config.pace_line_min):
        return _advice("pace", rooms[0])
    return None


def _pressure(session: Session, headroom: Headroom, claim: Claim, each: Room) -> Advice | None:
    m, account, window, line_pct = headroom.m, headroom.account, each.window, each.line_pct
    gated = not exceptions.is_free_of(m, session, window.name)
    if gated and session.caller.terms.at_reserve == "prompt":
        return _advice("instruction", each, line_pct) if each.free_alone_pct <= 0 else None
    soon_s = min(SOON_BACKGROUND_S, m.config.foreground_s / 2)
    if gated and sessions.priority(m, session, after_s=soon_s) != "foreground":
        margin_pct = window.kind.checkpoint_pct
        if margin_pct < each.free_alone_pct <= 3 * margin_pct and pricing.is_learned(account, window.name):
            round_pct = (len(Headroom(m, account).flying) + 1) * pricing.request_pct(account, window.name)
            margin_pct = max(margin_pct, CHECKPOINT_ROUNDS * round_pct)
        if each.free_alone_pct > margin_pct:
            return None
        goes_on = holds.goes_on_after(m, session, headroom.next_hold(each, claim))
        return _advice("checkpoint" if goes_on else "wrap_up", each, line_pct)

    five_hour, (soft_pct, hard_pct) = window.name == FIVE_HOUR, verdict.thresholds(m, window)
    survives = five_hour and session.route == "mod"
    if verdict.is_near_reset(m, window):
        return _advice("carry_on", each) if window.used_pct >= hard_pct else None
    if window.used_pct >= hard_pct:
        return _advice("hard", each, survives=survives)
    rate = recent_rate_pct_per_s(window, m.now) if five_hour and window.used_pct >= BURN_FROM_PCT else None
    if rate and (100 - window.used_pct) / rate <= BURN_WALL_S:
        return _advice("burn", each, wall_in_s=(100 - window.used_pct) / rate)
    return _advice("soft", each) if window.used_pct >= soft_pct else None


def _advice(
    kind: Kind,
    each: Room,
    line_pct: float | None = None,
    wall_in_s: float | None = None,
    survives: bool = True,
) -> Advice:
    window = each.window
    resets_at = window.resets_at if window.knows_reset(window.seen_at) else None
    return Advice(kind, window.name, window.used_pct, resets_at, line_pct, wall_in_s, survives)


def _is_new(m: Moment, agent: Agent, band: str, repeat_s: float = 0) -> bool:
    """Whether this agent should hear of this band now. If so, it is marked as told."""
    if band in agent.told and not (repeat_s and m.older(agent.told[band], repeat_s)):
        return False
    agent.told.pop(band, None)
    agent.told[band] = m.now
    m.effects.append(Changed())
    if len(agent.told) > MAX_TOLD:
        del agent.told[next(iter(agent.told))]
    return True
