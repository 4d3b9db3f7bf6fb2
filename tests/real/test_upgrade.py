"""From 0.1.0, as it was released, to this checkout, while its daemon runs and its sessions are open."""

import json
import re
import time

import pytest

from paced import __version__
from tests.harness import Step, agent, bash, releases, wait_until
from tests.real.scenes import (
    finished_agents,
    fleet,
    kill_daemon,
    move_reset,
    prime,
    sessions_in,
    status,
    wait_for_holds,
    work,
)

pytestmark = pytest.mark.timeout(600)

DEAR = {"output_tokens": 4000}  # about four cents a request
QUIET_S = 4  # a request that lost its hold at the daemon's restart would be sent well within this


@pytest.fixture
def old(lab):
    releases.install(lab, "0.1.0")
    return lab


def upgrade(lab):
    """Returns once the new daemon has had time to send on whatever it was going to."""
    sent = len(lab.mock.requests)
    assert status(lab)["daemon"]["version"] == "0.1.0"
    assert f"from 0.1.0 to {__version__}" in releases.install(lab).stdout
    time.sleep(QUIET_S)
    assert status(lab)["daemon"]["version"] == __version__
    assert lab.mock.requests[sent:] == []


def spent_usd(requests):
    return sum(each.cost_usd for each in requests)


def assert_no_fault(lab):
    checks = lab.run(["paced", "doctor", "--json"], check=False).json()["checks"]
    assert [
        each for each in checks if each["state"] == "broken" or (each["name"] == "faults" and each["fix"])
    ] == []


@pytest.mark.slow
def test_a_held_run_stays_held_through_the_upgrade_and_its_budget_keeps_its_spend(old):
    def steps(request):
        if request.step == 4:
            old.account.five_hour.used_pct = 92
        return Step(tools=[bash("true")], **DEAR)

    run = old.headless(old.mock.script("work", steps), env={"PACED_BUDGET": "$0.50"})
    (before,) = wait_for_holds(old)
    assert before["budget"]["spent_usd"] == pytest.approx(spent_usd(old.mock.requests))

    upgrade(old)
    (after,) = sessions_in(old, "held")
    assert (after["id"], after["budget"]["spent_usd"]) == (before["id"], before["budget"]["spent_usd"])

    old.run(["paced", "release", after["id"]])
    assert run.wait() != 0
    assert "[paced] Stopped" in run.stderr
    assert 0.75 * 0.5 <= spent_usd(old.mock.requests) <= 0.5
    assert_no_fault(old)


@pytest.mark.slow
@pytest.mark.parametrize("client", ["lab", "lab_before_mods"])
@pytest.mark.real
def test_a_held_fleet_sends_nothing_during_the_upgrade_and_finishes_after_the_reset(request, client):
    lab = request.getfixturevalue(client)
    releases.install(lab, "0.1.0")
    window = lab.account.five_hour
    wait = Step(tools=[bash("until [ -e full ]; do sleep 0.2; done")])
    worker = lab.mock.script("work", [wait, *[Step(tools=[bash("true")])] * 3])
    terminal = lab.terminal()  # without mods, only a status line brings readings
    runs = [lab.headless(lab.mock.script("fleet", [Step(tools=[agent(worker)] * 3)])) for _ in range(2)]
    wait_until(lambda: len(lab.mock.find(script="work")) == 6, "every agent to start")
    window.used_pct, window.burn_pct = 93, 0
    terminal.type(work(lab, 1, "first"))
    terminal.wait_for(re.compile(r"5h .*93%"))
    (lab.project / "full").touch()
    wait_for_holds(lab, 2)
    wait_until(lambda: time.time() - lab.mock.requests[-1].at > 3, "every agent to be held")

    upgrade(lab)
    assert len(sessions_in(lab, "held")) == 2
    sent, resets_at = len(lab.mock.find(script="work")), window.reset_in(30)
    # It takes two readings to move a reset, and the status line brings one for a quick run of replies.
    terminal.type(work(lab, 3, "visit", delay_s=1.5))
    terminal.wait_for("visit finished")
    assert [run.wait(150) for run in runs] == [0, 0]
    assert len(finished_agents(lab, 4)) == 6
    assert lab.mock.find(script="work")[sent].at >= resets_at
    assert_no_fault(lab)


@pytest.mark.slow
def test_a_terminal_at_the_reserve_and_a_run_held_by_hand_wait_for_their_release(old):
    prime(old, 82)
    terminal = old.terminal(env={"PACED_PRIORITY": "background", "PACED_RESERVE": "20"})
    terminal.type(work(old, 1, "typed"))
    (typed,) = wait_for_holds(old)
    old.run(["paced", "hold", "--all"])
    run = old.headless(work(old, 1))
    wait_for_holds(old, 2)

    upgrade(old)
    late = old.headless(work(old, 1, "late"))
    wait_for_holds(old, 3)
    assert not any(each.script for each in old.mock.requests)
    old.run(["paced", "release"])
    assert (run.wait(), late.wait()) == (0, 0)
    assert not old.mock.find(script="typed")
    old.run(["paced", "release", typed["id"]])
    terminal.wait_for("typed finished")

    # The open terminal goes on being gated, whichever mod it has by now.
    terminal.type(old.mock.script("again", [Step(tools=[bash("paced hold")]), Step(text="again finished")]))
    wait_for_holds(old)
    terminal.type("/paced go")
    terminal.wait_for("again finished")
    assert_no_fault(old)


@pytest.mark.slow
def test_between_the_new_package_and_its_setup_work_is_held_as_before(old):
    prime(old, 92)
    first = old.headless(work(old, 1))
    wait_for_holds(old)
    releases.install(old, set_up=False)
    second = old.headless(work(old, 1))
    wait_until(lambda: "Held until" in second.stderr or second.returncode is not None, "the second hold")
    assert len(sessions_in(old, "held")) == 2
    assert "paced setup" in old.run(["paced", "doctor"], check=False).stdout

    upgrade(old)
    assert not old.mock.find(script="work")
    old.run(["paced", "release", "--spend"])
    assert (first.wait(), second.wait()) == (0, 0)


@pytest.mark.slow
def test_a_new_mod_that_meets_the_old_daemon_replaces_it_and_is_held(old):
    prime(old, 92)
    first = old.headless(work(old, 1))
    wait_for_holds(old)
    releases.install(old, set_up=False)
    second = old.headless(work(old, 1), "--plugin-dir", old.root / "clone/clients/plugin")
    wait_until(lambda: "Held until" in second.stderr or second.returncode is not None, "the second hold")
    assert status(old)["daemon"]["version"] == __version__
    assert not old.mock.find(script="work")
    old.run(["paced", "release", "--spend"])
    assert (first.wait(), second.wait()) == (0, 0)


@pytest.mark.slow
def test_a_new_mod_with_the_old_package_says_that_it_paces_nothing(old):
    releases.export(None, old.root / "new")
    run = old.headless(work(old, 1), "--plugin-dir", old.root / "new/clients/plugin")
    assert run.wait() == 0
    assert run.stderr.count("is not being paced") == 1


@pytest.mark.slow
def test_what_0_1_0_spent_from_a_pool_while_its_daemon_was_down_still_counts(old):
    prime(old)
    sent = len(old.mock.requests)
    old.run(["paced", "budget", "--pool", "night", "$0.80"])

    def steps(request):
        if request.step == 3:
            kill_daemon(old)
        return Step(tools=[bash("true")] * (request.step < 8), **DEAR)

    assert old.headless(old.mock.script("first", steps), env={"PACED_POOL": "night"}).wait() == 0
    assert old.daemon_pid() is None

    releases.install(old)
    assert old.headless(work(old, 50, **DEAR), env={"PACED_POOL": "night"}).wait() != 0
    assert old.mock.find(script="work")
    assert 0.75 * 0.8 <= spent_usd(old.mock.requests[sent:]) <= 0.8


@pytest.mark.slow
def test_a_new_fleet_lands_at_the_line_on_what_0_1_0_learned(old):
    window = old.account.five_hour
    window.used_pct, window.burn_pct = 55, 0.35
    assert old.headless(fleet(old, 3, 4)).wait() == 0
    upgrade(old)
    assert status(old)["windows"]["five_hour"]["used_pct"] == pytest.approx(window.used_pct, abs=1)

    runs = [old.headless(fleet(old, 4, 7, delay_s=0.2)) for _ in range(4)]
    wait_for_holds(old, 4, timeout_s=150)
    move_reset(old, 15)
    assert [run.wait(200) for run in runs] == [0] * 4
    assert 87 <= max(each.five_hour_pct for each in old.mock.requests) <= 91
    assert len(finished_agents(old, 7)) == 16
    assert not old.mock.find(status=429)
    assert_no_fault(old)


@pytest.mark.slow
def test_a_session_that_0_1_0_began_under_a_budget_is_stopped_when_it_is_resumed(old):
    first = old.headless(work(old, 4, **DEAR), "--output-format", "json", env={"PACED_BUDGET": "$0.50"})
    assert first.wait() == 0
    upgrade(old)
    second = old.headless(work(old, 50, "more", **DEAR), "--resume", first.json()["session_id"])
    assert second.wait() != 0
    assert "[paced] Stopped" in second.stderr
    assert 0.75 * 0.5 <= spent_usd(old.mock.requests) <= 0.5


@pytest.mark.slow
def test_uninstall_restores_the_settings_that_0_1_0_changed(lab):
    file = lab.config_dir / "settings.json"
    mine = json.loads(file.read_text()) | {"statusLine": {"type": "command", "command": "echo 'my own line'"}}
    file.write_text(json.dumps(mine, indent="\t"))
    before = file.read_bytes()
    releases.install(lab, "0.1.0")
    prime(lab)
    upgrade(lab)
    lab.terminal().wait_for("my own line")
    assert_no_fault(lab)

    lab.run(["paced", "uninstall", "--yes"])
    assert file.read_bytes() == before
    assert not list(lab.config_dir.glob("*.bak"))
    assert not (lab.config_dir / "skills").exists()
    assert [each.name for each in (lab.home / ".local/share/paced").iterdir()] == ["venv"]
    assert lab.daemon_pid() is None
