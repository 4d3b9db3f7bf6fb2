"""Seeded fleets against the real core, with invariants checked after every step."""

import json
import math
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from benchmarks import fleets as benchmark
from paced.cli.simulate import command
from paced.core.effects import HoldBegan, HoldEnded, Spent, Stopped, Wake
from paced.core.events import Admit, Tick
from paced.core.gate import rules
from paced.core.gate.turns import key_of
from paced.core.usage import pricing
from paced.simulate.governors import Paced, Threshold
from paced.simulate.scenario import CHARGINGS, Scenario, fleets
from paced.simulate.score import jain, score
from paced.simulate.world import World
from paced.store import state_file
from tests.sampling import usually

WORKLOADS = Path(__file__).parents[2] / "shared/workloads"
MIXED = Scenario(seed=11, windows=8, agents=(1, 50), cost_pct=(0.02, 0.35))


class Invariants:
    def __init__(self):
        self.state = None
        self.crashes = 0

    def __call__(self, state, event, outcome, now):
        if state is not self.state:  # a restart takes the daemon back to what it had saved
            self.crashes += self.state is not None
            self.state, self.flying, self.held, self.spent_usd = state, None, None, None
        assert not state.waiting.keys() & state.flying.keys()
        assert all(ticket.hold for ticket in state.waiting.values()), "a wait has no reason"
        assert not any(isinstance(each, Stopped) for each in outcome.effects), "work was ended"
        self._check_grants(state, event, outcome, now)
        self._check_holds(state, outcome)
        self._check_ledger(state, outcome)
        if isinstance(event, Tick) and not state.flying:
            assert not state.next_up, "a wait for a turn behind nothing"

    def _check_grants(self, state, event, outcome, now):
        flying = {(key, ticket.request) for key, ticket in state.flying.items()}
        for key, _ in flying - self.flying if self.flying is not None else ():
            assert Wake(key) in outcome.effects, "a grant woke nobody"
            windows = state.accounts[state.flying[key].account].windows.values()
            assert state.flying[key].excused or all(
                each.used_pct < 90 for each in windows if each.is_live(now)
            )
        self.flying = flying
        if isinstance(event, Admit):
            has_grant = key_of(event.caller.session, event.agent) in state.flying
            assert has_grant == (outcome.reply.action == "go")

    def _check_holds(self, state, outcome):
        held = {key for key, session in state.sessions.items() if session.hold}
        if self.held is not None:
            for effect in outcome.effects:
                if isinstance(effect, HoldBegan):
                    assert effect.session not in self.held and effect.until_at
                    self.held.add(effect.session)
                elif isinstance(effect, HoldEnded):
                    self.held.remove(effect.session)
            assert self.held == held, "a hold began or ended unannounced"
        self.held = held

    def _check_ledger(self, state, outcome):
        spent_usd = sum(each.feed.spent_usd for each in state.sessions.values())
        if self.spent_usd is not None:
            usd = sum(each.usd for each in outcome.effects if isinstance(each, Spent))
            assert math.isclose(spent_usd, self.spent_usd + usd)
        self.spent_usd = spent_usd
        for account in state.accounts.values():
            assert all(0 < pricing.pct_per_usd(account, name) < math.inf for name in account.windows)


def run(fleet):
    watch = Invariants()
    try:
        tallies = World(fleet, Paced(fleet, watch)).run()
    except Exception as error:
        error.add_note(f"seed {fleet.scenario.seed}: {fleet}")
        raise
    saved = state_file.encode(state_file.Stored(state=watch.state))
    assert state_file.encode(state_file.decode(saved, "")) == saved
    return tallies


def tallies_of(scenario):
    return [tally for fleet in fleets(scenario) for tally in run(fleet)]


def four_by_four(**settings):
    scenario = Scenario(seed=12, windows=2, sigma=0, **settings)
    return replace(fleets(scenario)[0], sessions=4, agents_per_session=4)


@pytest.mark.slow
def test_mixed_fleets_use_their_allowance_fairly_and_stop_at_the_line():
    scenario = replace(MIXED, windows=12, cost_pct=(0.1, 0.35))
    tallies = tallies_of(scenario)
    found = score(tallies, 90)
    assert found.refusals == 0 and found.windows_within_a_point >= 10, scenario
    assert found.used_share.median >= 0.96, scenario
    # After a reset a few finish before the rest rebuild their caches, so only first windows are shared evenly.
    assert score(tallies[:: scenario.fleet_windows], 90).fairness.median >= 0.9, scenario


def test_every_fleet_has_the_demand_to_reach_the_wall():
    for scenario in (MIXED, replace(MIXED, windows=2, agents=(1, 1), cost_pct=(0.02, 0.02))):
        for fleet in fleets(scenario):
            assert all(tally.refusals for tally in World(fleet, Threshold()).run()), fleet


@pytest.mark.parametrize(
    ("disturbance", "highest_pct"),
    [
        ({"lost_share": 0.2}, 91),
        ({"restarts": 10}, 91),
        ({"clock_jump_s": 600}, 91),
        ({"dollar_spread": 10}, 91),
        ({"dear_share": 0.02}, 95),
        ({"unseen_pct": 10}, 95),
        ({"lost_share": 0.1, "restarts": 5, "clock_jump_s": 600, "dear_share": 0.02, "unseen_pct": 10}, 95),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_a_disturbed_fleet_neither_hits_the_wall_nor_stalls(disturbance, highest_pct):
    scenario = replace(MIXED, seed=13, windows=2, cost_pct=(0.15, 0.35), **disturbance)
    for tally in tallies_of(scenario):
        assert tally.refusals == 0, scenario
        assert 85 <= tally.end_pct <= highest_pct, scenario


@pytest.mark.parametrize("charging", CHARGINGS)
@pytest.mark.parametrize("start_pct", [60, 85, 86, 87, 88, 89])
def test_four_sessions_of_four_land_at_the_line(charging, start_pct):
    for request_s, dollar_spread in ((0.05, 1), (20, 10)):
        fleet = four_by_four(
            start_pct=start_pct, charging=charging, request_s=request_s, dollar_spread=dollar_spread
        )
        (tally,) = run(replace(fleet, windows=1))
        assert 86.5 <= tally.end_pct <= 91, fleet


@pytest.mark.parametrize("charging", CHARGINGS)
def test_every_session_goes_again_after_the_reset(charging):
    fleet = four_by_four(start_pct=85, charging=charging, request_s=1)
    _, after = run(fleet)
    assert after.resumed_s <= 1, fleet
    assert jain(after.session_pct) >= 0.95, fleet


def test_the_disturbances_really_happen():
    def heard(**disturbance):
        fleet, watch, steps = four_by_four(cache_ttl_s=86400, **disturbance), Invariants(), []

        def record(state, event, outcome, now):
            watch(state, event, outcome, now)
            steps.append((type(event).__name__, now))

        tallies = World(fleet, Paced(fleet, record)).run()
        spent_pct = sum(sum(tally.session_pct) for tally in tallies)
        times = [now for _, now in steps]
        return {
            "crashed": watch.crashes > 0,
            "went back": times != sorted(times),
            "lost": sum(kind == "Report" for kind, _ in steps) < round(spent_pct / 0.35),
            "shared": sum(tally.end_pct for tally in tallies) - spent_pct > 1,
        }

    assert not any(heard().values())
    assert all(heard(restarts=10, clock_jump_s=600, lost_share=0.1, unseen_pct=10).values())


FILLED = {"unseen_pct": 100}  # another device fills the window while the fleet works
MIXED_TERMS = {"mixed": True, "start_pct": 40}
SCENARIOS = {
    rules.already_stopped: MIXED_TERMS,
    rules.held_by_hand: MIXED_TERMS,
    rules.budget_closed: MIXED_TERMS,
    rules.over_budget: MIXED_TERMS,
    rules.billed: FILLED | {"credits": True, "hidden_share": 1},
    rules.rejected: FILLED,
    rules.just_refused: FILLED | MIXED_TERMS | {"no_check": True, "start_pct": 99},
    rules.budget_at_the_limit: MIXED_TERMS,
    rules.window_full: MIXED_TERMS,
    rules.held_before: MIXED_TERMS | {"restarts": 100},
    rules.past_a_line: {},
    rules.near_the_limit: {"credits": True, "reserve_pct": 0, "errands": 0, "start_pct": 90},
    rules.others_first: {"windows": 2, "fleet_windows": 2, "reserve_pct": 75, "start_pct": 20},
    rules.crowded: {},
    # A long approach, with cheap requests that arrive while dear ones wait for room
    rules.out_of_turn: {"start_pct": 40, "cost_pct": (0.1, 0.1), "sigma": 1.2},
    rules.unchecked: {"credits": True, "start_pct": 85, "windows": 2},
    rules.blind: {},
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rule", rules.RULES, ids=lambda rule: rule.__name__)
def test_each_rule_is_reached_by_the_scenario_that_is_made_for_it(rule, seed, monkeypatch):
    class ReachedError(Exception):
        pass

    def noting(view):
        if any(rule(view)):
            raise ReachedError
        return ()

    monkeypatch.setattr(rules, "RULES", tuple(noting if each is rule else each for each in rules.RULES))
    scenario = Scenario(**{"seed": seed, "windows": 1, "start_pct": 75} | SCENARIOS[rule])
    fleet = replace(fleets(scenario)[0], sessions=6, agents_per_session=4)
    with pytest.raises(ReachedError):
        World(fleet, Paced(fleet)).run()


@pytest.mark.parametrize("agents", usually([8, 60], [8, 16, 30, 45, 60, 100, 200]))
def test_a_fleet_crosses_five_resets_with_no_stop_and_no_refusal(agents):
    (fleet,) = fleets(Scenario(windows=6, fleet_windows=6, agents=(agents, agents), start_pct=55))
    tallies = World(fleet, Paced(fleet)).run()
    assert [(each.stops, each.refusals) for each in tallies] == [(0, 0)] * 6
    assert all(each.end_pct > 80 for each in tallies)


def first_windows(name, count, seed, tasks=None):
    return score(
        [World(each, Paced(each)).run()[0] for each in benchmark.first_windows(name, count, seed, tasks)], 90
    )


def test_a_dear_fleet_that_follows_a_cheap_one_lands_at_the_line():
    assert 85 <= first_windows("dear", 10, 1).end_pct.median <= 91


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(not WORKLOADS.exists(), reason="the recorded requests are not in ../shared")
def test_fleets_of_recorded_requests_land_at_the_line():
    found = first_windows("usual", 200, 77, benchmark.recorded(sorted(WORKLOADS.glob("requests_*.csv"))))
    assert found.windows_within_a_point >= 0.95 * found.windows
    assert found.end_pct.median >= 87.5 and found.end_pct.max < 100


def test_a_workload_file_is_replayed_as_a_spreadsheet_saves_it(tmp_path):
    rows = [(1_790_000_000 + 9 * n, "claude-opus-4-7", 3, 200 + n, 20_000 + 900 * n, 900) for n in range(40)]
    header = ("t", "model", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_1h_tokens")
    (tmp_path / "clean.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in (header, *rows)))
    grouped = [(*row[:4], f"{row[4]:,}".replace(",", "."), row[5]) for row in rows]
    saved = "\ufeffRequests\r\n" + "".join(";".join(map(str, row)) + "\r\n" for row in (header, *grouped))
    (tmp_path / "saved.csv").write_text(saved)
    clean, other, made_up = (
        simulate("--json", "--windows", "1", *more).stdout
        for more in (["--workload", tmp_path / "clean.csv"], ["--workload", tmp_path / "saved.csv"], [])
    )
    assert clean == other != made_up


def test_a_workload_with_a_bad_value_is_refused_with_its_line(tmp_path):
    (tmp_path / "bad.csv").write_text(
        "t,model,input_tokens,output_tokens,cache_read_tokens\n1790000000,m,1,-5,1\n"
    )
    assert "line 2: output_tokens is '-5'" in simulate("--workload", tmp_path / "bad.csv").stderr


def test_jains_index_runs_from_one_in_n_to_one():
    assert (jain([3, 3, 3, 3]), jain([8, 0, 0, 0]), jain([1, 3])) == (1, 0.25, 0.8)


def simulate(*arguments):
    return CliRunner().invoke(command, arguments, env={"COLUMNS": "200"})


def test_the_demo_fits_80_columns_and_shows_paced_keeping_the_line():
    lines = simulate().stdout.splitlines()
    assert max(map(len, lines)) <= 80
    none, threshold, paced = next(line for line in lines if "over the line" in line).split()[-3:]
    assert int(none) > int(threshold) >= int(paced)


def test_the_seed_decides_the_result():
    first, again, other = (
        json.loads(simulate("--json", "--windows", "1", "--agents", "2-9", "--seed", seed).stdout)[
            "governors"
        ]
        for seed in "778"
    )
    assert first == again != other
    assert first["paced"]["windows"] == 1


@pytest.mark.parametrize(
    ("flag", "value", "limits"),
    [
        ("--agents", "0", "1 to 200"),
        ("--agents", "9-3", "1 to 200"),
        ("--agents", "2.5", "whole number"),
        ("--windows", "10001", "1 to 10000"),
        ("--cost", "nan", "0.01 to 5"),
        ("--lost", "2", "0 to 1"),
        ("--unseen", "", "0 to 100"),
    ],
)
def test_a_bad_setting_is_refused_with_its_limits(flag, value, limits):
    result = simulate(flag, value)
    assert result.exit_code != 0
    assert flag in result.stderr and limits in result.stderr
