"""The service manager owns paced's units. The same promises hold for systemd and for launchd."""

import json
import os
import plistlib
import shlex
import signal
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from paced import cli
from paced.doctor import wiring
from paced.install import layout, service, setup, uninstall, units
from paced.install.units import DAEMON, UNITS, Unit
from paced.store import files
from tests.harness import is_running, need, wait_until
from tests.harness.processes import kill_all, lock_holder

linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
START = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})


class StandIn:
    def __init__(self, machine, program, home=None):
        self.machine, self.program, self.folder = machine, program, machine.root / "manager"
        self.home = home or machine.home
        self.folder.mkdir()
        self.come_into_reach()

    def come_into_reach(self):
        script = Path(__file__).with_name("managers.py")
        argv = [sys.executable, "-IS", script, self.folder, self.home, self.program]
        self.machine.program(self.program, f'exec {shlex.join(map(str, argv))} "$@"')

    def send(self, verb, unit=DAEMON):
        if self.program == "systemctl":
            self.machine.run("systemctl", "--user", verb, f"{unit.name}.service")
        else:
            self.machine.run("launchctl", verb, f"gui/{os.getuid()}/local.{unit.name}")

    def pid(self, unit=DAEMON):
        name = f"{unit.name}.service" if self.program == "systemctl" else f"local.{unit.name}"
        file = self.folder / f"{name}.pid"
        return int((file.exists() and file.read_text()) or 0) or None

    def pids(self):
        return [int(text) for file in self.folder.glob("*.pid") if (text := file.read_text())]

    def crash(self, unit=DAEMON):
        os.kill(self.pid(unit), signal.SIGKILL)
        wait_until(lambda: not self.pid(unit))

    def owns_the_daemon(self):
        return self.pid() and self.pid() == self.machine.daemon_pid()


@pytest.fixture(params=[pytest.param("systemctl", marks=linux), "launchctl"])
def manager(request, here, monkeypatch):
    """launchd serves only an account's own home, so commands run in this process, where that can be faked."""
    monkeypatch.setattr(service, "_account_home", lambda: here.home)
    manager = StandIn(here, request.param)
    yield manager
    kill_all(manager.pids)


def paced(*arguments):
    done = CliRunner().invoke(cli.paced, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def diagnosis():
    finding = wiring.check_service(None)
    return f"{finding.state}: {finding.detail}"


@linux
@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
@pytest.mark.parametrize("folder", ["plain", "a b 100%", 'it\'s "$HOME" \\ é'])
def test_systemd_accepts_the_unit(here, monkeypatch, folder, unit):
    python = here.root / folder / "python"
    files.replace_link(python, Path(sys.executable))
    monkeypatch.setattr(layout, "interpreter", lambda: python)
    monkeypatch.setenv("PACED_HOME", str(python.parent))
    analyze = need("systemd-analyze")
    systemd = service.Systemd(here.root, int(here.run(analyze, "--version").stdout.split()[1]))
    file = systemd.file(unit)
    files.replace(file, systemd.render(unit), 0o644)
    assert systemd.state_folder(unit) == str(python.parent)
    verify = [analyze, "--user", "--recursive-errors=no", "verify", file]
    env = {"XDG_RUNTIME_DIR": here.root}
    assert file.name not in here.run(*verify, env=env).stderr
    file.write_text(file.read_text().replace("\nRestart=", "\nRestrat="))
    here.run(*verify, env=env, code=1)


def test_the_agent_is_a_plist_that_names_itself_and_carries_the_users_paths(here, monkeypatch):
    monkeypatch.setenv("PACED_CONFIG", "~/<a&b>.toml")
    for unit in UNITS:
        agent = plistlib.loads(service.Launchd().render(unit))
        assert service.Launchd().file(unit).name == agent["Label"] + ".plist"
        assert agent["ProgramArguments"][:4] == [str(layout.interpreter()), "-I", "-m", "paced"]
        assert agent["EnvironmentVariables"]["PACED_CONFIG"] == f"{here.home}/<a&b>.toml"


def test_launchd_is_used_only_from_the_accounts_own_home(here, monkeypatch):
    here.program("launchctl", "exit 0")
    assert service.find() is None
    monkeypatch.setattr(service, "_account_home", lambda: here.home)
    assert service.find() == service.Launchd()


def test_the_service_runs_with_the_users_paths_and_uninstall_removes_it(here, manager, monkeypatch):
    state = here.root / "my state"
    monkeypatch.setenv("PACED_HOME", str(state))
    before = here.tree()
    paced("setup", "--yes")
    assert lock_holder(state / "paced.lock") == manager.pid()
    assert "already set up" in paced("setup", "--yes")
    assert diagnosis().startswith("ok")
    monkeypatch.setenv("PACED_HOME", str(here.root / "another"))
    assert not service.start(DAEMON)
    monkeypatch.setenv("PACED_HOME", str(state))
    paced("uninstall", "--yes")
    assert not manager.pids()
    assert here.tree() == before


def test_a_dead_service_is_reported_and_a_session_starts_it_during_the_restart_delay(here, manager):
    paced("setup", "--yes")
    manager.crash()
    assert diagnosis().startswith("broken") and "has failed" in diagnosis()
    if manager.program == "systemctl":
        here.run(here.launcher, "hook", "--start", stdin=START)
    else:
        paced("serve", "--on-demand")
    pid = wait_until(lambda: manager.owns_the_daemon() and manager.pid())
    manager.send("delay-ends")
    assert service.start(DAEMON)
    assert manager.pid() == pid and diagnosis().startswith("ok")


def test_setup_replaces_a_daemon_that_runs_beside_a_dead_service(here, manager):
    paced("setup", "--yes")
    manager.crash()
    here.program(manager.program, "exit 1")
    loose = here.start_daemon()
    manager.come_into_reach()
    assert diagnosis().startswith(f"warning: The daemon (pid {loose}) runs outside")
    assert "Restart the daemon under" in paced("setup", "--yes")
    assert manager.owns_the_daemon() and not is_running(loose)


def test_the_service_takes_over_from_a_daemon_that_a_session_started_out_of_its_reach(here, manager):
    paced("setup", "--yes")
    manager.crash()
    here.program(manager.program, "exit 1")
    here.start_daemon()
    manager.come_into_reach()
    manager.send("delay-ends")
    wait_until(manager.owns_the_daemon)


def test_a_disabled_service_is_left_so_by_sessions_and_enabled_by_setup(here, manager):
    paced("setup", "--yes")
    service.find().stop(DAEMON)
    manager.send("disable")
    assert "not enabled" in diagnosis()
    assert not service.start(DAEMON)
    paced("setup", "--yes")
    assert manager.owns_the_daemon()


def test_every_unit_is_installed_checked_upgraded_and_removed_alike(here, manager, monkeypatch):
    extra, shipped = Unit("extra", "extra program"), layout.shipped
    templates = {name: shipped(name) for name in ("systemd", "launchd")}
    for name, folder in templates.items():
        for file in folder.iterdir():
            files.replace(here.root / name / file.name, file.read_bytes())
    command = ["/bin/sleep", "600"]
    files.replace(
        here.root / "systemd/extra.service", b"ExecStart=/bin/sleep 600\nEnvironment=@ENVIRONMENT@\n"
    )
    files.replace(here.root / "launchd/local.extra.plist", plistlib.dumps({"ProgramArguments": command}))
    monkeypatch.setattr(
        layout, "shipped", lambda name: here.root / name if name in templates else shipped(name)
    )
    for module in (units, service, setup, uninstall, wiring):
        monkeypatch.setattr(module, "UNITS", (*UNITS, extra))
    before = here.tree()
    paced("setup", "--yes")
    manager.crash(extra)
    assert diagnosis().startswith("broken: The extra program's")
    assert service.start(extra)
    old = {manager.pid(), manager.pid(extra)}
    monkeypatch.setattr(layout, "source_digest", lambda: "a new build")
    paced("setup", "--yes")
    assert manager.owns_the_daemon() and manager.pid(extra) and not old & set(manager.pids())
    paced("uninstall", "--yes")
    assert not manager.pids() and here.tree() == before


@linux
def test_the_manager_of_another_home_is_left_alone(machine):
    manager = StandIn(machine, "systemctl", "/home/real")
    assert "no service is installed" in machine.run("paced", "setup", "--yes").stdout
    assert machine.start_daemon()
    machine.run("paced", "uninstall", "--yes")
    assert set((manager.folder / "verbs").read_text().split()) == {"show-environment"}


def test_uninstall_removes_the_unit_when_its_manager_is_out_of_reach(here, manager):
    before = here.tree()
    paced("setup", "--yes")
    here.program(manager.program, "exit 1")
    paced("uninstall", "--yes")
    assert here.tree() == before
    assert here.daemon_pid() is None
