"""Budgets in a plain `claude`."""

import json
import re

import pytest

from tests.harness import Step, bash, wait_until
from tests.real.scenes import fleet, kill_daemon, prime, set_up, status, work

DEAR = {"output_tokens": 4000}  # about four cents a request


def spent_usd(lab):
    return sum(each.cost_usd for each in lab.mock.requests)


def test_a_headless_run_is_metered_then_stopped_short_of_its_budget(lab):
    set_up(lab)
    run = lab.headless(work(lab, 50, **DEAR), "--effort", "high", env={"PACED_BUDGET": "$0.50"})
    assert run.wait() != 0
    assert run.stderr.startswith("[paced] Stopped")
    assert 0.75 * 0.5 <= spent_usd(lab) <= 0.5
    last = lab.mock.requests[-1]
    assert last.text.count("This task has a budget of $0.50") == 1
    assert "STATUS: COMPLETE" in last.text
    assert list(dict.fromkeys(re.findall(r"\| tier (\w+)", last.text))) == [
        "HIGH",
        "MEDIUM",
        "LOW",
        "CRITICAL",
    ]
    assert set(re.findall(r'"effort": "(\w+)"', json.dumps(last.body))) == {"medium"}
    assert "<total_tokens>" not in json.dumps(last.body["messages"])


def test_effort_is_never_raised_and_the_spend_is_reported(lab):
    set_up(lab)
    run = lab.headless(work(lab, 1), "--effort", "low", env={"PACED_BUDGET": "3$"})
    assert run.wait() == 0
    assert set(re.findall(r'"effort": "(\w+)"', json.dumps(lab.mock.requests[-1].body))) == {"low"}
    assert re.search(r"\[paced\] Spent \$0\.01\d* of \$3\.00", run.stderr)


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"PACED_BUDGET": "10%"}, "does not say which window. Write $3, 10% 5h"),
        ({"PACED_POOL": "nightly"}, "there is no pool named 'nightly'"),
        (
            {"PACED_BUDGET": "10% 5h", "CLAUDE_CODE_OAUTH_TOKEN": None, "ANTHROPIC_API_KEY": "made-up-key"},
            "needs a subscription",
        ),
    ],
)
def test_a_budget_that_cannot_be_used_refuses_the_task(lab, env, reason):
    set_up(lab)
    run = lab.headless(work(lab, 1), env=env)
    assert run.wait() != 0
    assert run.stderr.startswith("[paced] Stopped")
    assert reason in run.stderr
    assert not lab.mock.requests


def test_a_dollar_budget_works_on_an_api_key_and_survives_a_resume(lab):
    set_up(lab)
    key = {"CLAUDE_CODE_OAUTH_TOKEN": None, "ANTHROPIC_API_KEY": "made-up-key"}
    first = lab.headless(work(lab, 3, **DEAR), "--output-format", "json", env=key | {"PACED_BUDGET": "$0.50"})
    assert first.wait() == 0
    second = lab.headless(work(lab, 50, "more", **DEAR), "--resume", first.json()["session_id"], env=key)
    assert second.wait() != 0
    assert lab.mock.find(script="more")
    assert spent_usd(lab) <= 0.5


@pytest.mark.slow
def test_a_budget_holds_when_the_daemon_is_killed_mid_task(lab):
    set_up(lab)
    run = lab.headless(fleet(lab, 5, 50, delay_s=0.3, **DEAR), env={"PACED_BUDGET": "$1.50"})
    wait_until(lambda: spent_usd(lab) > 0.5, "a third of the budget to go")
    kill_daemon(lab)
    assert run.wait(100) != 0
    assert lab.daemon_pid() is None
    assert 0.75 * 1.5 <= spent_usd(lab) <= 1.5


def test_a_share_of_a_window_is_not_used_up_by_a_neighbour(lab):
    set_up(lab)
    window = lab.account.five_hour
    window.burn_pct = 0.35

    def steps(request):
        if request.step == 4:
            window.used_pct += 30  # another device
        return Step(tools=[bash("true")])

    run = lab.headless(lab.mock.script("work", steps), env={"PACED_BUDGET": "10 % 5H"})
    assert run.wait(100) != 0
    assert 7.5 <= 0.35 * len(lab.mock.requests) <= 10.5


@pytest.mark.slow
def test_a_terminals_budget_is_shown_shared_by_follow_ups_and_kept_through_clear(lab):
    set_up(lab)
    prime(lab)
    before_usd = spent_usd(lab)
    terminal = lab.terminal()
    terminal.type(f"/paced budget $0.50 {work(lab, 1, **DEAR)}")
    terminal.wait_for("work finished")
    terminal.wait_for(re.compile(r"Spent \$0\.\d+ of \$0\.50"))
    terminal.wait_for(re.compile(r"tier HIGH · \$0\.\d+ left · budget \$0\.50"))
    assert "This task has a budget" in lab.mock.find(script="work")[-1].text

    terminal.type("/compact")
    terminal.wait_for("Compacted")
    terminal.type(work(lab, 0, "after"))
    terminal.wait_for("after finished")
    assert lab.mock.find(script="after")[-1].text.count("This task has a budget") == 1

    terminal.type("/clear")
    wait_until(lambda: "after finished" not in terminal.screen(), "the screen to clear")
    terminal.type(work(lab, 50, "more", **DEAR))
    terminal.wait_for("[paced] Stopped")
    (budget,) = [each["budget"] for each in status(lab)["sessions"] if each["state"] == "stopped"]
    assert budget["spent_usd"] == pytest.approx(spent_usd(lab) - before_usd)  # titles and the compaction too
    assert budget["spent_usd"] <= 0.5

    sent = len(lab.mock.requests)
    terminal.type(work(lab, 0, "refused"))
    wait_until(lambda: terminal.screen().count("[paced] Stopped") == 2, "the prompt to be turned away")
    assert len(lab.mock.requests) == sent
    terminal.key("C-u")
    terminal.type("/paced budget off")
    terminal.wait_for("No budget is set")
    terminal.type(work(lab, 0, "free"))
    terminal.wait_for("free finished")
