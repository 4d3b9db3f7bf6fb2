"""paced under a real systemd, for a user who is not root."""

import json
import time

import pytest

from tests.harness import wait_until
from tests.real.scenes import work

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def status(guest):
    return guest.run("paced status --json").json()


def service_finding(guest):
    checks = guest.run("paced doctor --json", check=False).json()["checks"]
    return next(f"{check['state']}: {check['detail']}" for check in checks if check["name"] == "service")


def owned_daemon(guest):
    """The pid of the daemon that answers, if it is the unit's."""
    daemon = status(guest)["daemon"]
    return daemon and daemon["pid"] == int(guest.unit()["MainPID"]) and daemon["pid"]


def crash(guest):
    guest.run("systemctl --user kill --signal KILL paced")


def test_the_unit_owns_the_daemon_from_install_to_uninstall(lab, guest):
    settings = (guest.home / ".claude/settings.json").read_bytes()
    with guest.logged_in():
        guest.install()
        assert owned_daemon(guest) and service_finding(guest).startswith("ok")
    guest.reboot()

    with guest.logged_in():
        first = wait_until(lambda: owned_daemon(guest), "the login to start the daemon")
        crash(guest)
        wait_until(lambda: owned_daemon(guest) not in (None, False, first), "the restart")

        # A delay that outlasts the test shows that it is the session that starts the unit.
        drop_in = ".config/systemd/user/paced.service.d/delay.conf"
        guest.write(drop_in, "[Service]\nRestartSec=3600\nRestartMaxDelaySec=3600\n")
        guest.run("systemctl --user daemon-reload")
        crash(guest)
        wait_until(lambda: guest.unit()["SubState"] == "auto-restart")
        assert service_finding(guest).startswith("broken")
        lab.account.five_hour.used_pct = 95
        # As under cron, which does not say where the manager is.
        guest.run("unset XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS; PACED_PRIORITY=foreground claude -p hello")
        old = owned_daemon(guest)
        assert old and service_finding(guest).startswith("ok")

        held = guest.start(f"PACED_PRIORITY=background claude -p '{work(lab, 2)}'")
        wait_until(lambda: "held" in [each["state"] for each in status(guest)["sessions"]], "the hold")
        sent = len(lab.mock.find(script="work"))
        guest.run("echo '# a later commit' >> ~/paced/paced/__init__.py")
        assert "Restart the daemon" in guest.install().stdout
        assert owned_daemon(guest) not in (None, False, old)
        time.sleep(3)  # long enough for a hold that had been lost to send its request
        assert held.returncode is None and len(lab.mock.find(script="work")) == sent

        guest.run("paced uninstall --yes")
        assert held.wait() == 0 and "work finished" in held.stdout
        assert guest.run("systemctl --user list-units --all --no-legend 'paced*'").stdout == ""
        assert guest.as_root("pgrep -f 'm pace[d]'", check=False).stdout == ""
        assert (guest.home / ".claude/settings.json").read_bytes() == settings


def test_without_its_python_paced_says_so_and_backs_off_until_it_is_installed_again(lab, guest):
    guest.write(
        ".claude/settings.json", json.dumps({"statusLine": {"type": "command", "command": "echo mine"}})
    )
    with guest.logged_in():
        guest.install()
        guest.run("ln -sf /gone/python3 ~/.local/share/paced/venv/bin/python3")
        crash(guest)
        crashed_at = time.monotonic()
        notices = [guest.run("claude -p hello 2>&1 | cat").stdout.count("paced cannot run") for _ in range(2)]
        assert notices == [1, 0]
        command = json.loads((guest.home / ".claude/settings.json").read_text())["statusLine"]["command"]
        assert guest.run(f"echo {{}} | {command}").stdout == "mine\n"
        wait_until(lambda: int(guest.unit()["NRestarts"]) >= 4, "four restarts")
        assert time.monotonic() - crashed_at > 20, "at a steady delay, four take eight seconds"
        guest.install()
        assert owned_daemon(guest) and service_finding(guest).startswith("ok")
