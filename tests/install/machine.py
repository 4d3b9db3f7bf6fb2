"""A scratch home with no Claude Code in it, and no way to the real service manager."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from tests.harness.lab import INDEX_VARIABLES
from tests.harness.processes import daemons_under, kill_all, lock_holder
from tests.harness.waiting import DEADLINE_S

REPO = Path(__file__).parents[2]


class Machine:
    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="box-", dir="/tmp")).resolve()
        self.home, self.bin = self.root / "o'my home", self.root / "bin"
        self.settings = self.home / ".claude/settings.json"
        self.data = self.home / ".local/share/paced"
        self.launcher = self.data / "bin/paced-client"
        self.paced_home = self.home / ".local/state/paced"
        self.home.mkdir()
        self.bin.mkdir()
        self.env = {"HOME": str(self.home), "PATH": f"{self.bin}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        for name in ("paced", "paced-client"):
            (self.bin / name).symlink_to(Path(sysconfig.get_path("scripts"), name))
        (self.bin / "python3").symlink_to(Path(sys.executable).resolve())
        for name in ("systemctl", "launchctl") if sys.platform == "darwin" else ("systemctl",):
            self.program(name, "exit 1")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        kill_all(lambda: daemons_under(self.root))
        shutil.rmtree(self.root, ignore_errors=True)

    def program(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def run(self, *argv, code=0, stdin="", env=None, cwd=None, timeout_s=DEADLINE_S):
        __tracebackhide__ = True
        done = subprocess.run(
            [str(word) for word in argv],
            env=self.env | {name: str(value) for name, value in (env or {}).items()},
            cwd=cwd or self.root,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout_s,
        )
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def fetch(self, *argv, env=None):
        """Run an installer, which may use the package index and the user's download cache."""
        index = {
            name: value for name, value in os.environ.items() if name.upper().startswith(INDEX_VARIABLES)
        }
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return self.run(*argv, env={"XDG_CACHE_HOME": cache} | index | (env or {}), timeout_s=300)

    def write_settings(self, content, path=None):
        path = path or self.settings
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=2)).encode())

    def read_settings(self, path=None):
        return json.loads((path or self.settings).read_bytes())

    def tree(self):
        """Everything under the home but paced's own state, which uninstall keeps."""
        state = self.home / ".local/state"
        return {
            str(path.relative_to(self.home)): (
                path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
                path.lstat().st_mode,
            )
            for path in self.home.rglob("*")
            if not (path.is_relative_to(state) or path == state.parent)
        }

    def status_line(self, used_pct=42, cost_usd=1):
        """Run the status line as Claude Code does, under the PATH of a program started from a desktop."""
        command = self.read_settings()["statusLine"]["command"]
        stdin = payload(used_pct, cost_usd)
        return self.run("/bin/sh", "-c", command, stdin=stdin, env={"PATH": "/usr/bin:/bin"}).stdout

    def start_daemon(self, python=sys.executable):
        self.run(python, "-c", "from paced_client import launch; assert launch.ensure_daemon()")
        return self.daemon_pid()

    def daemon_pid(self):
        return lock_holder(self.paced_home / "paced.lock")


def payload(used_pct, cost_usd):
    now = int(time.time())
    return json.dumps(
        {
            "session_id": "11111111-1111-4111-8111-111111111111",
            "cost": {"total_cost_usd": cost_usd, "total_api_duration_ms": cost_usd * 1000},
            "rate_limits": {
                "five_hour": {"used_percentage": used_pct, "resets_at": now + 7200},
                "seven_day": {"used_percentage": 5, "resets_at": now + 300_000},
            },
        }
    )
