"""What you start is yours, and agents have a share. The real client is typed into real terminals."""

import os
import time
from datetime import UTC, datetime

import pytest

from paced.core.windows import DAY_S, HOUR_S, WEEK_S
from tests.harness import Step, bash, wait_until
from tests.harness.lab import TOKEN
from tests.queue.desk import Desk
from tests.real.scenes import finished_agents, fleet, prime, sessions_in, set_up, status, wait_for_holds, work
from tests.sampling import usually

ON_EACH_TERMINAL = pytest.mark.parametrize("kind", usually(["pty"], ["pty", "tmux"]))
NO_SHARE = "agents_pct = 0"


def first_day(lab, config="", used_pct=14, burn_pct=0.25):
    set_up(lab, config)
    week = lab.account.seven_day
    week.used_pct, week.burn_pct, lab.account.five_hour.burn_pct = used_pct, burn_pct, 4 * burn_pct
    week.reset_in(WEEK_S - 9 * HOUR_S)
    prime(lab)
    return week


def type_and_leave(shell, command, hours):
    """The command starts as if it had been typed this long ago."""
    at = int(time.time() - hours * HOUR_S)
    shell.type(f"touch -a -d @{at} {shell.device}; {command}")


def agents_of(lab):
    return status(lab)["accounts"][0]["weeks"]["seven_day"]


@ON_EACH_TERMINAL
def test_a_typed_run_with_subagents_is_not_held_on_the_first_day(lab, kind):
    first_day(lab, NO_SHARE)
    shell = lab.shell(kind)
    shell.type(f"claude -p {fleet(lab, agents=3, steps=5)}; echo ended $?")
    assert "Held" not in shell.wait_for("ended 0")
    assert len(finished_agents(lab, 5)) == 3 and agents_of(lab)["agents_pct"] == 0


@ON_EACH_TERMINAL
@pytest.mark.parametrize(
    "command",
    [
        "claude --bg {}",
        "paced run -- claude -p {}",
        "paced run --detach -- claude -p {}",
        "for turn in 1 2; do echo | claude -p {} >log 2>&1; done",
    ],
    ids=["bg", "run", "detach", "loop"],
)
def test_whatever_is_typed_runs_though_agents_have_no_share(lab, kind, command):
    first_day(lab, NO_SHARE)
    lab.shell(kind).type(command.format(work(lab, 5)))
    wait_until(lambda: len(lab.mock.find(script="work", step=5)) > ("for" in command), "its last request")
    assert agents_of(lab)["agents_pct"] == 0


@ON_EACH_TERMINAL
@pytest.mark.parametrize(("hours", "granted"), [(1, 3), (3, 0)])
def test_a_lease_is_granted_where_the_person_has_typed_lately(lab, kind, hours, granted):
    first_day(lab, NO_SHARE)
    shell = lab.shell(kind)
    type_and_leave(shell, "paced-client acquire --agents 3 --json", hours)
    assert f'"granted":{granted}' in shell.wait_for("granted").replace(" ", "")


def test_a_lease_is_granted_to_the_session_that_the_person_is_typing_in(lab):
    first_day(lab, NO_SHARE)
    lab.terminal().type(
        lab.mock.script("lease", [Step(tools=[bash("paced-client acquire --agents 3 --json >lease")])])
    )
    wait_until(lambda: lab.mock.find(script="lease", step=1), "the command")
    assert '"granted":3' in (lab.project / "lease").read_text().replace(" ", "")


@ON_EACH_TERMINAL
def test_a_fleet_is_the_persons_over_lunch(lab, kind):
    first_day(lab, NO_SHARE)
    shell = lab.shell(kind)
    type_and_leave(shell, f"claude -p {fleet(lab, agents=2, steps=4)}; echo ended $?", hours=1)
    shell.wait_for("ended 0")
    assert agents_of(lab)["agents_pct"] == 0


@ON_EACH_TERMINAL
def test_a_fleet_that_is_left_gets_the_twelve_points_that_were_shown_and_then_what_is_allowed(lab, kind):
    week = first_day(lab, burn_pct=0.3)
    before_pct = week.used_pct
    assert "Agents may still use 12 points" in lab.run(["paced", "status"]).stdout
    shell = lab.shell(kind)
    type_and_leave(shell, f"claude -p {fleet(lab, agents=2, steps=24)}; echo ended $?", hours=2.1)
    wait_for_holds(lab)
    wait_until(lambda: not any(each["in_flight"] for each in status(lab)["sessions"]), "the fleet to land")
    assert week.used_pct - before_pct == pytest.approx(12, abs=1.3)
    shell.wait_for("paced allow")
    lab.run(["paced", "allow", "20"])
    shell.wait_for("ended 0")
    assert len(finished_agents(lab, 24)) == 2


@ON_EACH_TERMINAL
def test_a_loops_output_does_not_keep_it_the_persons(lab, kind):
    week = first_day(lab, "agents_pct = 2")
    before_pct, shell = week.used_pct, lab.shell(kind)
    type_and_leave(shell, f"while :; do claude -p {work(lab, 1)}; done", hours=2.1)
    wait_for_holds(lab)
    assert "work finished" in shell.screen(history=True) and 0.7 <= week.used_pct - before_pct <= 3
    assert time.time() - os.stat(shell.device).st_atime > 2 * HOUR_S


def test_a_claude_that_a_typed_run_starts_is_the_persons_too(lab):
    first_day(lab, NO_SHARE)
    inner = f"CLAUDE_CODE_OAUTH_TOKEN={TOKEN} claude -p {work(lab, 5)} </dev/null"
    shell = lab.shell("pty")
    shell.type(f"claude -p {lab.mock.script('outer', [Step(tools=[bash(inner)])])}; echo ended $?")
    shell.wait_for("ended 0")
    assert lab.mock.find(script="work", step=5)


def test_crons_runs_are_answered_beyond_the_share_and_then_end_at_once(lab):
    week = first_day(lab, NO_SHARE, burn_pct=0.2)
    assert lab.headless(work(lab, 10, "lesson"), env={"PACED_PRIORITY": "foreground"}).wait() == 0
    before_pct, runs = week.used_pct, []
    while len(runs) < 12 and (not runs or runs[-1].returncode == 0):
        runs.append(lab.run(["claude", "-p", work(lab, 0)], check=False))
    assert len(runs) > 3 and week.used_pct - before_pct <= 1.3
    assert runs[-1].returncode and "paced allow" in runs[-1].stderr
    assert sessions_in(lab, "held") == []


@ON_EACH_TERMINAL
def test_the_person_is_not_kept_out_of_their_own_window_once_they_have_arrived(lab, kind):
    lab.env["TZ"] = "UTC"
    start, end = (datetime.fromtimestamp(time.time() + hours * HOUR_S, UTC) for hours in (-0.25, 8))
    lab.account.five_hour.used_pct = 40
    first_day(lab, f'work_hours = "{start:%a %H:%M}-{end:%H:%M}"')
    shell = lab.shell(kind)
    shell.type(f"claude -p {work(lab, 5)}; echo ended $?")
    shell.wait_for("ended 0")
    lab.headless(work(lab, 5, "left"))
    assert wait_for_holds(lab)[0]["hold"]["window"] == "five_hour"


@pytest.mark.parametrize("used_pct", usually([70], [12, 30, 50, 70]))
def test_a_new_installs_queue_starts_on_the_first_night(lab, used_pct):
    set_up(lab)
    week = lab.account.seven_day
    week.used_pct = used_pct
    week.reset_in(WEEK_S * (1 - used_pct / 100) - DAY_S / 10)
    prime(lab)
    lab.run(["paced", "queue", "add", "--", "claude", "-p", work(lab, 4)])
    wait_until(lambda: lab.mock.find(script="work", step=4), "the job's last request")


@pytest.mark.slow
def test_a_job_that_the_share_has_parked_names_the_way_out_and_goes_on_when_more_is_allowed(lab):
    first_day(lab, "agents_pct = 4")
    desk = Desk(lab)
    job_id = desk.add("-p", work(lab, 14))
    wait_until(
        lambda: (job := desk.job(job_id))["state"] == "held" and not job["stage"], "the job to be parked"
    )
    assert "`paced allow 20`" in " ".join(desk().stdout.split())
    lab.run(["paced", "allow", "20"])
    desk.until(job_id, "done")
