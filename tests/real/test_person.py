"""paced is never in the person's way, on any host."""

import re
import shlex
import time

import pytest

from paced.jobs import launch
from tests.harness import DESKTOP, SDK_APP, VS_CODE, Step, bash, wait_until
from tests.harness.lab import TOKEN
from tests.real.scenes import answer_a_late_dialog, prime, sessions_in, set_up, status, wait_for_holds, work


def child(prompt):
    return f"CLAUDE_CODE_OAUTH_TOKEN={TOKEN} claude -p {shlex.quote(prompt)} </dev/null"


def test_a_git_hook_that_calls_claude_is_answered_past_the_line(lab):
    prime(set_up(lab), 95)
    lab.run(["git", "init", "-q"])
    hook = lab.project / ".git/hooks/prepare-commit-msg"
    hook.write_text(f'#!/bin/sh\nclaude -p {work(lab, 0)} >"$1"\n')
    hook.chmod(0o755)
    commit = lab.terminal(
        "git", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", "-"
    )
    assert commit.wait() == 0
    assert "work finished" in lab.run(["git", "log"]).stdout


def test_a_loop_of_errands_stops_short_of_draining_the_reserve(lab):
    set_up(lab, "max_wait_s = 0")
    lab.account.five_hour.burn_pct = 0.5
    prime(lab, 90.5)
    loop = lab.terminal("sh", "-c", f"while claude -p {work(lab, 0)} </dev/null; do :; done")
    loop.wait(100)
    assert len(lab.mock.find(script="work")) >= 3 and lab.account.five_hour.used_pct <= 95
    assert "PACED_PRIORITY=foreground" in loop.screen(history=True).replace("\n", "")
    assert sessions_in(lab, "stopped") == []


@pytest.mark.parametrize("through", ["SessionStart", "Stop", "UserPromptSubmit", "Bash", "!"])
def test_a_claude_that_the_persons_session_waits_for_is_answered(lab, through):
    command = child(work(lab, 4, "inner"))
    if through not in ("Bash", "!"):
        once = f'[ -n "$INNER" ] || INNER=1 {command} >/dev/null'
        lab.settings(hooks={through: [{"hooks": [{"type": "command", "command": once}]}]})
    set_up(lab).account.five_hour.used_pct = 92
    terminal = lab.terminal()
    if through == "!":
        terminal.key("!")
        terminal.wait_for_input("!")
    outer = lab.mock.script("outer", [Step(tools=[bash(command)] if through == "Bash" else ())])
    terminal.type(command if through == "!" else outer)
    wait_until(lambda: lab.mock.find(script="inner", step=4), "the inner run's last request")


@pytest.mark.slow
def test_answering_a_dialog_and_typing_are_a_person(lab):
    terminal = answer_a_late_dialog(lab)
    terminal.key("x")
    wait_until(lambda: lab.mock.find(script="ask", step=2), "the request after the typing", 10)


def test_an_sdk_chat_with_marked_prompts_is_answered_and_a_program_is_not(lab):
    set_up(lab)
    lab.account.seven_day.used_pct = 91
    prime(lab, 92)
    chat, program = lab.host(SDK_APP), lab.host(SDK_APP)
    chat.send(work(lab, 2), human=True)
    program.send(work(lab, 2, "program"))
    assert chat.result()["result"] == "work finished"
    assert program.process.wait() != 0 and not lab.mock.find(script="program")


@pytest.mark.parametrize("host", [VS_CODE, DESKTOP])
def test_an_editors_unmarked_prompts_are_a_persons(lab, host):
    prime(set_up(lab, "foreground_s = 2"), 92)
    chat = lab.host(host)
    for number in range(3):
        chat.send(work(lab, 0, f"turn{number}"))
        assert chat.result()["result"] == f"turn{number} finished"
        time.sleep(1.2)


@pytest.mark.parametrize("way", ["dialog", "message", "release"])
def test_each_way_out_of_an_editors_hold_works(lab, way):
    prime(set_up(lab, "foreground_s = 2"), 92)
    chat = lab.host(VS_CODE)
    chat.send(lab.mock.script("work", [Step(tools=[bash("sleep 3")]), Step(text="work finished")]))
    (held,) = wait_for_holds(lab)
    chat.wait_for("stop this turn and send a message")
    assert not any(each in chat.process.stdout for each in ("/paced go", "type a prompt"))
    if way == "dialog":
        chat.choose("Go on now")
    elif way == "message":
        chat.interrupt()
        chat.result()
        chat.send(work(lab, 0))
    else:
        chat.choose("Keep waiting")
        time.sleep(1)
        assert sessions_in(lab, "held")
        lab.run(["paced", "release", held["id"][:8]])
    assert chat.result()["result"] == "work finished"


def test_a_spent_budget_ends_an_editors_turn_and_not_its_session(lab):
    set_up(lab)
    chat = lab.host(VS_CODE, env={"PACED_BUDGET": "$0.05"})
    chat.send(work(lab, 20))
    assert "[paced] Stopped" in chat.result()["result"]
    time.sleep(1)
    assert chat.process.returncode is None and chat.close() == 0


def spent_usd(lab):
    return sum(each.cost_usd for each in lab.mock.requests)


def test_a_run_that_a_session_starts_shares_its_budget(lab):
    set_up(lab)
    outer = lab.mock.script("outer", [Step(tools=[bash(child(work(lab, 30)))])] * 3)
    assert lab.headless(outer, env={"PACED_BUDGET": "$0.10"}).wait() != 0
    assert 0.07 <= spent_usd(lab) <= 0.10


@pytest.mark.parametrize(("outer", "inner"), [("-p", "--bg"), ("--bg", "-p")])
def test_a_budget_is_shared_into_and_out_of_a_background_session(lab, outer, inner):
    set_up(lab)
    command = f"CLAUDE_CODE_OAUTH_TOKEN={TOKEN} claude {inner} {work(lab, 30)} </dev/null"
    prompt = lab.mock.script("outer", [Step(tools=[bash(command)])])
    lab.start(["claude", outer, prompt], env={"PACED_BUDGET": "$0.05"})
    wait_until(lambda: sessions_in(lab, "stopped"), "a stop")
    assert lab.mock.find(script="work")
    assert sum(each.cost_usd for each in lab.mock.requests if each.script) <= 0.05


@pytest.mark.parametrize("again", [None, "$0.05"])
def test_a_fork_keeps_the_budget_that_it_came_from(lab, again):
    set_up(lab)
    assert lab.headless(work(lab, 30), env={"PACED_BUDGET": "$0.05"}).wait() != 0
    (stopped,) = sessions_in(lab, "stopped")
    fork = lab.headless("RUN:work", "--resume", stopped["id"], "--fork-session", env={"PACED_BUDGET": again})
    assert fork.wait() != 0 and spent_usd(lab) <= 0.05


def test_a_background_sessions_budget_reaches_no_later_one(lab):
    set_up(lab)
    lab.run(["claude", "--bg", work(lab, 30, "first")], env={"PACED_BUDGET": "$0.05"})
    wait_until(lambda: sessions_in(lab, "stopped"), "the first to stop")
    lab.run(["claude", "--bg", work(lab, 12, "second")])
    wait_until(lambda: lab.mock.find(script="second", step=12), "the second to finish")
    assert sum(each["budget"] is not None for each in status(lab)["sessions"]) == 1


def test_a_background_session_that_is_off_leaves_later_ones_paced(lab):
    set_up(lab).run(["paced", "hold"])
    lab.run(["claude", "--bg", work(lab, 1, "first")], env={"PACED_OFF": "1"})
    wait_until(lambda: lab.mock.find(script="first", step=1), "the first to finish")
    lab.run(["claude", "--bg", work(lab, 1, "second")])
    wait_until(lambda: any(each["waiting"] for each in status(lab)["sessions"]), "the second to be held")
    assert lab.mock.find(script="second") == []


def test_none_of_a_background_sessions_terms_reaches_a_later_one_or_its_children(lab):
    prime(set_up(lab), 60)
    terms = dict.fromkeys(launch.TERMS, "1") | {"PACED_RESERVE": "50", "PACED_AT_RESERVE": "stop"}
    terms |= {"PACED_PRIORITY": "background", "PACED_BUDGET": "$9", "PACED_UNTIL": "2000000000"}
    lab.run(["claude", "--bg", work(lab, 30, "first")], env=terms)
    wait_until(lambda: sessions_in(lab, "stopped"), "the first to stop")
    lab.run(["claude", "--bg", lab.mock.script("second", [Step(tools=[bash("env >seen")])])])
    wait_until(lambda: lab.mock.find(script="second", step=1), "the second to finish")
    assert not set(re.findall(r"(?m)^PACED_\w+", (lab.project / "seen").read_text())) & terms.keys()


def test_pools_with_long_names_stay_apart_and_a_job_reports_its_own_spend(lab):
    set_up(lab)
    first, second = ("p" * 70 + end for end in "ab")
    said = []
    for pool in (first, second, first):
        run = lab.headless(work(lab, 1), env={"PACED_POOL": pool, "PACED_BUDGET": "$100"})
        assert run.wait() == 0
        said += re.findall(r"Spent (\S+)\. Its pool has spent (\S+) of", run.stderr)
    assert said == [("$0.013", "$0.013"), ("$0.013", "$0.013"), ("$0.013", "$0.026")]
    # Nothing has been learned yet of what a dollar is in points, so no guess about the windows sets the tier.
    assert all("| tier HIGH" in each.text for each in lab.mock.find(script="work", step=1))


def test_a_hold_by_hand_outlasts_the_longest_wait(lab):
    set_up(lab, "max_wait_s = 0").run(["paced", "hold"])
    run = lab.headless(work(lab, 0))
    wait_until(lambda: "Held until released" in run.stderr, "the notice")
    lab.run(["paced", "release"])
    assert run.wait() == 0
