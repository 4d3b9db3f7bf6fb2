"""A request with no daemon, late in an outage against early, and what the next daemon has to catch up on."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.scratch import status_payload
from benchmarks.timing import Command, race
from paced.install import launcher
from paced.store import inbox
from paced_client import api

ROUNDS = 48  # three times round the checkpoint's cycle
SESSIONS = 49
ENTRIES = {"early": 4 * SESSIONS, "late": 9800}


def measure():
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        script, numbers, commands = Path(root, "paced-client"), itertools.count(), {}
        launcher.write(script)

        def admit():
            return {
                "method": "admit",
                "params": {"session": "s0", "request": f"new{next(numbers)}", "model": "m"},
            }

        for name, entries in ENTRIES.items():
            env = {
                "HOME": root,
                "PACED_HOME": f"{root}/{name}",
                "PACED_POOL": "p",
                "PACED_PRIORITY": "background",
            }
            with mock.patch.dict(os.environ, env, clear=True):
                _work(entries)
            found = [
                *inbox.read_log(f"{root}/{name}/inbox"),
                *inbox.read_loose(f"{root}/{name}/inbox").entries,
            ]
            commands[len(found)] = Command([script, "call"], env, admit, '"go"')
        race(commands.values(), ROUNDS)
        early = next(iter(commands.values()))
        for count, command in commands.items():
            yield f"a request after {count:,} events", f"{command.median_ms:.0f} ms, {command.against(early)}"
        for count, command in commands.items():
            yield f"a daemon's start after {count:,}", f"{_start_s(command.env):.2f} s"


def _work(entries):
    """The sessions of one pool take turns, through the real fallback."""
    api.call("push", payload=status_payload("feeder", 1))
    api.call("budget", spec="$1000", pool="p")
    for number in range(entries // 2):
        about, usd = (
            {"session": f"s{number % SESSIONS}", "request": str(number), "model": "m"},
            number // SESSIONS / 1000,
        )
        assert api.call("admit", usage={"cost": {"usd": usd}}, **about)["action"] == "go"
        api.call("report", usage={"cost": {"usd": usd + 0.001}}, tokens={"output_tokens": 20}, **about)


def _start_s(env):
    began, argv = time.perf_counter(), [sys.executable, "-I", "-m", "paced", "serve"]
    with subprocess.Popen(argv, env=env, stderr=subprocess.PIPE, text=True) as daemon:
        next(line for line in daemon.stderr if "daemon.started" in line)
        took_s = time.perf_counter() - began
        daemon.terminate()
    return took_s
