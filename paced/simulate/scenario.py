"""What is simulated: the settings of a whole run, and the fleets that are drawn from them."""

import itertools
import random
from statistics import fmean
from typing import get_args

from msgspec import Struct

from paced.core.windows import FIVE_HOUR, LENGTH_S
from paced.simulate import workload
from paced.simulate.provider import Charging, Tariff
from paced.simulate.workload import Task

CHARGINGS: tuple[Charging, ...] = get_args(Charging)
WINDOW_S = LENGTH_S[FIVE_HOUR]
WINDOWS_PER_FLEET = 2  # one that paced enters knowing nothing, and one that begins with a reset
MIN_DEMAND_PCT = 150.0
MAX_AGENTS_PER_SESSION = 5
DEAR_FACTOR = 8.0


class Scenario(Struct, frozen=True):
    """A pair is a range, from which each fleet draws its own value."""

    seed: int = 1
    windows: int = 12
    fleet_windows: int = WINDOWS_PER_FLEET
    agents: tuple[int, int] = (16, 16)
    cost_pct: tuple[float, float] = (0.35, 0.35)  # the mean for a request, in five-hour points
    sigma: float = workload.FITTED_SIGMA
    request_s: float | None = None  # None: as recorded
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
    after_cheap_pct: float = 0.0  # a cheap fleet on another model works up to here first
    no_check: bool = False  # the mod cannot see headers, so it sends probes instead
    mixed: bool = False  # sessions differ in their terms, and a person gives orders
    credits: bool = False  # a full window refuses nothing, and credits pay
    hidden_share: float = 0.5  # of fleets, those whose paid responses name no window
    hooks: int = 0  # of the sessions, so many have no mod: they are held at tool calls, and report nothing
    errands: int = 0  # loops of short runs that a person types
    failed_share: float = 0.0  # of checks
    unseen_processes: bool = False  # the sessions run in containers
    no_daemon: bool = False  # the sessions share the state files, so nothing happens between their calls
    deaths: float = 0.0  # the share of agents that die without a word while they are held

    @property
    def line_pct(self) -> float:
        return 100 - self.reserve_pct


class Fleet(Struct, frozen=True):
    """Equal sessions on one account, with more work than a window can hold."""

    scenario: Scenario
    number: int
    windows: int
    sessions: int
    agents_per_session: int
    cost_pct: float
    time_factor: float  # on every duration and gap
    round_s: float  # a mean request and the tool call after it
    tariff: Tariff
    recorded: list[Task] | None

    def dice(self, purpose: str) -> random.Random:
        """A stream of its own for each purpose, so that every governor meets the same requests."""
        return random.Random(f"{self.scenario.seed}/{self.number}/{purpose}")


def fleets(scenario: Scenario, recorded: list[Task] | None = None) -> list[Fleet]:
    backlog = recorded or itertools.islice(workload.tasks(random.Random(0), None, scenario.sigma), 100)
    sample = [request for task in backlog for request in task]
    sample = random.Random(0).sample(sample, min(len(sample), 3000))
    request_s, gap_s = fmean(each.duration_s for each in sample), fmean(each.gap_s for each in sample)
    found = []
    for number, first in enumerate(range(0, scenario.windows, scenario.fleet_windows)):
        dice = random.Random(f"{scenario.seed}/{number}")
        agents, cost_pct = dice.randint(*scenario.agents), dice.uniform(*scenario.cost_pct)
        each = dice.choice([size for size in range(1, MAX_AGENTS_PER_SESSION + 1) if agents % size == 0])
        # A small fleet of cheap requests works faster, or it would never reach the line.
        slowest = WINDOW_S * agents * cost_pct / MIN_DEMAND_PCT / (request_s + gap_s)
        factor = min((scenario.request_s or request_s) / request_s, slowest)
        tariff = Tariff.draw(dice, scenario.charging or dice.choice(CHARGINGS), sample, cost_pct)
        windows, round_s = min(scenario.fleet_windows, scenario.windows - first), factor * (request_s + gap_s)
        found.append(
            Fleet(
                scenario, number, windows, agents // each, each, cost_pct, factor, round_s, tariff, recorded
            )
        )
    return found
