"""paced as a user has it: installed from this checkout into a scratch home, which needs a package index."""

import contextlib
import json
import shutil
import socket
import sys

from tests.harness import releases
from tests.install.machine import REPO, Machine


@contextlib.contextmanager
def installed(version=None):
    """After `install.sh --yes`, with its daemon running. With no `version`, it is this checkout."""
    with Machine() as machine:
        machine.source = machine.root / "source" if version else REPO
        if version:
            releases.export(version, machine.source)
        for name in ("paced", "paced-client"):
            (machine.bin / name).unlink()
        if uv := shutil.which("uv"):
            (machine.bin / "uv").symlink_to(uv)
        machine.env |= {"PATH": f"{machine.home}/.local/bin:{machine.env['PATH']}", "COLUMNS": "140"}
        machine.fetch(machine.source / "install.sh", "--yes")
        machine.python, machine.commands = machine.data / "venv/bin/python", machine.home / ".local/bin"
        machine.start_daemon(machine.python)
        yield machine


def from_a_wheel(machine):
    """The folder of the console scripts that a second install makes, on which `paced setup` is never run."""
    venv, dist = machine.root / "wheel", machine.root / "dist"
    machine.run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", dist, cwd=machine.source)
    if (machine.bin / "uv").exists():
        machine.fetch("uv", "venv", "--python", machine.bin / "python3", venv)
        machine.fetch("uv", "pip", "install", "--python", venv / "bin/python", *dist.glob("*.whl"))
    else:
        machine.fetch(machine.bin / "python3", "-m", "venv", venv)
        machine.fetch(venv / "bin/pip", "install", *dist.glob("*.whl"))
    return venv / "bin"


def call(folder, method, **params):
    """Ask the daemon of a state folder."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(str(folder / "paced.sock"))
        connection.sendall(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        return json.loads(replies.readline())["result"]
