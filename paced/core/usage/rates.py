"""Learns what tokens cost in points.

    points = plan * window * family * model * (input + output * its tokens + written * its tokens + cached * its tokens)

No factor is published, so each starts as a guess with a spread. A Kalman filter over their logarithms corrects
them from every stretch between two readings. What it learns on one model or window helps with the others, and
it knows how sure it is of each.
"""

import functools
import math

from paced.core.events import NO_TOKENS, Load, Tokens
from paced.core.state import Rates
from paced.core.windows import FIVE_HOUR, KINDS, WindowName

DOLLARS = "$"  # stands in for the model where only the cost is known
USD_PER_TOKEN = 5e-6  # for DOLLARS, and for a model whose list price has not been seen
PLAN, _FAMILY = "plan", "family "
# Each guess, with the standard deviation of its logarithm
_GUESSES = {PLAN: (3e-6, 1.3), "output": (5.0, 0.3), "written": (1.1, 0.25), "cached": (0.015, 0.8)}
_FAMILIES = {"fable": 10.0, "mythos": 10.0, "opus": 5.0, "sonnet": 3.0, "haiku": 1.0}
FAMILY_SPREAD, MODEL_SPREAD, WINDOW_SPREAD = 0.8, 0.15, 1.0
DRIFT = 0.0002  # added to the plan's variance for each point, so that old lessons fade
SURPRISE_DEVIATIONS = 3.0


@functools.lru_cache(maxsize=256)
def _guess(term: str) -> tuple[float, float]:
    if term in KINDS:
        return KINDS[term].share, 0.1 if term == FIVE_HOUR else WINDOW_SPREAD
    if term.startswith(_FAMILY):
        return _FAMILIES.get(term.removeprefix(_FAMILY), _FAMILIES["opus"]), FAMILY_SPREAD
    return _GUESSES.get(term, (1.0, MODEL_SPREAD))


def family(model: str) -> str:
    return next((name for name in _FAMILIES if name in model), model)


@functools.lru_cache(maxsize=256)
def _family_term(model: str) -> str:
    return _FAMILY + family(model)


def factor(rates: Rates, term: str) -> float:
    return rates.factors.get(term) or _guess(term)[0]


def from_usd(usd: float) -> Tokens:
    return Tokens(input=usd / USD_PER_TOKEN)


def weigh(rates: Rates, tokens: Tokens) -> float:
    return (
        tokens.input
        + factor(rates, "output") * tokens.output
        + factor(rates, "written") * tokens.written
        + factor(rates, "cached") * tokens.cached
    )


def per_token(rates: Rates, window: WindowName, model: str) -> float:
    """The points of this window for one weighted token."""
    if not KINDS[window].covers(model):
        return 0.0
    return (
        factor(rates, PLAN)
        * factor(rates, window)
        * factor(rates, _family_term(model))
        * factor(rates, model)
    )


def points(rates: Rates, window: WindowName, load: Load) -> float:
    return sum([per_token(rates, window, model) * weigh(rates, tokens) for model, tokens in load.items()])


def _shares(rates: Rates, window: WindowName, load: Load) -> dict[str, float]:
    """How the logarithm of a load's points moves with each factor's: by that factor's share of them."""
    total_pct = points(rates, window, load)
    shares = {PLAN: 1.0, window: 1.0, "output": 0.0, "written": 0.0, "cached": 0.0}
    for model, tokens in load.items() if total_pct > 0 else ():
        rate = per_token(rates, window, model) / total_pct
        shares[model] = rate * weigh(rates, tokens)
        shares[_family_term(model)] = shares.get(_family_term(model), 0.0) + shares[model]
        for kind in ("output", "written", "cached"):
            shares[kind] += rate * factor(rates, kind) * getattr(tokens, kind)
    return shares


def doubt(rates: Rates, window: WindowName, load: Load) -> float:
    """The standard deviation of the logarithm of this load's points."""
    shares, variance = _shares(rates, window, load), 0.0
    for term, share in shares.items():
        row = rates.covariance.get(term) or {term: _guess(term)[1] ** 2}
        variance += share * sum([row[other] * shares[other] for other in shares if other in row])
    return math.sqrt(max(0.0, variance))


def combine(load: Load, other: Load, times: float = 1.0) -> Load:
    return load | {model: load.get(model, NO_TOKENS).plus(tokens, times) for model, tokens in other.items()}


def since(load: Load, before: Load) -> Load:
    return {
        model: tokens.plus(old, -1.0)
        for model, tokens in load.items()
        if tokens.requests > (old := before.get(model, NO_TOKENS)).requests
    }


def learn(
    rates: Rates,
    window: WindowName,
    load: Load,
    rise_pct: float,
    variance: float,
    stray: float,
    insist: bool,
    finer: WindowName | None = None,
) -> bool:
    """Take it that this load raised the window by `rise_pct`, give or take `variance`, and `stray` in its logarithm.

    Returns False for a surprise. It is then left out, unless `insist` says that the rates must be wrong.
    Where a `finer` window teaches the other factors, this one corrects only its own.
    """
    expected_pct, shares = points(rates, window, load), _shares(rates, window, load)
    if finer:
        shares, stray = {window: 1.0}, stray + doubt(rates, finer, load) ** 2
    table = rates.covariance
    for term in shares:
        table.setdefault(term, {term: _guess(term)[1] ** 2})
    drifting = window if finer else PLAN
    table[drifting][drifting] += DRIFT * min(expected_pct, max(0.0, rise_pct))

    def pulls() -> tuple[dict[str, float], float]:
        found = {
            term: sum([row.get(each, 0.0) * shares[each] for each in shares]) for term, row in table.items()
        }
        return found, sum([found[term] * share for term, share in shares.items()])

    pull, prior = pulls()
    shift, noise = _fit(expected_pct, prior, rise_pct, variance, stray)
    is_surprise = abs(shift) > SURPRISE_DEVIATIONS * math.sqrt(prior + noise)
    if is_surprise and not insist:
        return False
    if is_surprise:
        # Not the finest window's own factor: that would change its ratio to the week, on no evidence of the week's.
        for term in shares.keys() & {drifting, *load}:
            table[term][term] += shift**2
        pull, prior = pulls()
        shift, noise = _fit(expected_pct, prior, rise_pct, variance, stray)
    for term, row in table.items():
        gain = pull[term] / (prior + noise)
        rates.factors[term] = min(1e6, max(1e-12, factor(rates, term) * math.exp(gain * shift)))
        for other in table:
            row[other] = row.get(other, 0.0) - gain * pull[other]
    return not is_surprise


def _fit(
    expected_pct: float, prior: float, rise_pct: float, variance: float, stray: float
) -> tuple[float, float]:
    """The rise as a shift of the expected one's logarithm, and that shift's variance.

    A small rise may be zero, which has no logarithm. So it is made linear around the likeliest truth, found by iterating.
    """
    if rise_pct**2 > 9 * variance and rise_pct > 0:
        return math.log(rise_pct / expected_pct), variance / rise_pct**2 + stray
    likeliest = math.log(max(rise_pct, min(expected_pct, math.sqrt(variance))) / expected_pct)
    for _ in range(6):
        true_pct = expected_pct * math.exp(likeliest)
        shift, noise = likeliest + rise_pct / true_pct - 1, variance / true_pct**2 + stray
        likeliest += max(-1.0, min(1.0, shift * prior / (prior + noise) - likeliest))
    return shift, noise


def count_shown(rates: Rates, load: Load, is_explained: bool) -> None:
    """A reading has covered this load. If the rates could not explain it, its models count as new again."""
    for model, tokens in load.items():
        rates.shown[model] = rates.shown.get(model, 0.0) + tokens.requests if is_explained else 0.0


def forget(rates: Rates, model: str) -> None:
    for term in (model, _FAMILY + model):
        rates.covariance.pop(term, None)
        for table in (rates.factors, rates.shown, *rates.covariance.values()):
            table.pop(term, None)


def unsettle(rates: Rates, terms: list[str]) -> None:
    """Put these factors in doubt again, and start slowly."""
    for term in rates.covariance.keys() & terms:
        rates.covariance[term][term] += max(0.0, 1.0 - rates.covariance[term][term] / 4)
    rates.shown = {}
