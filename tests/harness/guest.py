"""A Debian machine with a real systemd, booted in namespaces of its own, for one lab.

It shares the lab's network, which has only loopback, so it reaches the mock and nothing else. Its root is an
unprivileged user of the host. Booting it takes root and a cgroup2 mount.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import psutil
import pytest

from tests.harness.claude import CACHE
from tests.harness.processes import kill
from tests.harness.tools import need
from tests.harness.waiting import wait_until

REPO = Path(__file__).parents[2]
SHIPPED = ("paced", "clients", "systemd", "launchd", "pyproject.toml", "README.md", "LICENSE", "install.sh")
SUITE, PYTHON = "trixie", "3.13"
PACKAGES = "systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,python3-venv,procps,openssh-server,git"
FIRST_UID = 200_000  # the host's uid for the guest's root
USER, USER_UID = "user", 1000
SSH_PORT = 2222  # the guest's root does not own the network, so it cannot have a low port
BUILD_TIMEOUT_S = 1200


class Guest:
    def __init__(self, lab):
        mounts = [each for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"]
        if not (os.getuid() == 0 and mounts and lab.network.isolated):
            pytest.skip("booting a real systemd takes root, namespaces and a cgroup2 mount")
        image, wheels = _image(), _wheels()
        self._lab, self._machine = lab, None
        self._folder = Path(tempfile.mkdtemp(prefix="guest-", dir="/tmp"))
        self._folder.chmod(0o755)
        self._cgroup = Path(mounts[0].mountpoint, f"paced-{self._folder.name}")
        self.root = self._folder / "root"
        self.home = self.root / "home" / USER  # as the host sees it
        _run("cp", "-a", "--reflink=auto", image, self.root)
        shutil.copytree(wheels, self.root / "opt/wheels")
        self._furnish()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.cut_power()
        shutil.rmtree(self._folder)

    def boot(self):
        self._cgroup.mkdir()
        for path in (self._cgroup, *self._cgroup.iterdir()):
            os.chown(path, FIRST_UID, FIRST_UID)
        mapped = self._folder / "mapped"
        mapped.unlink(missing_ok=True)
        self._machine = self._lab.start(
            [
                *self._joining(self._cgroup),
                *("unshare", "--user", "--keep-caps"),
                *("sh", "-c", 'until [ -e "$0" ]; do sleep 0.1; done; exec "$@"', mapped),
                *("setpriv", "--reuid", 0, "--regid", 0, "--clear-groups"),
                *("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child"),
                *("sh", shutil.copy(Path(__file__).with_suffix(".sh"), self._folder), self.root),
            ],
            cwd="/",
        )
        process = Path(f"/proc/{self._machine.pid}")
        wait_until(lambda: (process / "ns/user").readlink() != Path("/proc/self/ns/user").readlink())
        for name in ("uid_map", "gid_map"):
            (process / name).write_text(f"0 {FIRST_UID} 65536\n")
        mapped.touch()
        wait_until((self._cgroup / "init.scope").exists, "systemd to start")
        # "degraded" is as good: a few units need a kernel of their own.
        states = ("running\n", "degraded\n")
        wait_until(
            lambda: self.as_root("systemctl is-system-running", check=False).stdout in states, "the boot"
        )

    def reboot(self):
        """Shut down in good order, and boot again."""
        self.as_root("systemctl poweroff", check=False)
        self._machine.wait(120)
        self.cut_power()
        self.boot()

    def cut_power(self):
        """Kill everything at once. `boot` starts the machine again."""
        if self._machine and self._machine.returncode is None:
            for init in psutil.Process(self._machine.pid).children():
                kill(init.pid)
            self._machine.close()
        if self._cgroup.exists():
            wait_until(
                lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "the guest to end"
            )
            for folder, _, _ in os.walk(self._cgroup, topdown=False):
                os.rmdir(folder)

    def start(self, script):
        """Log in over ssh and run a shell script in the project's folder. Its end is a logout."""
        return self._lab.start(self._ssh(script))

    def run(self, script, **options):
        """The same, to its end, with the options of `lab.run`."""
        __tracebackhide__ = True
        return self._lab.run(self._ssh(script), **options)

    @contextlib.contextmanager
    def logged_in(self):
        """Keep one login open, and with it the user's service manager."""
        login = self.start("echo $$; exec sleep infinity")
        pid = wait_until(lambda: login.stdout.strip(), "the login")
        yield
        if login.returncode is None:
            self.as_root(f"kill {pid}")
            login.wait()

    def as_root(self, script, **options):
        """Run a shell script as the guest's root. This is no login, so it starts no user's manager."""
        __tracebackhide__ = True
        (init,) = psutil.Process(self._machine.pid).children()
        enter = ["nsenter", "--target", init.pid, "--user", "--mount", "--pid", "--uts", "--ipc", "--cgroup"]
        shell = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "LANG=C.UTF-8", "sh", "-c", script]
        return self._lab.run([*self._joining(self._cgroup / "init.scope"), *enter, *shell], **options)

    def install(self):
        """Run ~/paced/install.sh, in a copy of this checkout. A second run is an upgrade."""
        __tracebackhide__ = True
        return self.run("PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/wheels ~/paced/install.sh --yes", timeout_s=300)

    def unit(self, name="paced"):
        """The properties of one of the user's units, such as ActiveState, MainPID and NRestarts."""
        lines = self.run(f"systemctl --user show {name}.service").stdout.splitlines()
        return dict(line.split("=", 1) for line in lines)

    def write(self, name, text):
        """Write a file of the user's, by its path under the home."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for owned in (path, *(folder for folder in path.parents if folder.is_relative_to(self.home))):
            os.chown(owned, FIRST_UID + USER_UID, FIRST_UID + USER_UID)

    def _ssh(self, script):
        options = ["-F", "none", "-i", self._folder / "key", "-p", SSH_PORT, "-o", "LogLevel=ERROR"]
        options += ["-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
        return [
            need("ssh"),
            *options,
            f"{USER}@127.0.0.1",
            shlex.join(["bash", "-lc", f"cd project\n{script}"]),
        ]

    def _joining(self, cgroup):
        return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup]

    def _furnish(self):
        """Give the user what the lab's own home has: Claude Code, its settings and the mock's address."""
        _run(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self._folder / "key")
        (self.root / "etc/ssh/sshd_config.d/lab.conf").write_text(f"Port {SSH_PORT}\n")
        # Logins and the user's manager both read this file.
        shared = [name for name in self._lab.env if name.startswith(("CLAUDE_CODE_", "ANTHROPIC_"))]
        lines = [f"{name}={self._lab.env[name]}\n" for name in shared if name != "CLAUDE_CODE_TMPDIR"]
        (self.root / "etc/environment").write_text("".join([*lines, "LANG=C.UTF-8\n"]))
        shutil.copy(self._lab.bin / "claude", self.root / "opt/claude")
        for folder in ("project", "paced", ".local/bin"):
            (self.home / folder).mkdir(parents=True)
        (self.home / ".local/bin/claude").symlink_to("/opt/claude")
        _run("cp", "-r", *(REPO / name for name in SHIPPED), self.home / "paced")
        state = json.loads((self._lab.config_dir / ".claude.json").read_text())
        state["projects"] = {f"/home/{USER}/project": {"hasTrustDialogAccepted": True}}
        self.write(".claude.json", json.dumps(state))
        self.write(".claude/settings.json", (self._lab.config_dir / "settings.json").read_text())
        self.write(".ssh/authorized_keys", (self._folder / "key.pub").read_text())
        _run("chown", "-hR", f"{FIRST_UID + USER_UID}:{FIRST_UID + USER_UID}", self.home)


def _image():
    def build(root):
        _run(need("debootstrap"), "--variant=minbase", f"--include={PACKAGES}", SUITE, root)
        _run("chroot", root, "useradd", "--create-home", "--shell", "/bin/bash", "--uid", USER_UID, USER)
        (root / "etc/systemd/system/console-getty.service").symlink_to(os.devnull)
        shutil.rmtree(root / "var/cache/apt/archives")
        paths = (Path(folder, name) for folder, folders, names in os.walk(root) for name in folders + names)
        for path in (root, *paths):
            found = path.lstat()
            if found.st_uid < FIRST_UID:  # a second link to a file has been moved already
                os.lchown(path, FIRST_UID + found.st_uid, FIRST_UID + found.st_gid)
                if not path.is_symlink():
                    path.chmod(found.st_mode)  # a change of owner clears the set-id bits

    return _cached("debian", [SUITE, PACKAGES], build)


def _wheels():
    project = tomllib.loads((REPO / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]

    def build(folder):
        with tempfile.TemporaryDirectory() as venv:
            _run(sys.executable, "-m", "venv", venv)
            target = ["--python-version", PYTHON, "--only-binary", ":all:"]
            _run(f"{venv}/bin/pip", "download", "--dest", folder, *target, *wanted)

    return _cached("wheels", [PYTHON, wanted], build)


def _cached(name, inputs, build):
    folder = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            _run("rm", "-rf", "--one-file-system", draft)  # what an interrupted build left
            build(draft)
            draft.rename(folder)
    return folder


def _run(*argv):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=BUILD_TIMEOUT_S)
    assert done.returncode == 0, f"{argv[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
