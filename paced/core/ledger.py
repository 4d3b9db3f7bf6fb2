"""Dollars and points: what has been spent that no reading shows yet, and what the next request may cost.

Readings are late and, as a rule, whole points rounded down. Dollars are prompt and exact, but a dollar's worth
in points differs by plan and by model. So readings anchor the level, and dollars carry it on from there.
"""

import math

from paced.core.state import Account, Costs, Meter, Moment
from paced.core.window import FIVE_HOUR, WindowName

PRIOR_REQUEST_PCT = 0.5  # five-hour points for a request, until learned
PRIOR_REQUEST_USD = 0.10
PRIOR_AGENT_PCT = 2.0
PRIOR_WEEKLY_SHARE = 0.115  # weekly points for each five-hour point
PRIOR_USD_PER_TOKEN = 5e-6
PRIOR_WEIGHT_PCT = 0.5  # a prior counts as much as this many observed points
LEARNED_PCT = 3.0
LEARNED_AGENTS = 3
MEMORY_PCT = 30.0
MEMORY_COUNT = 100
GAP_S = 600.0  # a rise across a longer silence may be anyone's
UPPER_DEVIATIONS = 2.0
UPPER_FACTOR = 1.5
MAX_PRICES = 64
RISES_KEPT = 3


def meter(account: Account, name: WindowName) -> Meter:
    return account.meters.get(name) or Meter()


def is_learned(account: Account, name: WindowName) -> bool:
    return meter(account, name).points >= LEARNED_PCT


def pct_per_usd(account: Account, name: WindowName, upper: bool = False) -> float:
    if name == FIVE_HOUR:
        prior = PRIOR_REQUEST_PCT / (account.requests.mean or PRIOR_REQUEST_USD)
    else:
        prior = PRIOR_WEEKLY_SHARE * pct_per_usd(account, FIVE_HOUR)
    seen = meter(account, name)
    rounding = seen.step_pct / 2 if upper else 0.0
    return (seen.points + PRIOR_WEIGHT_PCT + rounding) / (seen.usd + PRIOR_WEIGHT_PCT / prior)


def unshown_usd(account: Account, name: WindowName) -> float:
    seen = meter(account, name)
    return 0.0 if seen.level_pct is None else account.spent_usd - seen.level_usd


def level_pct(account: Account, name: WindowName, standing_pct: float) -> float:
    """The last reading, plus the spend that it cannot show yet."""
    seen = meter(account, name)
    if seen.level_pct is None:
        return standing_pct
    unshown_pct = unshown_usd(account, name) * pct_per_usd(account, name, upper=True)
    return max(standing_pct, seen.level_pct + unshown_pct)


def least_request_pct(account: Account, name: WindowName) -> float:
    """What the readings alone prove a request to cost. No one leap, and no wrong rate, can raise it."""
    seen = meter(account, name)
    if not seen.rises_pct:
        return 0.0
    return max(0.0, min(seen.rises_pct) - seen.step_pct / len(seen.rises_pct))  # less their rounding


def read(
    m: Moment, account: Account, name: WindowName, used_pct: float, begun_at: float | None, begun_usd: float
) -> float:
    """Anchor on a reading whose request began at `begun_usd`. Returns the points that spend leaves unexplained."""
    seen = account.meters.setdefault(name, Meter())
    if not float(used_pct).is_integer():
        seen.step_pct = 0.1
    if begun_at is not None:
        account.unanswered = 0
    if seen.level_pct is not None and begun_usd < seen.level_usd:
        return 0.0  # overtaken by a later request's reading
    level, unseen_pct = used_pct + seen.step_pct / 2, 0.0
    if seen.level_pct is not None:
        rise_pct, usd = used_pct - seen.read_pct, begun_usd - seen.level_usd
        expected_pct = usd * pct_per_usd(account, name)
        if usd > 0:
            each_pct = max(0.0, rise_pct) * min(1.0, account.requests.mean / usd)
            seen.rises_pct = [*seen.rises_pct[1 - RISES_KEPT :], each_pct]
        # Between ticks of a whole-point meter, the running estimate says where in the point we are.
        level = min(max(seen.level_pct + expected_pct, used_pct), used_pct + seen.step_pct)
        if begun_at is None or begun_at - seen.read_at > GAP_S or _is_surprise(account, name, rise_pct, usd):
            unseen_pct = max(0.0, rise_pct - expected_pct)
        else:
            _learn(seen, rise_pct, usd)
    seen.level_pct, seen.level_usd, seen.read_pct, seen.read_at = level, begun_usd, used_pct, m.now
    return unseen_pct


def _is_surprise(account: Account, name: WindowName, rise_pct: float, usd: float) -> bool:
    """One leap is put down to use elsewhere. Two in a row mean that the rate is wrong, and are learned."""
    seen = account.meters[name]
    leap = rise_pct > 3 * (usd + account.requests.mean) * pct_per_usd(account, name, upper=True) + 2
    again, seen.surprised = seen.surprised, leap
    if leap:
        account.width = 1
    return leap and (not again or usd == 0)


def _learn(seen: Meter, rise_pct: float, usd: float) -> None:
    seen.points = max(0.0, seen.points + rise_pct)
    seen.usd += usd
    if seen.points > MEMORY_PCT:
        seen.usd *= MEMORY_PCT / seen.points
        seen.points = MEMORY_PCT


def restart(account: Account, name: WindowName, forget_rate: bool) -> None:
    account.width = 1
    if forget_rate:
        account.meters.pop(name, None)
    elif name in account.meters:
        account.meters[name].level_pct = None


def count(costs: Costs, usd: float) -> None:
    costs.count += 1
    weight, error = 1 / min(costs.count, MEMORY_COUNT), usd - costs.mean
    costs.mean += weight * error
    costs.variance = (1 - weight) * (costs.variance + weight * error * error)


def upper_usd(costs: Costs) -> float:
    if not costs.count:
        return PRIOR_REQUEST_USD
    return max(UPPER_FACTOR * costs.mean, costs.mean + UPPER_DEVIATIONS * math.sqrt(costs.variance))


def agent_pct(account: Account, name: WindowName) -> float:
    """What one more agent is expected to cost over its life."""
    five_hour = pct_per_usd(account, FIVE_HOUR)
    learned = account.agents.count >= LEARNED_AGENTS and is_learned(account, FIVE_HOUR)
    pct = account.agents.mean * five_hour if learned else PRIOR_AGENT_PCT
    return pct * pct_per_usd(account, name) / five_hour


def learn_price(m: Moment, model: str, usd_per_token: float) -> None:
    """Title and compaction requests can only add to a sample, so a price falls at once and rises slowly."""
    prices = m.state.prices
    prices[model] = min(usd_per_token, 1.25 * prices.pop(model, math.inf))
    if len(prices) > MAX_PRICES:
        del prices[next(iter(prices))]
