"""Reads a budget for the model and the user: what is left, which limit is nearer, and the tier."""

from msgspec import Struct

from paced.core import sessions
from paced.core.events import BudgetSpec, Tier
from paced.core.gate import budgets, exceptions, holds
from paced.core.gate.headroom import Headroom
from paced.core.state import Moment, Session
from paced.core.usage import accounts, pricing
from paced.core.windows import WindowName

CRITICAL_REQUESTS = 2


class BudgetReading(Struct, frozen=True):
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
    nearer: WindowName | None = None  # the window that runs out before the budget does
    pauses: bool = False  # work waits at that window for the reset, instead of stopping


def read(m: Moment, key: str, session: Session | None = None) -> BudgetReading:
    budget = m.state.budgets[key]
    spent, next_request = budgets.spent(m, budget), budgets.next_request(m, budget)
    left = budget.limit and (0.0 if budget.stopped else max(0.0, budget.limit - spent - next_request))
    nearer, pauses = None, False
    if session and left is not None and (account := accounts.of_session(m, session)):
        headroom, claim = Headroom(m, account, alone=True), exceptions.claim_of(m, session.caller)
        gated, least = sessions.is_gated(m, session), left
        for room in headroom.rooms(claim):
            name = room.window.name
            room_pct = room.free_alone_pct if gated else 100 - room.level_pct
            is_known = name == budget.spec.window or room_pct <= 1 or pricing.is_learned(account, name)
            if exceptions.is_free_of(m, session, name) or not is_known:
                continue
            in_unit = budgets.per_usd(m, budget) / pricing.pct_per_usd(account, name)
            room_left = max(0.0, room_pct * (1.0 if name == budget.spec.window else in_unit) - next_request)
            waits = gated and holds.goes_on_after(m, session, headroom.next_hold(room, claim))
            if room_left < least:
                least, nearer, pauses = room_left, name, waits
            if not waits:
                left = min(left, room_left)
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
