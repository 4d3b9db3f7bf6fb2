"""The status-line command and a hook, as installed, against empty interpreters."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time

from benchmarks.scratch import daemon, status_payload

ROUNDS = 300


def measure():
    with daemon() as scratch:
        hook = {"session_id": "bench", "hook_event_name": "PreToolUse", "tool_input": {"command": "true"}}
        commands = {
            "python -IS -c pass": ([sys.executable, "-IS", "-c", "pass"], {}),
            "status line": ([scratch.launcher, "bridge"], status_payload("bench", 1)),
            "wrapped status line": (
                [scratch.launcher, "bridge", "--wrap", "echo mine"],
                status_payload("bench", 1),
            ),
            "hook": ([scratch.launcher, "hook"], hook),
        }
        if node := shutil.which("node"):
            commands["node -e 0"] = ([node, "-e", "0"], {})
        times_ms = {name: [] for name in commands}
        for _ in range(ROUNDS):  # interleaved, so that load falls on all alike
            for name, (argv, payload) in commands.items():
                times_ms[name].append(_run_ms(argv, json.dumps(payload).encode(), scratch.env))
        assert not os.path.exists(f"{scratch.env['PACED_HOME']}/inbox"), "a call missed the daemon"
    medians = {name: statistics.median(found) for name, found in times_ms.items()}
    for name, median in medians.items():
        ratios = [f"{median / medians['python -IS -c pass']:.2f}x python"]
        ratios += [f"{median / medians['node -e 0']:.2f}x node"] if node else []
        yield name, ", ".join([f"{median:.1f} ms", *ratios])


def _run_ms(argv, stdin, env):
    began = time.perf_counter()
    # No timeout: with one, `run` polls for the exit, which adds up to a millisecond.
    subprocess.run(argv, input=stdin, stdout=subprocess.PIPE, env=env, check=True)
    return 1000 * (time.perf_counter() - began)
