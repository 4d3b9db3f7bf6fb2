"""paced beside another tool that wraps the status line."""

import json
import os
import random
import shlex
import shutil

import pytest

from paced.install import launcher
from tests.install.machine import payload

MINE = "grep -q session_id && echo mine"
SAVED = "_monitorOriginalStatusLine"


class Monitor:
    """Wraps whatever command is not its own, as usage monitors do, and keeps one saved command in a script."""

    def __init__(self, machine, saves_in_settings=True):
        self.machine, self.saves_in_settings = machine, saves_in_settings
        self.folder = machine.root / "monitor"
        self.command, self.saved = str(self.folder / "line"), None

    def install(self):
        settings = self.machine.read_settings()
        if settings["statusLine"]["command"] == self.command:
            return
        self.folder.mkdir(exist_ok=True)
        self.saved = settings["statusLine"]
        # Ten levels are a loop. Stopping there keeps a failing test from filling the machine.
        runs = 'export DEPTH=$((DEPTH + 1)); [ $DEPTH -lt 10 ] || { echo LOOP; exit; }; input=$(cat); echo "$input"'
        for name, script in (("line", f"{runs} | {self.folder}/saved"), ("saved", self.saved["command"])):
            (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.folder / name).chmod(0o755)
        settings["statusLine"] = {"type": "command", "command": self.command, "refreshInterval": 30}
        self.machine.write_settings(settings | ({SAVED: self.saved} if self.saves_in_settings else {}))

    def remove(self):
        settings = self.machine.read_settings()
        if settings["statusLine"]["command"] == self.command:
            settings.pop(SAVED, None)
            self.machine.write_settings(settings | {"statusLine": self.saved})
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture
def monitor(machine):
    machine.write_settings({"statusLine": {"type": "command", "command": MINE}})
    return Monitor(machine)


def play(machine, monitor, moves):
    """After each move, the user's line must show."""
    actions = {
        "setup": lambda: machine.run("paced", "setup", "--yes"),
        "uninstall": lambda: machine.run("paced", "uninstall", "--yes"),
        "wrap": monitor.install,
        "unwrap": monitor.remove,
    }
    for count, move in enumerate(moves, 1):
        actions[move]()
        assert machine.status_line() == "mine\n", moves[:count]


def finding(machine):
    checks = json.loads(machine.run("paced", "doctor", "--json", code=None).stdout)["checks"]
    return next(check for check in checks if check["name"] == "status line")


def test_doctor_and_setup_see_paced_inside_the_other_tool_and_do_not_wrap_it_again(machine, monitor):
    monitor.saves_in_settings = False
    play(machine, monitor, ["setup", "wrap"])
    assert finding(machine)["state"] == "ok"
    assert "already calls paced" in machine.run("paced", "setup", "--yes").stdout
    assert machine.read_settings()["statusLine"]["command"] == monitor.command
    machine.status_line(77, cost_usd=2)
    assert "77%" in machine.run(machine.launcher, "policy").stdout


def test_after_uninstall_the_other_tool_still_reaches_the_line_and_the_last_uninstall_leaves_nothing(
    machine, monitor
):
    play(machine, monitor, ["setup", "wrap", "uninstall", "uninstall"])
    assert os.listdir(machine.launcher.parent) == ["paced-client"]
    assert str(machine.bin) not in machine.launcher.read_text() and launcher.is_stub(machine.launcher)
    play(machine, monitor, ["unwrap", "uninstall"])
    assert machine.read_settings()["statusLine"]["command"] == MINE
    assert not machine.launcher.parent.exists()


def test_a_loop_ends_at_once_with_the_users_line_and_doctors_advice_mends_it(machine, monitor):
    monitor.saves_in_settings = False
    play(machine, monitor, ["setup", "wrap"])
    around = shlex.join([str(machine.launcher), "bridge", "--wrap", monitor.command])
    machine.write_settings({"statusLine": {"type": "command", "command": around}})
    play(machine, monitor, ["wrap", "setup"])
    found = finding(machine)
    assert found["state"] == "warning" and MINE in found["detail"]
    (monitor.folder / "saved").write_text("#!/bin/sh\n" + found["fix"].partition("saved: ")[2])
    assert machine.status_line() == "mine\n" and finding(machine)["state"] == "ok"


def test_a_loop_that_has_lost_the_users_line_shows_paceds_and_ends_without_python_too(machine, monitor):
    monitor.saves_in_settings = False
    play(machine, monitor, ["wrap", "setup"])
    monitor.install()
    assert "42%" in machine.status_line(42)
    machine.launcher.write_bytes(launcher.render(machine.root / "gone/python", []))
    assert "paced setup" in machine.status_line()


def test_doctor_never_runs_a_projects_status_line(machine):
    machine.run("paced", "setup", "--yes")
    machine.write_settings({"statusLine": {"command": "touch ~/ran"}}, machine.root / ".claude/settings.json")
    assert finding(machine)["state"] == "broken"
    assert not (machine.home / "ran").exists()


def test_a_line_that_fails_for_its_own_reasons_is_not_replaced(machine, monitor):
    play(machine, monitor, ["setup"])
    done = machine.run(machine.launcher, "bridge", "--wrap", "cat /no/such/file", stdin=payload(1, 1), code=1)
    assert done.stdout == ""


@pytest.mark.parametrize(
    "moves",
    [
        "wrap setup unwrap uninstall",
        "wrap setup wrap uninstall unwrap uninstall setup",
        "setup wrap uninstall setup unwrap uninstall",
    ],
)
def test_the_users_line_survives(machine, monitor, moves):
    play(machine, monitor, moves.split())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20, 40))
def test_the_users_line_survives_any_order(machine, monitor, seed):
    play(machine, monitor, random.Random(seed).choices(["setup", "uninstall", "wrap", "unwrap"], k=10))
