"""The gate, through the mod."""

import re
import threading
import time

import pytest

from tests.harness import Step, agent, bash, wait_until
from tests.real.scenes import (
    finished_agents,
    fleet,
    kill_daemon,
    move_reset,
    prime,
    sessions_in,
    set_up,
    status,
    wait_for_holds,
    work,
)

STEPS = 7  # 16 agents then want 128 requests, or 45 points


def run_fleet(lab, from_pct, hold_s, during_hold=lambda: None, steps=STEPS):
    set_up(lab)
    window = lab.account.five_hour
    window.used_pct, window.burn_pct = from_pct, 0.35
    prompt = fleet(lab, 4, steps, delay_s=0.2)
    runs = [lab.headless(prompt) for _ in range(4)]
    wait_for_holds(lab, 4, timeout_s=150)
    during_hold()
    resets_at = move_reset(lab, hold_s)
    assert [run.wait(hold_s + 150) for run in runs] == [0] * 4

    landed_pct = max(each.five_hour_pct for each in lab.mock.requests)
    delay_s = min(each.at for each in lab.mock.requests if each.at >= resets_at) - resets_at
    print(f"landed at {landed_pct}; sent again {delay_s:.1f} s after the reset")
    assert 87 <= landed_pct <= 91
    assert delay_s <= 15
    assert not lab.mock.find(status=429)
    assert len(finished_agents(lab, steps)) == 16
    for run in runs:
        assert "[paced] Held until" in run.stderr
        assert "paced release" in run.stderr


@pytest.mark.timeout(400)
def test_a_fleet_stops_at_the_reserve_and_finishes_after_the_reset(lab):
    run_fleet(lab, 60, hold_s=15)


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_a_fleet_whose_first_reading_is_near_the_line_does_not_overshoot(lab):
    run_fleet(lab, 86, hold_s=15, steps=1)


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_a_fleet_stays_held_when_the_daemon_is_killed(lab):
    def kill():
        kill_daemon(lab)
        (lab.paced_home / "paced.log").unlink()
        (lab.paced_home / "paced.log").mkdir()  # so that the visitor's start cannot launch another

    run_fleet(lab, 78, hold_s=25, during_hold=kill, steps=2)
    assert lab.daemon_pid() is None


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_fleet_survives_a_hold_of_twelve_minutes(lab):
    run_fleet(lab, 60, hold_s=12 * 60)


def test_a_terminal_left_alone_is_held_and_typing_frees_it(lab):
    set_up(lab, "foreground_s = 4")
    lab.account.five_hour.used_pct = 92
    terminal = lab.terminal()
    terminal.type(work(lab, 60, delay_s=1))
    screen = terminal.wait_for("Held until")
    assert "reserve" in screen
    assert wait_for_holds(lab)[0]["priority"] == "background"
    assert lab.mock.find(script="work", step=1)  # it ran for as long as it was foreground

    sent = len(lab.mock.requests)
    terminal.type("/paced")
    terminal.wait_for("PRIORITY")
    wait_until(lambda: len(lab.mock.requests) > sent, "the work to go on")


def test_priority_and_go_are_set_in_the_session_at_no_cost(lab):
    set_up(lab)
    prime(lab, 92)
    sent = len(lab.mock.requests)
    terminal = lab.terminal()
    terminal.type("/paced priority background")
    terminal.wait_for("Priority is background")
    assert len(lab.mock.requests) == sent
    terminal.type(work(lab, 1))
    terminal.wait_for("Held until")
    assert not lab.mock.find(script="work")
    terminal.type("/paced go")
    terminal.wait_for("work finished")


def test_escape_ends_a_hold_and_sends_nothing(lab):
    set_up(lab)
    prime(lab, 92)
    terminal = lab.terminal(env={"PACED_PRIORITY": "background"})
    terminal.type(work(lab, 1))
    terminal.wait_for("Held until")
    terminal.key("Escape")
    wait_until(lambda: not sessions_in(lab, "held"), "the hold to be withdrawn", 15)
    assert not lab.mock.find(script="work")


def test_a_run_that_meets_the_weekly_reserve_fails_with_the_reason_and_can_be_resumed(lab):
    set_up(lab, "week_plan = false")
    lab.account.seven_day.used_pct, lab.account.seven_day.burn_pct = 88, 0.5
    run = lab.headless(work(lab, 20), "--output-format", "stream-json", "--verbose")
    assert run.wait() != 0
    assert run.stderr.count("[paced] Stopped: the weekly window has reached the reserve") == 1
    assert '"type":"result"' not in run.stdout and '"type":"assistant"' in run.stdout
    assert lab.account.seven_day.used_pct <= 91
    (stopped,) = sessions_in(lab, "stopped")
    assert f"claude --resume {stopped['id']}" in run.stderr

    resumed = lab.headless(
        work(lab, 0, "rest"), "--resume", stopped["id"], env={"PACED_PRIORITY": "foreground"}
    )
    assert resumed.wait() == 0
    assert "rest finished" in resumed.stdout


def test_a_refusal_at_the_limit_is_waited_out_and_sent_again(lab):
    set_up(lab)
    prime(lab)
    lab.account.five_hour.used_pct = 100
    resets_at = lab.account.five_hour.reset_in(12)
    run = lab.headless(work(lab, 1))
    assert run.wait() == 0
    assert "work finished" in run.stdout
    assert 1 <= len(lab.mock.find(status=429)) <= 2
    assert lab.mock.find(script="work", status=200)[0].at >= resets_at


@pytest.mark.slow
def test_a_subagent_refused_below_the_limit_is_sent_again_but_a_terminals_main_thread_is_not(lab):
    set_up(lab)
    main_is_idle = threading.Event()
    worker = lab.mock.script(
        "work", [Step(tools=[bash("true")], until=main_is_idle), Step(text="worker finished")]
    )
    terminal = lab.terminal()
    terminal.type(lab.mock.script("boss", [Step(tools=[agent(worker)]), Step(text="boss waits")]))
    terminal.wait_for("boss waits")
    wait_until(lambda: lab.mock.find(script="work"), "the subagent to start")
    lab.account.refuse_next = 1
    main_is_idle.set()
    wait_until(lambda: finished_agents(lab, 1), "the subagent to finish")
    assert [each.status for each in lab.mock.find(script="work", step=1)] == [429, 200]
    assert status(lab)["windows"]["five_hour"]["used_pct"] == 10

    terminal.wait_for(re.compile(r"● done"))
    lab.account.refuse_next = 1
    terminal.type(work(lab, 0, "refused"))
    wait_until(lambda: sessions_in(lab, "stopped"), "the stop to be recorded")
    assert [each.status for each in lab.mock.find(script="refused")] == [429]


def test_hold_and_release_by_hand_need_no_daemon(lab):
    set_up(lab)
    lab.run(["paced", "hold", "--all"])
    run = lab.headless(work(lab, 1))
    wait_until(lambda: "`paced hold` was run" in run.stderr, "the notice")
    kill_daemon(lab)
    time.sleep(3)
    assert not lab.mock.requests
    lab.run(["paced", "release", "--all"])
    assert run.wait() == 0
    assert "work finished" in run.stdout


@pytest.mark.slow
def test_the_ceiling_on_background_work_is_lifted_for_a_held_subagent_and_then_put_back(lab):
    ceiling = "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS"
    lab.settings(
        hooks={"SessionEnd": [{"hooks": [{"type": "command", "command": f"echo ${ceiling} >left"}]}]}
    )
    set_up(lab)
    main_is_idle = threading.Event()
    hold = lab.mock.script("work", [Step(tools=[bash("paced hold")], until=main_is_idle)])
    run = lab.headless(lab.mock.script("fleet", [Step(tools=[agent(hold)])]), env={ceiling: 8000})
    wait_until(lambda: lab.mock.find(script="fleet", step=1), "the main thread's last request")
    main_is_idle.set()
    wait_for_holds(lab)
    time.sleep(9)
    lab.run(["paced", "release"])
    assert run.wait() == 0
    assert finished_agents(lab, 1)
    assert (lab.project / "left").read_text() == "8000\n"


@pytest.mark.slow
def test_uninstall_lifts_a_hold(lab):
    set_up(lab)
    prime(lab, 92)
    run = lab.headless(work(lab, 1))
    wait_for_holds(lab)
    lab.run(["paced", "uninstall", "--yes"])
    assert run.wait() == 0
    assert "work finished" in run.stdout
