import json
import os
import signal
import time

import pytest

from paced.cli.asking import ask_status
from paced.doctor import answer
from paced.install import launcher
from paced_client import api, wire
from tests.harness import wait_until


@pytest.fixture
def installed(machine):
    machine.program("claude", "echo '2.1.358 (Claude Code)'")
    machine.run("paced", "setup", "--yes")
    return machine


def faults(machine, **options):
    """What is not ok, by name. The exit code must agree."""
    done = machine.run("paced", "doctor", "--json", code=None, **options)
    report = json.loads(done.stdout)
    found = {check["name"]: check for check in report["checks"] if check["state"] != "ok"}
    is_broken = any(check["state"] == "broken" for check in found.values())
    assert (done.returncode, report["ok"]) == (is_broken, not is_broken)
    assert all(check["fix"] for check in found.values())
    return {name: f"{check['state']}: {check['detail']} {check['fix']}" for name, check in found.items()}


def test_a_fresh_install_has_only_warnings_and_a_fed_one_has_none(installed):
    found = faults(installed)
    assert found.keys() == {"daemon", "reading"}
    assert found["reading"].startswith("warning: No reading has arrived")
    installed.start_daemon()
    installed.status_line()
    assert faults(installed) == {}


def test_readings_under_another_folder_or_machine_point_to_paced_account(installed):
    installed.status_line()
    assert "PACED_ACCOUNT" in faults(installed, env={"CLAUDE_CONFIG_DIR": "~/work"})["reading"]


def test_before_setup_it_says_to_run_setup(machine):
    said = machine.run("paced", "doctor", code=1).stdout
    assert said.count("Fix: Run `paced setup`.") == 3


def write(name, content):
    def damage(machine):
        machine.write_settings(content, machine.home / name)

    return damage


def lose_interpreter(machine):
    machine.launcher.write_bytes(launcher.render(machine.root / "gone/python", []))


PROJECT, LOCAL = "project/.claude/settings.json", "project/.claude/settings.local.json"
STATE = ".local/state/paced"


@pytest.mark.parametrize(
    ("damage", "name", "state", "words"),
    [
        (write(".claude/settings.json", {}), "status line", "broken", "has no statusLine"),
        (write(".claude/settings.json", "{,}"), "settings", "broken", "line 1"),
        (write(PROJECT, {"statusLine": {"command": "date"}}), "status line", "broken", "bridge --wrap date"),
        (write(LOCAL, {"disableAllHooks": True}), "settings", "broken", LOCAL),
        (write(PROJECT, {"env": {"PACED_OFF": "1"}}), "settings", "broken", "PACED_OFF"),
        (lambda machine: machine.env.update(PACED_OFF="1"), "settings", "broken", "unset PACED_OFF"),
        (lose_interpreter, "launcher", "broken", "its Python"),
        (write(LOCAL, {"enabledPlugins": {"paced@skills-dir": False}}), "plugin", "broken", "plugin enable"),
        (write(".local/share/paced/plugin/hooks/old.ts", ""), "plugin", "broken", "paced setup"),
        (lambda machine: machine.program("claude", "echo 2.1.287"), "claude code", "warning", "2.1.288"),
        (write(".config/paced/config.toml", "reserve_pct = 140"), "config", "broken", "reserve_pct is 140"),
        (write(".config/paced/config.toml", "work_hours = Mon"), "config", "broken", 'key = "text"'),
        (write(f"{STATE}/state.json", '{"form'), "state file", "broken", "damaged"),
        (write(f"{STATE}/state.json", {"format": 99}), "state file", "broken", "Upgrade paced"),
        (write(f"{STATE}/client-fault.txt", "hook: KeyError\n"), "faults", "warning", "KeyError"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_is_named_with_its_fix(installed, damage, name, state, words):
    (installed.home / "project").mkdir()
    damage(installed)
    before = installed.tree()
    found = faults(installed, cwd=installed.home / "project")[name]
    assert found.startswith(state) and words in found
    assert installed.tree() == before


def test_a_stalled_daemon_is_told_from_a_dead_one(installed):
    pid = installed.start_daemon()
    os.kill(pid, signal.SIGSTOP)
    assert faults(installed)["daemon"].startswith(f"broken: It is running as pid {pid}, but has stalled")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: installed.daemon_pid() is None)
    assert faults(installed)["daemon"].startswith("warning: It is not running")


def test_a_blocked_socket_is_put_down_to_the_sandbox(here, monkeypatch):
    def blocked(method, params):
        raise PermissionError

    monkeypatch.setattr(api, "ask_daemon", blocked)
    monkeypatch.setattr(wire, "ask_daemon", blocked)
    finding = answer.check_daemon(ask_status())
    assert finding.state == "warning" and "sandbox" in finding.detail


def test_an_old_reading_is_reported_with_its_age(installed):
    installed.status_line()
    found = faults(installed, env={"PACED_NOW": time.time() + 3600})
    assert found["reading"].startswith("warning: The last reading is 1h0")


def test_unmetered_sessions_and_the_daemons_faults_are_reported(installed):
    installed.write_settings("torn", installed.paced_home / "state.json")
    headless = {"CLAUDE_CODE_SESSION_ATTENDED": 0, "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "nightly"})
    installed.run(installed.launcher, "hook", "--start", stdin=event, env=headless)
    found = faults(installed)
    assert "nightly" in found["sessions"]
    assert "set aside" in found["faults"]
