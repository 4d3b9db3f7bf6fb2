"""A scratch machine for one test: a home, a project, a mock API and whatever runs against them."""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.harness import host
from tests.harness.account import Account
from tests.harness.mock import Mock
from tests.harness.network import Network
from tests.harness.processes import Process, daemons_under, kill_all, lock_holder
from tests.harness.terminal import Pty, Terminal, Tmux
from tests.harness.waiting import DEADLINE_S

TOKEN = "made-up-token"
API_KEY_ENV = {"CLAUDE_CODE_OAUTH_TOKEN": None, "ANTHROPIC_API_KEY": "made-up-key"}
# The pinned version's `opus` has no fast mode.
FAST_MODE_ARGS = ("--model", "claude-opus-5", "--settings", '{"fastMode": true}')
SERVICE_MANAGERS = ("systemctl", "loginctl", "launchctl", "systemd-inhibit", "caffeinate")
# What pip and uv may need to find and trust a package index.
INDEX_VARIABLES = ("PIP_", "UV_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class Lab:
    def __init__(self, claude):
        self._cleanup = contextlib.ExitStack()
        # Not pytest's tmp_path, which is too long to hold a Unix socket.
        self.root = Path(tempfile.mkdtemp(prefix="lab-", dir="/tmp")).resolve()
        self._cleanup.callback(shutil.rmtree, self.root, ignore_errors=True)
        self.home, self.bin = self.root / "home", self.root / "bin"
        self.config_dir, self.project = self.home / ".claude", self.home / "project"
        self.paced_home = self.home / ".local/state/paced"
        self.paced_config = self.home / ".config/paced/config.toml"
        for folder in (self.project, self.bin, self.root / "tmp", self.root / "io"):
            folder.mkdir(parents=True)

        self.network = Network()
        self._cleanup.callback(self.network.close)
        self.mock = Mock(self.network.listener)
        self._cleanup.callback(self.mock.close)
        self._cleanup.callback(kill_all, self._detached)
        self.account = self.mock.account

        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.home}/.local/bin:{self.bin}:/usr/bin:/bin:/usr/sbin:/sbin",
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "TMPDIR": str(self.root / "tmp"),
            "CLAUDE_CODE_TMPDIR": str(self.root / "tmp"),
            "CLAUDE_CONFIG_DIR": str(self.config_dir),
            "CLAUDE_CODE_OAUTH_TOKEN": TOKEN,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # Otherwise an interactive session tries to clone a marketplace.
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "ANTHROPIC_BASE_URL": self.mock.url,
        }
        self._claude = claude
        self._started = []
        self._serial = itertools.count(1)
        self._tmux = None
        self._fill_bin()
        self._seed(self.config_dir)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def settings(self, **keys):
        """Set top-level keys in the user's settings.json."""
        path = self.config_dir / "settings.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | keys, indent=2) + "\n")

    def configure(self, toml):
        """Write paced's config.toml."""
        self.paced_config.parent.mkdir(parents=True, exist_ok=True)
        self.paced_config.write_text(toml)

    def add_account(self, name):
        """A second subscription in a config directory of its own: its Account, and the `env` to use it."""
        folder, token = self.home / f".claude-{name}", f"{TOKEN}-{name}"
        self._seed(folder)
        account = self.mock.other_accounts[token] = Account()
        return account, {"CLAUDE_CONFIG_DIR": str(folder), "CLAUDE_CODE_OAUTH_TOKEN": token}

    def add_login(self, name):
        """Another subscription in the same config directory, with resets of its own: its Account and `env`."""
        token = f"{TOKEN}-{name}"
        account = self.mock.other_accounts[token] = Account()
        for window in account.windows:
            window.resets_at += len(self.mock.other_accounts) * window.length_s // 10
        return account, {"CLAUDE_CODE_OAUTH_TOKEN": token}

    def start(self, argv, *, env=None, cwd=None, stdin_text="", package_index=False):
        """Start a command. `env` adds to the lab's environment, and a value of None removes a variable.

        A `stdin_text` of None keeps its input open. With `package_index` it runs outside the namespace, to install packages.
        """
        env = self._environment(env)
        process = Process(
            [str(word) for word in argv],
            enter=[] if package_index else self.network.enter,
            env=self._with_package_index(env) if package_index else env,
            cwd=cwd or self.project,
            stdin_text=stdin_text,
            files=self.root / "io" / str(next(self._serial)),
        )
        self._started.append(process)
        self._cleanup.callback(process.close)
        return process

    def run(self, argv, *, check=True, timeout_s=DEADLINE_S, **options):
        """Run a command to its end, which must be a success unless `check` is false."""
        __tracebackhide__ = True
        process = self.start(argv, **options)
        assert process.wait(timeout_s) == 0 or not check, process.report()
        return process

    def headless(self, prompt, *args, **options):
        """Start `claude -p`."""
        return self.start(["claude", "-p", prompt, *args], **options)

    def host(self, entrypoint=host.VS_CODE, *args, env=None, cwd=None):
        """Start `claude` as VS_CODE, DESKTOP or an SDK_APP does, and wait until it takes input."""
        env = {"CLAUDE_CODE_ENTRYPOINT": entrypoint} | (env or {})
        session = host.Host(self.start(["claude", *host.ARGUMENTS, *args], env=env, cwd=cwd, stdin_text=None))
        session.control("initialize")
        return session

    def terminal(self, *argv, columns=140, rows=50, env=None, cwd=None):
        """Start a command in a terminal. With no command, start `claude` and wait until it takes input."""
        if self._tmux is None:
            self._tmux = Tmux(self.root / "io", self.network.enter, self.env)
            self._cleanup.callback(self._tmux.close)
        terminal = Terminal(
            self._tmux,
            f"t{next(self._serial)}",
            [str(word) for word in argv or ["claude"]],
            env=self._environment(env),
            cwd=cwd or self.project,
            columns=columns,
            rows=rows,
        )
        self._started.append(terminal)
        return terminal if argv else terminal.ready()

    def shell(self, kind):
        """An interactive bash, under "tmux" or on a bare "pty", at its first prompt."""
        argv = ["env", "PS1=ready> ", "bash", "--norc", "--noediting", "-i"]
        terminal = self.terminal(*argv) if kind == "tmux" else Pty(self.start, argv)
        if kind != "tmux":
            self._started.append(terminal)
            self._cleanup.callback(terminal.close)
        terminal.wait_for("ready>")
        return terminal

    def daemon_pid(self):
        """The pid of the daemon that holds `paced_home`, whoever started it, or None."""
        return lock_holder(self.paced_home / "paced.lock")

    def report(self):
        """What to show when a test fails, by title."""
        sections = {"commands": "\n\n".join(started.report() for started in self._started[-20:])}
        sections["requests"] = self.mock.log()
        for path in (self.paced_home / "paced.log", self.paced_home / "client-fault.txt"):
            with contextlib.suppress(OSError):
                sections[path.name] = path.read_text(errors="replace")[-8000:]
        return sections

    def _environment(self, changes):
        return {name: str(value) for name, value in (self.env | (changes or {})).items() if value is not None}

    def _fill_bin(self):
        (self.bin / "claude").symlink_to(self._claude)
        (self.bin / "python3").symlink_to(Path(sys.executable).resolve())
        for name in ("paced", "paced-client"):
            (self.bin / name).symlink_to(Path(sysconfig.get_path("scripts")) / name)
        # A scratch home does not hide the user's real service manager, so these stand in front of it.
        for name in SERVICE_MANAGERS:
            _write_program(self.bin / name, f"echo '{name}: there is no service manager here' >&2; exit 1")

    def _seed(self, config_dir):
        """Answer the first-run dialogs, and let scripts use Bash."""
        config_dir.mkdir()
        state = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (config_dir / ".claude.json").write_text(json.dumps(state))
        settings = {"permissions": {"allow": ["Bash"], "defaultMode": "default"}}
        (config_dir / "settings.json").write_text(json.dumps(settings, indent=2) + "\n")

    def _with_package_index(self, env):
        """Add the index's settings. A `claude` that the command starts goes back in, without them."""
        index = {
            name: value for name, value in os.environ.items() if name.upper().startswith(INDEX_VARIABLES)
        }
        unset = [word for name in index for word in ("-u", name)]
        folder = self.root / "outside"
        folder.mkdir(exist_ok=True)
        inside = ["env", *unset, f"PATH={env['PATH']}", *self.network.enter, str(self._claude)]
        _write_program(folder / "claude", f'exec {shlex.join(inside)} "$@"')
        return index | env | {"PATH": f"{folder}:{env['PATH']}"}

    def _detached(self):
        """What the lab's commands left behind: a daemon, a background session, an orphaned hook."""
        return [*self.network.members(), *daemons_under(self.root)]


def _write_program(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
