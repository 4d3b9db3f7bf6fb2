"""What the model reads last about its budget is what is true, whatever has become of the conversation."""

import re

import pytest

from tests.harness import Step, agent, bash, wait_until
from tests.real.scenes import set_up, status, work


def last_word(request):
    return re.findall(r"\[budget\] (?:spent.*?tier \w+|The budget has been removed)", request.text)[-1]


@pytest.mark.parametrize(("budget", "word"), [("$20", "$20.00 left"), ("off", "has been removed")])
def test_a_meter_from_an_interrupted_turn_gives_way_to_the_next_budget(lab, budget, word):
    session = set_up(lab).host(env={"PACED_BUDGET": "$0.30"})
    dear = Step(tools=[bash("touch begun; sleep 30")], output_tokens=20_000)
    session.send(lab.mock.script("dear", [dear]), human=True)
    wait_until(lambda: (lab.project / "begun").exists() and status(lab)["sessions"][0]["in_flight"] == 0)
    session.interrupt()
    session.result()
    for prompt in (f"/paced budget {budget}", work(lab, 1)):
        session.send(prompt, human=True)
        session.result()
    first, second = lab.mock.find(script="work")
    assert "tier CRITICAL" in first.text and word in last_word(first)
    assert second.text.count("has been removed") == (budget == "off")


def test_a_parent_hears_that_its_subagent_has_lowered_the_tier(lab):
    set_up(lab)
    worker = agent(work(lab, 14, output_tokens=5000), run_in_background=False)
    prompt = lab.mock.script("boss", [Step(tools=[worker]), Step(tools=[bash("sleep 0.5")])])
    assert lab.headless(prompt, env={"PACED_BUDGET": "$2"}).wait() == 0
    _, second, third = lab.mock.find(script="boss")
    assert last_word(second).endswith("tier MEDIUM")
    assert third.text.count("[budget] spent") == second.text.count("[budget] spent") + 1


def test_the_first_request_after_a_compaction_has_the_protocol_once(lab):
    set_up(lab)
    step = Step(tools=[bash("true")])
    steps = [step, Step(tools=step.tools, cache_read_tokens=150_000), Step("RUN:work"), step]
    prompt = lab.mock.script("work", lambda request: steps.pop(0) if steps else None)
    env = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": 100_000, "PACED_BUDGET": "$50"}
    assert lab.headless(prompt, env=env).wait() == 0
    *_, summary, first, second = lab.mock.find(script="work")
    assert "Respond with TEXT ONLY" in summary.text
    assert [each.text.count("This task has a budget") for each in (first, second)] == [1, 1]


def test_advice_is_given_again_after_a_rewind(lab):
    set_up(lab).account.five_hour.used_pct = 94
    terminal = lab.terminal()
    terminal.type(work(lab, 1, "one"))
    terminal.wait_for("one finished")
    terminal.type("/rewind")
    terminal.wait_for("(current)")
    terminal.key("Up", "Enter")
    terminal.wait_for("Restore conversation")
    terminal.key("Enter")
    terminal.wait_for_input("❯ RUN:one")
    # The box is drawn before it takes keys, so the first press may be lost.
    wait_until(lambda: terminal.key("C-e", "C-u") or "RUN:one" not in terminal.screen(), "an empty input box")
    terminal.type(work(lab, 1, "two"))
    terminal.wait_for("two finished")
    last = lab.mock.find(script="two")[-1]
    assert "RUN:one" not in last.text and last.text.count("Wrap up:") == 1
