"""The harness itself: what other tests take for granted."""

import json
import os
import re
import shlex

import pytest

from tests.harness import Lab, Step, agent, bash, claude, is_running, wait_until


def test_subagents_play_their_own_scripts_and_cost_what_claude_code_reports(lab):
    lab.account.five_hour.burn_pct, lab.account.five_hour.burn_pct_per_usd = 0, 20
    work = lab.mock.script("work", [Step(tools=[bash("echo x >> marks")], output_tokens=3000)])
    prompt = lab.mock.script("fleet", [Step(tools=[agent(work)] * 3)])

    session = lab.headless(prompt, "--output-format", "json")

    assert session.wait() == 0
    assert (lab.project / "marks").read_text() == "x\n" * 3
    assert len({request.agent_id for request in lab.mock.find(script="work", step=1)}) == 3
    assert {request.session_id for request in lab.mock.requests} == {session.json()["session_id"]}
    cost_usd = sum(request.cost_usd for request in lab.mock.requests)
    assert session.json()["total_cost_usd"] == pytest.approx(cost_usd)
    assert lab.account.five_hour.used_pct == pytest.approx(10 + 20 * cost_usd)


def test_a_status_line_is_given_the_windows(lab):
    show = "import json, sys; print('limits', json.dumps(json.load(sys.stdin).get('rate_limits')))"
    lab.settings(statusLine={"type": "command", "command": shlex.join(["python3", "-c", show])})
    lab.account.five_hour.used_pct = 41.5
    session = lab.terminal(columns=200)

    session.type(lab.mock.script("greet", [Step("Hello from the mock")]))

    session.wait_for("Hello from the mock")
    line = re.compile(r"limits (\{.*\})")
    assert json.loads(line.search(session.wait_for(line))[1]) == {
        "five_hour": {"used_percentage": 41, "resets_at": lab.account.five_hour.resets_at},
        "seven_day": {"used_percentage": 30, "resets_at": lab.account.seven_day.resets_at},
    }
    session.type("/exit")
    assert session.wait() == 0


def test_a_full_window_refuses_requests_until_its_reset(lab_before_mods):
    lab = lab_before_mods
    lab.account.five_hour.used_pct = 100
    assert lab.headless("hello").wait() == 1
    assert {request.status for request in lab.mock.requests} == {429}

    lab.account.five_hour.reset_in(0)

    assert lab.headless("hello").wait() == 0
    assert lab.account.five_hour.used_pct < 1


def test_commands_see_only_loopback_and_keep_their_uid(lab):
    if not lab.network.isolated:
        pytest.skip("this machine allows no network namespace")
    # Some kernels put idle tunnel devices in every namespace, so ask for routes and not for devices.
    look = "echo $(id -u) $(readlink /proc/self/ns/net) $(grep -cv ^Iface /proc/net/route)"
    seen = lab.run(["sh", "-c", look]).stdout.strip()

    uid, namespace, routes = seen.split()
    assert (int(uid), int(routes)) == (os.getuid(), 0)
    assert namespace != os.readlink("/proc/self/ns/net")
    lab.terminal("sh", "-c", look).wait_for(seen)


@pytest.mark.real
def test_a_lab_ends_a_daemon_that_detached_itself():
    daemon = (
        "import fcntl, os, time; os.fork() and os._exit(0); os.setsid(); lock = open('paced.lock', 'w');"
        "fcntl.flock(lock, fcntl.LOCK_EX); print(os.getpid(), file=lock, flush=True); time.sleep(100)"
    )
    with Lab(claude.binary(claude.default_version())) as lab:
        lab.paced_home.mkdir(parents=True)
        (lab.paced_home / "paced.lock").write_text(str(os.getpid()))
        assert lab.daemon_pid() is None  # a live pid is not enough
        lab.run(["python3", "-c", daemon], cwd=lab.paced_home, package_index=True)
        pid = wait_until(lab.daemon_pid)

    wait_until(lambda: not is_running(pid))
    assert not lab.root.exists()
