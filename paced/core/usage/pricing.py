"""Prices a request before it is sent, from its own agent's context and cache, and the account's last requests."""

import math

from paced.core.events import NO_TOKENS, Load, Tokens
from paced.core.state import Account, Agent, Costs, Moment, Price, Ticket
from paced.core.usage import rates
from paced.core.windows import FIVE_HOUR, WindowName

FIRST_WORK = Tokens(output=400, written=2000, cached=40_000)  # until the account has had a request
FIRST_OPENING = Tokens(output=300, written=15_000)
FIRST_AGENT_PCT = 2.0  # five-hour points for an agent's whole life, until three have finished
LEARNED_AGENTS = 3
# Five-hour points for a request in flight, until its agent has shown that its own cost less
NEW_AGENT_PCT = 1.5
UNTRIED_PCT = 2.5  # the same, until the account's rates are learned
MEMORY = 100  # requests
UPPER_QUANTILE = 0.96
OVERRUNS_KEPT = 3
LEARNED_DOUBT = 0.3
MAX_MODELS = 16
MAX_PRICES = 64


def estimate(m: Moment, account: Account, agent: Agent, ticket: Ticket) -> Price:
    usual, known = account.spending, account.rates
    is_untried = not is_learned(account, FIVE_HOUR)
    least = (UNTRIED_PCT if is_untried else NEW_AGENT_PCT) / rates.per_token(known, FIVE_HOUR, ticket.model)
    if ticket.route == "hook":  # it knows nothing of the request that will follow its tool
        mean = usual.requests.load.get(ticket.model)
        expected = rates.weigh(known, mean) / mean.requests if mean else 0.0
        return Price(expected, least=least if ticket.opening and is_untried else 0.0)
    if own := agent.load.get(ticket.model):
        least = min(least, rates.weigh(known, own) / own.requests)
    if ticket.opening:
        expected = rates.weigh(known, usual.opening or FIRST_OPENING)
        return Price(expected, (usual.upper_ratio - 1) * expected, least=least)
    work = usual.work or usual.opening or FIRST_WORK
    cached = ticket.context_tokens
    warm = rates.weigh(known, Tokens(work.input, work.output, work.written, cached))
    rebuild = max(0.0, rates.weigh(known, Tokens(written=ticket.context_tokens, cached=-cached)))
    margin = (usual.upper_ratio - 1) * warm
    if m.now > ticket.cold_at:
        return Price(warm + rebuild, margin, is_cold=True, least=least)
    return Price(warm, margin, rebuild, least=least)


def rare_overrun(account: Account) -> float:
    """What about one request in a hundred has cost more than was expected. The single worst is left out."""
    return sum(account.spending.overruns[1:]) / (OVERRUNS_KEPT - 1)


def is_warm(ticket: Ticket, tokens: Tokens) -> bool:
    """Whether a request found its context in the cache."""
    rewritten = tokens.cached < ticket.context_tokens / 2 <= tokens.written + tokens.input
    return not (ticket.opening or rewritten)


def learn(account: Account, ticket: Ticket, tokens: Tokens) -> None:
    """Compare a request that has ended with its price."""
    usual, price = account.spending, ticket.price
    share = max(1 / MEMORY, 1 / (1 + len(usual.ratios)))
    overrun = rates.weigh(account.rates, tokens) - price.expected
    faded = [each * (1 - 0.3 / MEMORY) for each in usual.overruns]
    usual.overruns = sorted([*faded, max(0.0, overrun)], reverse=True)[:OVERRUNS_KEPT]
    if ticket.opening:
        usual.opening = _towards(usual.opening or tokens, tokens, 0.3)
        return
    if is_warm(ticket, tokens):
        usual.work = _towards(usual.work or tokens, tokens, max(share, 0.05))
        if not price.is_cold and price.expected:
            ratio = round(rates.weigh(account.rates, tokens) / price.expected, 2)
            usual.ratios = [*usual.ratios[1 - MEMORY :], ratio]
            # The first guess stays among them until there are enough to outvote it.
            ranked = sorted([*usual.ratios, 2.0])
            usual.upper_ratio = max(1.1, ranked[int(UPPER_QUANTILE * len(usual.ratios) + 0.5)])


def charge(account: Account, model: str, tokens: Tokens, usd: float, is_request: bool) -> None:
    usual = account.spending
    usual.load = rates.combine(usual.load, {model: tokens})
    if len(usual.load) > MAX_MODELS:
        rarest = min(
            usual.load.keys() - {model}, key=lambda each: usual.requests.load.get(each, NO_TOKENS).requests
        )
        usual.load = {each: usual.load[each] for each in usual.load if each != rarest}
        rates.forget(account.rates, rarest)
    if is_request:
        usual.model, usual.requests = model, _faded(usual.requests, usd, {model: tokens})


def count_agent(account: Account, agent: Agent) -> None:
    account.spending.agents = _faded(account.spending.agents, agent.spent_usd, agent.load)


def _towards(tokens: Tokens, target: Tokens, share: float) -> Tokens:
    return tokens.plus(target.plus(tokens, -1.0), share)


def _faded(costs: Costs, usd: float, load: Load) -> Costs:
    share = 1 / min(costs.count + 1, MEMORY)
    kept = {
        model: NO_TOKENS.plus(each, 1 - share) for model, each in costs.load.items() if each.requests > 0.001
    }
    return Costs(costs.count + 1, costs.usd + share * (usd - costs.usd), rates.combine(kept, load, share))


def request_pct(account: Account, name: WindowName) -> float:
    """What the account's mean request costs."""
    return rates.points(account.rates, name, account.spending.requests.load)


def is_learned(account: Account, name: WindowName) -> bool:
    return rates.doubt(account.rates, name, account.spending.requests.load) <= LEARNED_DOUBT


def pct_per_usd(account: Account, name: WindowName) -> float:
    """For the account's recent mix of requests."""
    usd, pct = account.spending.requests.usd, request_pct(account, name)
    return pct / usd if usd and pct else rates.points(account.rates, name, {rates.DOLLARS: rates.from_usd(1)})


def share(account: Account, name: WindowName) -> float:
    """This window's points for each five-hour point."""
    return rates.factor(account.rates, name) / rates.factor(account.rates, FIVE_HOUR)


def agent_pct(account: Account, name: WindowName) -> float:
    """What one more agent is expected to cost over its life."""
    agents = account.spending.agents
    if agents.count >= LEARNED_AGENTS and any(is_learned(account, each) for each in account.windows):
        return max(1e-3, rates.points(account.rates, name, agents.load))
    return FIRST_AGENT_PCT * share(account, name)


def learn_price(m: Moment, model: str, usd_per_token: float) -> None:
    """Title and compaction requests can only add to a sample, so a price falls at once and rises slowly."""
    prices = m.state.prices
    prices[model] = min(usd_per_token, 1.25 * prices.pop(model, math.inf))
    if len(prices) > MAX_PRICES:
        del prices[next(iter(prices))]
