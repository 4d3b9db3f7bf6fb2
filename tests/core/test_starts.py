"""Which queued job may start, and what the person is told of jobs."""

import random

import pytest

from benchmarks import backlog as benchmark
from benchmarks.fleets import recorded
from paced.core.effects import Stopped
from paced.core.events import Tokens
from paced.core.jobs import starts
from paced.core.state import Rates
from paced.core.usage import rates
from paced.simulate import people, weeks, workload
from tests.core.backlog_world import Runner
from tests.core.desk import HEADLESS, START, Desk, R
from tests.test_simulation import WORKLOADS

BACKGROUND = {"PACED_PRIORITY": "background", "PACED_RESERVE": "10"}  # a fixed line, at 90
HOUR = 3600


def cost(points, worked_s=600):
    return {"pts": {"five_hour": points, "seven_day": points / 10}, "worked_s": worked_s}


def at(five_hour, week=(80, START + 4 * 86400), **config):
    desk = Desk(**config)
    desk.respond("person", five_hour, week)
    return desk


def ask(desk, env=BACKGROUND, **backlog):
    return desk.call("next_job", env, backlog=backlog)


@pytest.mark.parametrize(
    ("used_pct", "backlog", "starts"),
    [
        (78, {}, True),  # with nothing to go by, one job may try
        (78, {"running": [cost(1)]}, False),
        (30, {"running": [cost(1)]}, True),
        (30, {"running": [cost(0, worked_s=1)]}, False),  # its requests have yet to show their cost
        (30, {"running": [cost(0, worked_s=1) | {"is_claude": False}]}, True),
        (78, {"past": [cost(9)]}, True),
        (84, {"past": [cost(9)]}, False),
        (84, {"past": [cost(9)], "started": {}}, True),
        (78, {"past": [cost(9)], "running": [cost(1)]}, False),
        (78, {"past": [cost(9)], "running": [cost(8)]}, True),
        (10, {"past": [cost(9)], "running": [cost(1)] * 2}, False),
        (10, {"past": [cost(500)]}, True),  # a job that no window can hold starts in a roomy one
        (60, {"past": [cost(500)]}, False),
        (91, {"started": {}}, False),
    ],
)
def test_a_job_starts_only_if_it_is_likely_to_fit(used_pct, backlog, starts):
    assert ask(at(used_pct), **backlog)["start"] == starts


def test_a_job_without_room_is_told_until_when_and_then_starts():
    desk = at(84)
    assert ask(desk, past=[cost(9)])["hold"]["until_at"] == R
    assert ask(desk, {"PACED_PRIORITY": "foreground"}, past=[cost(9)])["start"]
    assert ask(desk, BACKGROUND | {"ANTHROPIC_API_KEY": "1"}, past=[cost(9)])["start"]
    desk.now = R + 1
    assert ask(desk, past=[cost(9)])["start"]
    desk.call("hold", all=True)
    assert ask(desk)["hold"]["reason"] == "manual"


def test_a_held_job_waits_out_its_hold_unless_the_window_is_emptied_or_the_line_has_risen():
    held = {"held_at": START, "due_at": R, "window": "five_hour", "used_pct": 70}
    desk = at(70)
    assert not ask(desk, started=held, past=[cost(9)])["start"]
    assert ask(at(2), started=held, past=[cost(9)])["start"]
    desk.now += 700
    assert ask(desk, started=held, past=[cost(9)])["start"]
    assert not ask(desk, started=held | {"resumes": 1}, past=[cost(9)])["start"]


def test_an_old_reading_does_not_hold_the_queue_unchecked():
    desk = at(10, (95, START + 4 * 86400))
    assert not ask(desk)["start"]
    desk.now += HOUR
    assert ask(desk)["start"]
    held = {"held_at": desk.now, "due_at": START + 4 * 86400, "window": "seven_day", "used_pct": 95}
    desk.now += HOUR
    assert not ask(desk, started=held)["start"]
    desk.now += 5 * HOUR
    assert ask(desk, started=held)["start"]


def test_more_run_at_once_only_when_the_backlog_would_leave_quota_to_expire():
    slow = {"past": [cost(5, worked_s=HOUR)], "waiting": 100}
    assert ask(at(0, (70, START + 4 * 86400)), **slow)["at_once"] == 2
    assert ask(at(60, (70, START + 8 * HOUR)), **slow)["at_once"] == 6  # 40 jobs of an hour, in under 8
    assert ask(at(25, (70, START + 8 * HOUR)), **slow)["at_once"] == 7  # 13 in this window's last 2
    assert ask(at(0, (70, START + 8 * HOUR)), **slow | {"waiting": 6})["at_once"] == 2
    assert ask(at(0, (70, START + 8 * HOUR), jobs_at_once=1), **slow)["at_once"] == 1


@pytest.mark.parametrize("is_held", [False, True])
def test_no_more_jobs_pile_into_the_end_of_a_window_while_a_running_one_is_held(is_held):
    desk = at(85, (20, START + 86400))
    desk.now = R - 60
    running = [cost(5), cost(5) | {"is_held": is_held}]
    assert ask(desk, past=[cost(17, HOUR)], running=running, waiting=25)["start"] != is_held


def test_the_last_room_of_the_week_is_used_though_no_job_would_fit_in_it():
    assert not ask(at(0, (89, START + 2 * 86400)), past=[cost(30)])["start"]
    assert ask(at(0, (89, START + 3 * HOUR)), past=[cost(30)])["start"]


def test_it_says_how_many_fit_in_the_week_and_when_the_last_should_start():
    desk = at(50)
    found = ask(desk, past=[cost(10)], waiting=6)
    assert (found["fit"], found["last_starts_at"]) == (10, R)
    assert ask(desk, past=[cost(10)], waiting=17)["last_starts_at"] is None
    assert ask(desk, waiting=17)["fit"] is None


@pytest.mark.parametrize(("parent", "parked_until_at"), [(None, R), ("the-job", None)])
def test_only_the_jobs_own_session_is_parked_and_told_that_it_will_go_on(parent, parked_until_at):
    desk = at(95)
    env = HEADLESS | BACKGROUND | {"PACED_MAX_WAIT": "15m", "PACED_AT_RESERVE": "park"}
    answer = desk.ask("worker", env=env, parent=parent)
    assert answer["action"] == "stop"
    assert [each.parked_until_at for each in desk.effects if isinstance(each, Stopped)] == [parked_until_at]
    assert ("is then resumed" in str(answer)) == (parent is None)


def opens(desk, session, env=None):
    payload = {"hook_event_name": "SessionStart", "session_id": session}
    return (desk.call("hook", env, payload=payload)["output"] or {}).get("systemMessage")


def test_the_first_session_of_the_morning_is_told_once_and_the_report_still_covers_the_night():
    desk = Desk()
    assert opens(desk, "evening") is None
    desk.now += 9 * HOUR
    for state in ("done", "done", "needs_you", "held"):
        desk.call("job", job="j", state=state)
    assert opens(desk, "a job", HEADLESS) is None
    assert "1 needs you, 2 done." in opens(desk, "morning")
    assert opens(desk, "second") is None

    desk.now += 600
    desk.call("job", job="j", state="done")
    assert desk.call("status")["away_since_at"] == START
    assert desk.call("prompt", session="morning", by_person=True)["note"] is None  # they were here to see it
    lunch_at = desk.now
    desk.call("job", job="j", state="failed")
    desk.now += 2 * HOUR
    assert "1 failed" in desk.call("prompt", session="morning", by_person=True)["note"]
    assert desk.call("status")["away_since_at"] == lunch_at


def test_of_equal_jobs_the_queue_finishes_as_many_as_fit_and_starting_them_all_at_once_none():
    job = workload.draw(random.Random(0), sigma=0)  # some 14 points, so six fit under the line
    assert benchmark.finished([job] * 30, [0], (0.35, 0.35)) == [6, 0]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(not WORKLOADS.exists(), reason="the recorded requests are not in ../shared")
def test_the_queue_finishes_about_twice_as_many_recorded_sessions_as_starting_them_all_at_once():
    jobs = recorded(sorted(WORKLOADS.glob("requests_*.csv")), by_agent=False)
    queued, at_once = benchmark.finished(jobs, range(1000, 1100), benchmark.COSTS_PCT[0])
    assert queued >= 1.8 * at_once > 0  # the ratio moves by about 0.2 with the seeds


def week_score(persons, ratio, count):
    """An endless queue beside each person, for that many weeks after two alone."""
    backlog = weeks.Backlog(agents=starts.MOST_AT_ONCE)
    trials = [weeks.Trial(each, ratio, weeks=min(count, each.weeks - 2), backlog=backlog) for each in persons]
    alone, shared = (
        weeks.total([weeks.run(trial, govern) for trial in trials])
        for govern in (None, lambda meter: Runner(meter, backlog))
    )
    print(ratio, found := weeks.score(alone, shared))
    return found


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not WORKLOADS.exists(), reason="the recorded requests are not in ../shared")
@pytest.mark.parametrize("ratio", [0.116, 0.22, None])
def test_a_long_backlog_keeps_the_figures_of_idle_work(ratio):
    persons = []
    for name, owner in ("b2", "e1", "f1"):
        with (WORKLOADS / f"requests_{name}.csv").open("rb") as file:
            tasks = workload.read(file)
        persons += [people.recorded(tasks, owner, busy_pct) for busy_pct in (50, 85)]
    found = week_score(persons, ratio, 20)
    assert found.lost <= 0.025 and found.taken >= 0.94 and (ratio is None or found.roomy >= 0.95)


def test_a_surprise_in_the_five_hour_window_leaves_its_ratio_to_the_week_alone():
    known, load = Rates(), {"claude-opus-5": Tokens(output=10_000)}
    for _ in range(30):
        rates.learn(known, "five_hour", load, 1.0, 0.01, 0.01, True)
    before = rates.points(known, "seven_day", load) / rates.points(known, "five_hour", load)
    rates.learn(known, "five_hour", load, 4.0, 0.01, 0.01, True)
    assert rates.points(known, "five_hour", load) > 3
    assert rates.points(known, "seven_day", load) / rates.points(known, "five_hour", load) == pytest.approx(
        before, rel=0.1
    )
