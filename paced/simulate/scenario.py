"""What is simulated: the settings of a whole run, and the fleets that are drawn from them."""

import random
from dataclasses import dataclass
from typing import Literal, get_args

from paced.core.window import FIVE_HOUR, LENGTH_S

# When the provider counts a request. Only with "start" does a request's reading include the request itself.
Charging = Literal["start", "late", "end"]
CHARGINGS: tuple[Charging, ...] = get_args(Charging)

WINDOW_S = LENGTH_S[FIVE_HOUR]
WINDOWS_PER_FLEET = 2  # one that paced enters knowing nothing, and one that begins with a reset
MIN_DEMAND_PCT = 150.0
MAX_AGENTS_PER_SESSION = 5
WORK_PER_REQUEST = 1.5  # a request and the tool call after it, in request times
DEAR_FACTOR = 8.0


@dataclass(frozen=True, slots=True)
class Scenario:
    """A pair is a range, from which each fleet draws its own value."""

    seed: int = 1
    windows: int = 12
    agents: tuple[int, int] = (16, 16)
    cost_pct: tuple[float, float] = (0.35, 0.35)  # the mean for a request, in five-hour points
    sigma: float = 0.8
    request_s: float = 10.0
    start_pct: float = 0.0
    reserve_pct: float = 10.0
    charging: Charging | None = None  # None: each fleet draws one
    cache_ttl_s: float = 300.0
    # Disturbances
    dear_share: float = 0.0
    dollar_spread: float = 1.0  # the dearest point over the cheapest, in dollars
    unseen_pct: float = 0.0  # in each window
    lost_share: float = 0.0
    restarts: float = 0.0  # in each window, on average
    clock_jump_s: float = 0.0

    @property
    def line_pct(self) -> float:
        return 100 - self.reserve_pct


@dataclass(frozen=True, slots=True)
class Fleet:
    """Equal sessions on one account, with more work than a window can hold."""

    scenario: Scenario
    number: int
    windows: int
    sessions: int
    agents_per_session: int
    cost_pct: float
    request_s: float
    usd_per_pct: float
    charging: Charging

    def dice(self, purpose: str) -> random.Random:
        """A stream of its own for each purpose, so that every governor meets the same requests."""
        return random.Random(f"{self.scenario.seed}/{self.number}/{purpose}")

    @property
    def demand_pct_per_s(self) -> float:
        return self.sessions * self.agents_per_session * self.cost_pct / (WORK_PER_REQUEST * self.request_s)


def fleets(scenario: Scenario) -> list[Fleet]:
    firsts = range(0, scenario.windows, WINDOWS_PER_FLEET)
    return [
        _draw(scenario, number, min(WINDOWS_PER_FLEET, scenario.windows - first))
        for number, first in enumerate(firsts)
    ]


def _draw(scenario: Scenario, number: int, windows: int) -> Fleet:
    dice = random.Random(f"{scenario.seed}/{number}")
    agents, cost_pct = dice.randint(*scenario.agents), dice.uniform(*scenario.cost_pct)
    each = dice.choice([size for size in range(1, MAX_AGENTS_PER_SESSION + 1) if agents % size == 0])
    # A small fleet of cheap requests works faster, or it would never reach the line.
    slowest_s = WINDOW_S * agents * cost_pct / MIN_DEMAND_PCT / WORK_PER_REQUEST
    usd_per_pct = 10 ** dice.uniform(-1, 0.5)
    charging = scenario.charging or dice.choice(CHARGINGS)
    request_s = min(scenario.request_s, slowest_s)
    return Fleet(scenario, number, windows, agents // each, each, cost_pct, request_s, usd_per_pct, charging)
