"""Reads a budget for the model and the user: what is left, which limit is nearer, and the tier."""

from dataclasses import dataclass
from typing import Literal

from paced.core import accounts, budgets, gate, room, sessions
from paced.core.events import BudgetSpec
from paced.core.state import Moment, Session
from paced.core.window import WindowName

Tier = Literal["HIGH", "MEDIUM", "LOW", "CRITICAL"]
CRITICAL_REQUESTS = 2


@dataclass(frozen=True, slots=True)
class BudgetReading:
    """Amounts are in the unit of `spec`: dollars, or points of its window."""

    key: str
    spec: BudgetSpec
    limit: float | None
    spent: float
    spent_usd: float
    left: float | None  # before the stop
    next_request: float
    tier: Tier
    stopped: bool
    nearer: WindowName | None = None  # this window runs out before the budget does ...
    pauses: bool = False  # ... and work waits there for the reset, instead of stopping


def read(m: Moment, key: str, session: Session | None = None) -> BudgetReading:
    budget = m.state.budgets[key]
    spent, next_request = budgets.spent(m, budget), budgets.next_request(m, budget)
    left = (
        None
        if budget.limit is None
        else 0.0
        if budget.stopped
        else max(0.0, budget.limit - spent - next_request)
    )
    nearer, pauses = None, False
    account = accounts.find(m, session.caller) if session and sessions.is_subscribed(session) else None
    if session and account and left is not None:
        gated = sessions.is_gated(m, session)
        least = left
        for each in room.guarded(m, session, room.rooms(m, account)):
            headroom_pct = (sessions.line_pct(m, session) if gated else 100) - each.level_pct
            headroom = max(
                0.0, headroom_pct / each.pct_per_usd * budgets.per_usd(m, budget, True) - next_request
            )
            waits = gated and not gate.is_final(m, session, room.hold_for(m, each), m.now)
            if headroom < least:
                least, nearer, pauses = headroom, each.window.name, waits
            if not waits:
                left = min(left, headroom)
    tier = _tier(left, budget.limit, next_request)
    return BudgetReading(
        key, budget.spec, budget.limit, spent, budget.spent_usd, left, next_request, tier, budget.stopped,
        nearer, pauses,
    )  # fmt: skip


def _tier(left: float | None, limit: float | None, next_request: float) -> Tier:
    if left is None or limit is None:
        return "HIGH"
    if left <= CRITICAL_REQUESTS * next_request or left < 0.1 * limit:
        return "CRITICAL"
    return "HIGH" if left >= 0.7 * limit else "MEDIUM" if left >= 0.3 * limit else "LOW"


def tightest(m: Moment, session: Session) -> BudgetReading | None:
    """Of a session's own budget and its pool, the one with fewer dollars left."""

    def left_usd(reading: BudgetReading) -> float:
        if reading.left is None:
            return float("inf")
        return reading.left / budgets.per_usd(m, m.state.budgets[reading.key])

    return min((read(m, key, session) for key in budgets.keys(m, session)), key=left_usd, default=None)
