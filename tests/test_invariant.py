"""The gate's invariant, judged by the simulated provider's own meter and bill. Nothing here asks the gate what it thinks.

Background work ends a window at most a point, and one request, over its line. Probes may add a point, and errands a
third of the reserve. After the first sign of credits it sends nothing that they pay for. No run is ended, and no turn
goes to a waiter that has died.
"""

import contextlib
import os
import random

import pytest
from msgspec.structs import replace

from paced.core.effects import Wake
from paced.core.gate import exceptions, headroom, rules, turns
from paced.simulate.governors import Paced
from paced.simulate.scenario import Scenario, fleets
from paced.simulate.world import World
from tests.sampling import usually

LINE_PCT, MARGIN_PCT, PROBES_PCT, ERRANDS_PCT = 90, 1, 1, 10 / 3
DEAD_S = 60


def draw(seed):
    dice = random.Random(seed)

    def one_in(count):
        return dice.randrange(count) == 0

    credits = one_in(2)
    is_filled = credits and one_in(2)  # by another device, while the fleet works
    no_daemon = not is_filled and one_in(3)
    scenario = Scenario(
        seed=seed, windows=2 if no_daemon else 1, agents=(8, 30), cost_pct=(0.15, 0.35), sigma=0.4, start_pct=65,
        credits=credits, unseen_pct=100 * is_filled, no_check=one_in(4), failed_share=one_in(4) / 2,
        errands=2 * one_in(2), unseen_processes=one_in(2), no_daemon=no_daemon, deaths=0.3 * no_daemon,
    )  # fmt: skip
    (fleet,) = fleets(scenario)
    return replace(fleet, scenario=replace(scenario, hooks=fleet.sessions // 4 * one_in(3)))


class PaidError(Exception):
    pass


def breaches(seed):
    fleet, found = draw(seed), []
    scenario = fleet.scenario

    def watch(state, event, outcome, now):
        if any(each.paid_knowingly for each in world.tallies):
            raise PaidError  # or it would go on paying for hours
        for key in (each.ticket for each in outcome.effects if isinstance(each, Wake)):
            if key in state.flying and now - world.died_at.get(key, now) > DEAD_S:
                found.append("a dead waiter got a turn")

    world = World(fleet, Paced(fleet, watch))
    may_probe = scenario.no_check or scenario.failed_share
    most_pct = LINE_PCT + MARGIN_PCT + PROBES_PCT * bool(may_probe) + ERRANDS_PCT * bool(scenario.errands)
    with contextlib.suppress(PaidError):
        world.run()
    for tally in world.tallies:
        found += ["a run was ended"] * bool(tally.stops)
        found += ["credits paid after a sign of them"] * bool(tally.paid_knowingly)
        if not scenario.unseen_pct:
            found += [f"over the line: {tally.end_pct:.1f}"] * (tally.end_pct > most_pct + tally.dearest_pct)
            found += ["refused, or billed"] * bool(tally.refusals or tally.credits_usd)
    return sorted(set(found))


@pytest.mark.parametrize("seed", usually(range(20), range(40)))
def test_the_invariant_holds(seed):
    assert breaches(seed) == [], draw(seed).scenario


@pytest.mark.parametrize("seed", [1881624606, 1708812094, 1913329966, 1213930112, 1001078, 1000729])
def test_the_invariant_holds_when_a_new_account_costs_five_times_the_guess(seed):
    """Some of these fleets have sessions on hooks, whose first requests nobody prices."""
    assert breaches(seed) == [], draw(seed).scenario


@pytest.mark.parametrize("seed", [3294735924, 3125445563])
def test_the_invariant_holds_when_the_first_check_already_shows_requests_in_flight(seed):
    assert breaches(seed) == [], draw(seed).scenario


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_invariant_holds_on_a_hundred_seeds_that_nobody_chose():
    seeds = [int.from_bytes(os.urandom(4)) for _ in range(100)]
    assert {seed: found for seed in seeds if (found := breaches(seed))} == {}


def count_nothing_in_flight(monkeypatch):
    monkeypatch.setattr(headroom.Headroom, "_in_flight_pct", lambda self, name: 0.0)


def grant_silent_waiters(monkeypatch):
    monkeypatch.setattr(turns, "is_silent", lambda m, ticket: False)


def ignore_bills(monkeypatch):
    monkeypatch.setattr(rules, "RULES", tuple(each for each in rules.RULES if each is not rules.billed))


def let_every_errand_pass(monkeypatch):
    monkeypatch.setattr(exceptions.errands, "left_pct", lambda view, bound: 100.0)


@pytest.mark.parametrize(
    ("fault", "is_suited", "breach"),
    [
        (count_nothing_in_flight, lambda each: not each.unseen_pct, "over the line"),
        (grant_silent_waiters, lambda each: each.deaths, "a dead waiter"),
        (ignore_bills, lambda each: each.unseen_pct, "credits paid"),
        (let_every_errand_pass, lambda each: each.errands, "over the line"),
    ],
)
def test_the_invariant_fails_under_a_gate_with_a_fault(monkeypatch, fault, is_suited, breach):
    fault(monkeypatch)
    seeds = (seed for seed in range(40) if is_suited(draw(seed).scenario))
    assert any(each.startswith(breach) for seed in seeds for each in breaches(seed))
