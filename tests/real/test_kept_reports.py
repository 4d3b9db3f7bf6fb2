"""Far from every limit, the mod asks about a request in the same trip as it reports the last one."""

import threading

from tests.harness import Step, wait_until
from tests.real.scenes import set_up, status, wait_for_holds

WARM_UP = 5


def read(lab, **step):
    """A step whose tool is so quick that the report is still kept when it ends."""
    lab.account.five_hour.burn_pct = 0.01
    (lab.project / "note").write_text("x\n")
    return Step(tools=[("Read", {"file_path": str(lab.project / "note")})], **step)


def test_a_hold_and_advice_each_take_effect_at_the_very_next_request(lab):
    set_up(lab)
    is_held = threading.Event()
    steps = [*[read(lab)] * WARM_UP, read(lab, until=is_held), read(lab)]
    run = lab.headless(lab.mock.script("work", steps))
    wait_until(lambda: lab.mock.find(script="work", step=WARM_UP), "the slow reply")
    lab.run(["paced", "hold", "--all"])
    is_held.set()
    wait_for_holds(lab)
    assert not lab.mock.find(script="work", step=WARM_UP + 1)

    lab.account.five_hour.used_pct = 86
    lab.run(["paced", "release", "--all"])
    assert run.wait() == 0
    assert "Checkpoint your progress" in lab.mock.find(script="work", step=WARM_UP + 2)[0].text


def test_a_kept_report_is_sent_when_a_compaction_comes_before_the_next_request(lab):
    set_up(lab)
    is_over = threading.Event()
    steps = [*[read(lab)] * WARM_UP, read(lab, cache_read_tokens=150_000), Step("summary", until=is_over)]
    prompt = lab.mock.script("work", lambda request: steps.pop(0) if steps else None)
    run = lab.headless(prompt, env={"CLAUDE_CODE_AUTO_COMPACT_WINDOW": 100_000})
    wait_until(lambda: not steps, "the compaction")
    try:
        wait_until(lambda: status(lab)["sessions"][0]["in_flight"] == 0, "the report", 10)
    finally:
        is_over.set()
    assert run.wait() == 0
