"""Sums up what each governor made of the same fleets."""

import math
from collections.abc import Callable, Iterable

from msgspec import Struct

from paced.simulate.governors import Governor, Paced, Threshold
from paced.simulate.scenario import Fleet
from paced.simulate.world import Tally, World

GOVERNORS: dict[str, Callable[[Fleet], Governor]] = {
    "none": lambda fleet: Threshold(),
    "threshold": lambda fleet: Threshold(fleet.scenario.line_pct - threshold_margin_pct(fleet)),
    "paced": Paced,
}
TOLERANCE_PCT = 1.0


class Spread(Struct, frozen=True):
    """Over windows, by nearest rank."""

    min: float
    p1: float
    p5: float
    median: float
    p99: float
    max: float


class Score(Struct, frozen=True):
    windows: int
    refusals: int  # 429s
    windows_refused: int
    stops: int  # agents whose work was ended
    credits_usd: float
    windows_within_a_point: int  # ended no more than a point over the line
    end_pct: Spread | None
    used_share: Spread | None  # of what the line left for the fleet; never more than 1
    fairness: Spread | None  # Jain's index over sessions' points, in windows with more than one session


def threshold_margin_pct(fleet: Fleet) -> float:
    """What a user who knew their fleet would allow for: a request from each agent, and the reading's rounding."""
    return fleet.sessions * fleet.agents_per_session * fleet.cost_pct + 1


def compare(fleets: Iterable[Fleet], line_pct: float) -> dict[str, Score]:
    tallies: dict[str, list[Tally]] = {name: [] for name in GOVERNORS}
    for fleet in fleets:
        for name, governor in GOVERNORS.items():
            tallies[name] += World(fleet, governor(fleet)).run()
    return {name: score(found, line_pct) for name, found in tallies.items()}


def score(tallies: list[Tally], line_pct: float) -> Score:
    shared = [each.session_pct for each in tallies if len(each.session_pct) > 1 and any(each.session_pct)]
    return Score(
        windows=len(tallies),
        refusals=sum(each.refusals for each in tallies),
        windows_refused=sum(each.refusals > 0 for each in tallies),
        stops=sum(each.stops for each in tallies),
        credits_usd=round(sum(each.credits_usd for each in tallies), 2),
        windows_within_a_point=sum(each.end_pct <= line_pct + TOLERANCE_PCT for each in tallies),
        end_pct=_spread([each.end_pct for each in tallies]),
        used_share=_spread([_used_share(each, line_pct) for each in tallies]),
        fairness=_spread([jain(shares) for shares in shared]),
    )


def jain(shares: list[float]) -> float:
    """1 when all are equal, and 1/n when one of n has everything."""
    return sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares))


def _used_share(tally: Tally, line_pct: float) -> float:
    spent_pct, left_pct = sum(tally.session_pct), line_pct - tally.end_pct
    return spent_pct / (spent_pct + left_pct) if left_pct > 0 else 1.0


def _spread(values: list[float]) -> Spread | None:
    if not values:
        return None
    ranked = sorted(values)
    ranks = (max(1, math.ceil(len(ranked) * percent / 100)) for percent in (0, 1, 5, 50, 99, 100))
    return Spread(*(round(ranked[rank - 1], 4) for rank in ranks))
