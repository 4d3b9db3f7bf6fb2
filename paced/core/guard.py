"""Decides what an agent is told, and how seldom.

Advice costs the tokens that it is saving, so each agent hears each band once in a window. It also has to
match what the gate will do: work that is about to be paused and resumed is never told to stop.
"""

from dataclasses import dataclass
from typing import Literal

from paced.core import accounts, budgets, gate, ledger, meter, room, sessions, usage, verdict
from paced.core.forecast import recent_rate_pct_per_s
from paced.core.meter import BudgetReading
from paced.core.room import Room
from paced.core.state import Account, Agent, Moment, Session
from paced.core.window import FIVE_HOUR, WindowName

Kind = Literal[
    "pace",  # the periodic line
    "soft",
    "burn",  # below the thresholds, but the wall is minutes away
    "carry_on",  # past the hard threshold, with the reset minutes away
    "hard",
    "checkpoint",  # a hold is near, and the work will go on after it
    "wrap_up",  # a stop is near
    "instruction",  # the user's own pause prompt
    "credits",
    "protocol",  # how to work under a budget
    "meter",
]
URGENCY: tuple[Kind, ...] = (
    "soft",
    "burn",
    "carry_on",
    "hard",
    "checkpoint",
    "wrap_up",
    "instruction",
    "credits",
)

CHECKPOINT_PCT = {"five_hour": 5.0, "seven_day": 1.0}  # how far before the line
CHECKPOINT_ROUNDS = 2  # or this many rounds of everything in flight, if that is more
SOON_BACKGROUND_S = 300.0
BURN_WALL_S = 600.0
BURN_FROM_PCT = 50.0
MAX_TOLD = 16


@dataclass(frozen=True, slots=True)
class Advice:
    kind: Kind
    window: WindowName | None = None
    used_pct: float | None = None
    resets_at: float | None = None
    line_pct: float | None = None
    wall_in_s: float | None = None
    survives: bool = True  # at the limit, this agent waits and goes on
    budget: BudgetReading | None = None


def advise(m: Moment, session: Session, agent_id: str) -> tuple[Advice, ...]:
    agent = sessions.agent(session, agent_id)
    found = _about_budget(m, session, agent)
    account = accounts.find(m, session.caller) if sessions.is_subscribed(session) else None
    if account and (about_windows := _about_windows(m, session, agent, account)):
        found.append(about_windows)
    return tuple(found)


def _about_budget(m: Moment, session: Session, agent: Agent) -> list[Advice]:
    if not budgets.keys(m, session) or (reading := meter.tightest(m, session)) is None:
        return []
    opened_at = max(m.state.budgets[key].set_at for key in budgets.keys(m, session))
    protocol = [Advice("protocol", budget=reading)] if agent.protocol_at != opened_at else []
    agent.protocol_at = opened_at
    return [*protocol, Advice("meter", budget=reading)]


def _about_windows(m: Moment, session: Session, agent: Agent, account: Account) -> Advice | None:
    rooms = room.rooms(m, account)
    pressing = [(advice, each) for each in rooms if (advice := _pressure(m, session, account, each))]
    if session.on_credits and (full := [each for each in rooms if each.window.used_pct >= 100]):
        pressing = [(_advice("credits", full[-1]), full[-1])]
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


def _pressure(m: Moment, session: Session, account: Account, each: Room) -> Advice | None:
    window, line_pct = each.window, sessions.line_pct(m, session)
    if window.used_pct < min(BURN_FROM_PCT, m.config.soft_pct, line_pct / 2):
        return None
    gated = not sessions.may_cross(m, session, window.name)
    if gated and session.caller.terms.at_reserve == "prompt":
        return _advice("instruction", each, line_pct) if each.level_pct >= line_pct else None
    soon_s = min(SOON_BACKGROUND_S, m.config.foreground_s / 2)
    if gated and sessions.priority(m, session, after_s=soon_s) != "foreground":
        rounds_pct = (
            CHECKPOINT_ROUNDS * each.pct_per_usd * (room.flying_usd(m, account) + account.requests.mean)
        )
        margin_pct = CHECKPOINT_PCT[window.name]
        if ledger.is_learned(account, window.name):
            margin_pct = min(max(margin_pct, rounds_pct), 3 * margin_pct)
        if each.level_pct < line_pct - margin_pct:
            return None
        ends = gate.is_final(m, session, room.hold_for(m, each), m.now)
        return _advice("wrap_up" if ends else "checkpoint", each, line_pct)

    five_hour = window.name == FIVE_HOUR
    soft_pct = m.config.soft_pct if five_hour else verdict.WEEK_PACE_PCT
    hard_pct = m.config.hard_pct if five_hour else verdict.WEEK_STOP_PCT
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
    resets_at = window.resets_at if usage.has_reset(window, window.seen_at) else None
    return Advice(kind, window.name, window.used_pct, resets_at, line_pct, wall_in_s, survives)


def _is_new(m: Moment, agent: Agent, band: str, repeat_s: float = 0) -> bool:
    """Whether this agent should hear of this band now. If so, it is marked as told."""
    if band in agent.told and not (repeat_s and m.older(agent.told[band], repeat_s)):
        return False
    agent.told.pop(band, None)
    agent.told[band], m.changed = m.now, True
    if len(agent.told) > MAX_TOLD:
        del agent.told[next(iter(agent.told))]
    return True
