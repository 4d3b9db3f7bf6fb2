import json
import plistlib
import shlex
import sys
from pathlib import Path

import pytest

from paced.install import layout, service
from paced.store import files
from tests.harness import need
from tests.harness.processes import lock_holder

linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")


def add_systemd(machine, home):
    stand_in = [sys.executable, Path(__file__).with_name("systemctl.py"), machine.root, home]
    machine.program("systemctl", f'exec {shlex.join(map(str, stand_in))} "$@"')


def verbs(machine):
    return (machine.root / "systemctl.log").read_text().split()


@linux
@pytest.mark.parametrize("folder", ["plain", "a b 100%", 'it\'s "$HOME" \\ é'])
def test_systemd_accepts_the_unit(here, monkeypatch, folder):
    python = here.root / folder / "python"
    files.replace_link(python, Path(sys.executable))
    monkeypatch.setattr(layout, "interpreter", lambda: python)
    monkeypatch.setenv("PACED_HOME", str(python.parent))
    unit = here.root / "paced.service"
    unit.write_bytes(service.Systemd(here.home).render())
    verify = [need("systemd-analyze"), "--user", "--recursive-errors=no", "verify", unit]
    env = {"XDG_RUNTIME_DIR": here.root}
    assert "paced.service" not in here.run(*verify, env=env).stderr
    assert {"Type=notify", "NoNewPrivileges=yes"} <= set(unit.read_text().splitlines())
    unit.write_text(unit.read_text().replace("NoNewPrivileges", "NoNewPrivilege"))
    here.run(*verify, env=env, code=1)


def test_the_agent_is_a_plist_that_names_itself_and_carries_the_users_paths(here, monkeypatch):
    monkeypatch.setenv("PACED_CONFIG", "~/<a&b>.toml")
    agent = plistlib.loads(service.Launchd().render())
    assert service.Launchd().file.name == agent["Label"] + ".plist"
    assert agent["ProgramArguments"] == [str(layout.interpreter()), "-I", "-m", "paced", "serve"]
    assert agent["EnvironmentVariables"] == {"PACED_CONFIG": f"{here.home}/<a&b>.toml"}
    assert agent["KeepAlive"] == {"SuccessfulExit": False}


def test_launchd_is_used_only_from_the_accounts_own_home(here, monkeypatch):
    here.program("launchctl", "exit 0")
    assert service.find() is None
    monkeypatch.setattr(service, "_account_home", lambda: here.home)
    assert service.find() == service.Launchd()


@linux
def test_the_service_runs_with_the_users_paths_and_uninstall_removes_it(machine):
    add_systemd(machine, machine.home)
    env = {"PACED_HOME": machine.root / "my state"}
    before = machine.tree()
    machine.run("paced", "setup", "--yes", env=env)
    pid = int((machine.root / "service.pid").read_text())
    assert lock_holder(env["PACED_HOME"] / "paced.lock") == pid
    assert "already set up" in machine.run("paced", "setup", "--yes", env=env).stdout
    checks = json.loads(machine.run("paced", "doctor", "--json", env=env).stdout)["checks"]
    assert {check["name"]: check["state"] for check in checks}["service"] == "ok"
    machine.run("paced", "uninstall", "--yes", env=env)
    assert lock_holder(env["PACED_HOME"] / "paced.lock") is None
    assert not (machine.root / "enabled").exists()
    assert machine.tree() == before


@linux
def test_a_running_daemon_is_kept_and_the_service_waits_for_the_next_login(machine):
    add_systemd(machine, machine.home)
    pid = machine.start_daemon()
    machine.run("paced", "setup", "--yes")
    assert "enable" in verbs(machine) and "restart" not in verbs(machine)
    assert machine.daemon_pid() == pid


@linux
def test_the_manager_of_another_home_is_left_alone(machine):
    add_systemd(machine, "/home/real")
    assert "no service is installed" in machine.run("paced", "setup", "--yes").stdout
    machine.run("paced", "uninstall", "--yes")
    assert set(verbs(machine)) == {"show-environment"}


@linux
def test_uninstall_removes_the_unit_when_its_manager_is_out_of_reach(machine):
    add_systemd(machine, machine.home)
    before = machine.tree()
    machine.run("paced", "setup", "--yes")
    machine.program("systemctl", "exit 1")
    machine.run("paced", "uninstall", "--yes")
    assert machine.tree() == before
    assert machine.daemon_pid() is None
