"""A second machine that reaches the daemon through OpenSSH's socket forwarding."""

import contextlib
import getpass
import json
import os
import socket
import time

import pytest

from tests.harness.tools import need
from tests.harness.waiting import wait_until
from tests.processes.home import BACKGROUND, Home, five_hour_pct, goes_on, hook_input, stays_held

ACCOUNT = {"PACED_ACCOUNT": "mine"}


@pytest.fixture(scope="module")
def ssh():
    """The command that logs in to an sshd on loopback, which has keys and settings of its own."""
    with Home() as host, socket.socket() as probe:
        for name in ("host", "user"):
            assert host.spawn([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", name]).wait() == 0
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        settings = f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {host.path}/host
            AuthorizedKeysFile {host.path}/user.pub
            AuthenticationMethods publickey
            PidFile none
            StrictModes no
            StreamLocalBindUnlink yes
        """
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # which sshd insists on, and only a boot would make
        sshd = host.spawn([need("sshd"), "-D", "-e", "-f", host.write(host.path / "sshd_config", settings)])
        wait_until(lambda: "listening" in sshd.stderr or sshd.returncode is not None)
        assert sshd.returncode is None, sshd.stderr
        known = host.write(host.path / "known", f"[127.0.0.1]:{port} {(host.path / 'host.pub').read_text()}")
        options = (
            f"UserKnownHostsFile={known}", "IdentitiesOnly=yes", "IdentityAgent=none", "BatchMode=yes",
            "ExitOnForwardFailure=yes",
        )  # fmt: skip
        login = ["-F", "/dev/null", "-i", host.path / "user", "-p", port, f"{getpass.getuser()}@127.0.0.1"]
        yield [need("ssh"), "-N", *(f"-o{each}" for each in options), *login]


class Box(Home):
    """The far machine."""

    def link(self):
        ssh = self._ssh = self.laptop.spawn([*self.ssh, "-R", f"{self.socket}:{self.laptop.socket}"])
        wait_until(lambda: self._answers() or ssh.returncode is not None, "the link")
        assert ssh.returncode is None, ssh.stderr

    def drop(self):
        self.call("status")  # answers cross the link in order, so earlier ones have arrived after this
        self._ssh.close()
        wait_until(lambda: not self._answers(), "the link to drop")

    def _answers(self):
        with contextlib.suppress(OSError), self.connect():
            return True

    @property
    def socket(self):
        return self.env.get("PACED_SOCKET") or self.folder / "paced.sock"


@pytest.fixture
def box(request, served, ssh):
    with Box() as box:
        box.ssh, box.laptop = ssh, served
        box.env |= ACCOUNT
        served.env |= ACCOUNT
        how = getattr(request, "param", "by name")
        if how == "by name":
            box.env["PACED_SOCKET"] = str(box.path / "forwarded.sock")
        elif how == "in place of an old daemon":
            box.serve()
            box.feed(5)
            box.stop()
        box.folder.mkdir(parents=True, exist_ok=True)
        box.link()
        yield box
        assert not (box.folder / "client-fault.txt").exists()


@pytest.mark.parametrize("box", ["by name", "in place", "in place of an old daemon"], indirect=True)
def test_a_remote_session_joins_the_account_and_never_starts_a_rival(served, box):
    served.feed(40)
    box.run("paced-client hook", hook_input("far", "SessionStart"))
    answer = box.ask("paced-client policy")
    assert (answer["source"], five_hour_pct(answer)) == ("daemon", 40)
    assert box.ask("paced-client policy", PACED_ACCOUNT="")["windows"] == {}
    box.run("paced-client bridge", json.dumps(served.payload("far", 47)))
    assert [five_hour_pct(each) for each in served.call("status")["accounts"]] == [47]
    assert "another machine's daemon" in box.run("paced serve").stderr

    box.drop()
    box.run("paced-client hook", hook_input("later", "SessionStart"))
    os.unlink(box.socket)
    box.run("paced-client hook", hook_input("later", "SessionStart"))
    assert box.daemon_pid() is None and box.run("paced serve").returncode == 3
    answer = box.ask("paced-client policy")
    assert answer["windows"] == {} and "the link to the daemon is down" in answer["source_note"]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_hold_stands_when_the_link_drops_whatever_the_box_itself_has_read(served, box, by_hand):
    served.call("hold", all=True) if by_hand else served.feed(95)
    hook = box.held_hook(judge=served)
    box.drop()
    box.run("paced-client bridge", json.dumps(served.payload("worker", 30)), **BACKGROUND)
    assert stays_held(hook, 2)
    box.link()
    assert stays_held(hook)
    served.call("release", session="worker")
    assert goes_on(hook)


def test_a_release_on_the_cut_off_box_counts_there_until_the_link_returns_and_never_again(served, box):
    served.feed(95)
    hook = box.held_hook(judge=served)
    box.drop()
    wait_until(lambda: "Admit" in box.inbox("cut-off"))
    assert "counts only here, until the link returns" in box.run("paced release worker").stdout
    assert goes_on(hook)
    box.link()
    hook = box.held_hook(judge=served)
    wait_until(lambda: box.inbox("cut-off") == [])
    box.drop()
    assert stays_held(hook, 2)


def test_a_cut_off_hold_ends_at_the_deadline_that_it_was_given(box):
    box.drop()
    box.bridge(30, "worker")

    def ask(until_at):
        params = {
            "session": "worker",
            "request": str(until_at),
            "known": "reserve",
            "held_until_at": until_at,
        }
        call = json.dumps({"method": "admit", "params": params})
        return box.run("paced-client call", call, **BACKGROUND).json()["result"]["action"]

    assert [ask(time.time() + 600), ask(time.time() - 1)] == ["wait", "go"]


def test_a_cut_off_session_stops_on_its_own_readings_and_its_spend_is_charged_later(served, box):
    def push(pct):
        box.run("paced-client bridge", json.dumps(served.payload("far", pct)), **BACKGROUND)

    push(80)
    box.drop()
    push(95)
    hook = box.begin("paced-client hook", hook_input("far"), **BACKGROUND)
    wait_until(lambda: "Admit" in box.inbox("cut-off"))
    assert stays_held(hook, 0.5)
    box.link()
    push(95)
    assert five_hour_pct(served.call("status")) == 95 and served.session("far")["spent_usd"] == 0.02


def test_a_container_that_shares_the_state_folder_uses_its_files_and_starts_nothing(served):
    served.env |= ACCOUNT
    served.feed(40)
    served.stop()
    with Home() as container:
        container.env |= ACCOUNT | {"PACED_HOME": str(served.folder), "PACED_SOCKET": str(served.socket)}
        container.run("paced-client hook", hook_input("inside", "SessionStart"))
        assert served.daemon_pid() is None and five_hour_pct(container.ask("paced-client policy")) == 40
        assert container.ask("paced hold")["warning"] is None
    served.serve()
    assert served.call("status")["hold_all"]


@pytest.mark.parametrize("shares_folder", [False, True])
def test_uninstalling_on_a_box_neither_releases_the_fleet_nor_stops_the_daemon(served, shares_folder):
    served.feed(95)
    hook = served.held_hook()
    with Home() as box:
        box.env["PACED_SOCKET"] = str(served.socket)
        box.env |= {"PACED_HOME": str(served.folder)} if shares_folder else {}
        box.env["PATH"] = "/nowhere"  # out of reach of a service manager
        assert box.run("paced setup --yes").returncode == 0
        assert "its holds stay" in box.run("paced uninstall --yes").stdout
    assert served.session("worker")["state"] == "held" and hook.returncode is None
