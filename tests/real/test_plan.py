"""The week's plan and the person's hours, on the real client."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from paced.core.windows import WEEK_S
from tests.harness import wait_until
from tests.real.scenes import finished_agents, fleet, prime, set_up, status, wait_for_holds, work

ZONE = "Asia/Kolkata"


@pytest.mark.slow
def test_work_that_the_plan_holds_says_why_and_goes_on_when_the_line_reaches_it(lab):
    set_up(lab)
    week, rises_s = (
        lab.account.seven_day,
        4 * WEEK_S / 50,
    )  # the ceiling rises from 40 to 90, and is then at 44
    week.used_pct, rises_at = 43, week.reset_in(30 + WEEK_S - rises_s) - WEEK_S + rises_s
    prime(lab)
    run = lab.headless(work(lab, 2), env={"PACED_PRIORITY": "idle"})
    (held,) = wait_for_holds(lab)
    assert (held["hold"]["reason"], held["hold"]["until_at"]) == ("pace", rises_at)
    assert run.wait() == 0
    assert "(43% used)" in run.stderr and "`paced allow 20`" in run.stderr
    assert rises_at <= lab.mock.find(script="work", step=0)[0].ended_at < rises_at + 10


def test_a_fleet_that_runs_all_night_leaves_the_window_three_quarters_free_for_work_hours(lab):
    lab.env["TZ"] = ZONE
    start, end = (datetime.fromtimestamp(time.time() + hours * 3600, ZoneInfo(ZONE)) for hours in (2, 9))
    set_up(lab, f'work_hours = "{start:%a %H:%M}-{end:%H:%M}"')
    window = lab.account.five_hour
    window.used_pct, window.burn_pct = 80, 0.5
    window.reset_in(3600)  # the night's window, which ends before the day begins
    run = lab.headless(fleet(lab, agents=4, steps=20), env={"PACED_MAX_WAIT": "1d"})
    assert wait_for_holds(lab)[0]["hold"]["reason"] == "reserve" and window.used_pct >= 86
    window.reset_in(0)
    prime(lab)
    wait_until(
        lambda: any(each["hold"] and each["hold"]["reason"] == "pace" for each in status(lab)["sessions"]),
        "the morning's hold",
    )
    wait_until(lambda: not any(each["in_flight"] for each in status(lab)["sessions"]), "the fleet to land")
    assert 20 <= window.used_pct <= 25 and not finished_agents(lab, 20)
    wait_until(lambda: "three quarters free for you" in run.stderr, "the reason")


def test_a_run_leaves_a_roomy_window_at_the_time_that_it_was_given(lab):
    set_up(lab)
    window = lab.account.five_hour
    window.used_pct, window.burn_pct = 20, 0.5
    until = datetime.fromtimestamp(time.time() + 2 * 3600, ZoneInfo(ZONE))
    lab.start(
        ["paced", "run", "--until", f"{until:%H:%M}", "--", "claude", "-p", work(lab, 20)], env={"TZ": ZONE}
    )
    (held,) = wait_for_holds(lab)
    assert (held["hold"]["reason"], held["hold"]["until_at"]) == ("pace", window.resets_at)
    assert 22 <= window.used_pct <= 25
    assert lab.headless(work(lab, 2, "other")).wait() == 0
