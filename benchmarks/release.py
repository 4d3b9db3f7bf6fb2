"""Each command of the last release, against that release, in the same run and on the same data.

The heavy state folder is made by the release's own code, and this checkout opens a copy of it.
"""

import json
import shutil
import subprocess
import sys

from benchmarks import client, commands
from benchmarks.installed import from_a_wheel, installed
from benchmarks.timing import race

RELEASE = "0.2.0"
CLIENT_ROUNDS, COMMAND_ROUNDS = 100, 25
AGE = """
import json, pathlib, subprocess, sys, types
from benchmarks import commands
env, python, folder = json.loads(sys.argv[1])
run = lambda *argv, env: subprocess.run(argv, env=env, check=True)
commands.age(types.SimpleNamespace(env=env, python=python, run=run), pathlib.Path(folder))
"""


def measure():
    with installed(RELEASE) as old, installed() as new:
        yield from _compare(
            *(client.rows(each, from_a_wheel(each)) for each in map(client.filled, (old, new))), CLIENT_ROUNDS
        )
        _age(old, new)
        before, now = (
            {
                f"{form}, {size}": command
                for form, pair in commands.rows(each, each.root / "heavy").items()
                for size, command in zip(("new", "heavy"), pair, strict=True)
            }
            for each in (old, new)
        )
        yield from _compare(before, now, COMMAND_ROUNDS)


def _compare(before, now, rounds):
    race([*before.values(), *now.values()], rounds)
    for name, command in now.items():
        yield name, f"{command.median_ms:.1f} ms, {command.against(before[name])} of {RELEASE}"


def _age(old, new):
    given = json.dumps([old.env, str(old.python), str(old.root / "heavy")])
    env = {"PYTHONPATH": f"{old.source}:{old.source}/clients"}
    subprocess.run([sys.executable, "-c", AGE, given], cwd=old.source, env=env, check=True)
    commands.launch(old, old.root / "heavy", "stop_daemon")
    shutil.copytree(old.root / "heavy", new.root / "heavy", ignore=shutil.ignore_patterns("*.sock"))
    for each in (old, new):
        # The state names its account by the config folder, so both ask with the same one.
        each.env = each.env | {"CLAUDE_CONFIG_DIR": str(old.home / ".claude")}
        commands.launch(each, each.root / "heavy", "ensure_daemon")
