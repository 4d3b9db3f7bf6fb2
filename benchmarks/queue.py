"""A queue of 1,000 jobs that wait at the reserve."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.scratch import daemon, status_payload

JOBS = 1000
RUNS = 15
IDLE_S = 20


def measure():
    with daemon() as scratch:
        home = Path(scratch.env["HOME"])
        (home / "claude").touch(0o755)  # the only one on this PATH, and it is never started
        env = scratch.env | {"PATH": str(home)}
        payload = status_payload("bench", 1)
        payload["rate_limits"]["five_hour"]["used_percentage"] = 95
        subprocess.run(
            [scratch.launcher, "bridge"], input=json.dumps(payload).encode(), env=env, capture_output=True
        )

        def paced(*words, stdin=b""):
            began = time.perf_counter()
            argv = [sys.executable, "-I", "-m", "paced", *words]
            done = subprocess.run(
                argv, input=stdin, env=env, cwd=home, capture_output=True, check=True, timeout=60
            )
            return time.perf_counter() - began, done.stdout

        tasks = "".join(
            f"- Add tests for module {number}, and fix what they find\n" for number in range(JOBS)
        )
        yield (
            "adding them from a file",
            f"{paced('queue', 'add', '--from', '-', stdin=tasks.encode())[0]:.2f} s",
        )
        try:
            runner = psutil.Process(json.loads(paced("queue", "--json")[1])["runner_pid"])
            commands = (["--version"], ["queue"], ["queue", "--json"], ["report"])
            rounds = [[paced(*words)[0] for words in commands] for _ in range(RUNS)]
            bare_s, *medians_s = map(statistics.median, zip(*rounds, strict=True))
            for words, median_s in zip(commands[1:], medians_s, strict=True):
                yield (
                    f"paced {' '.join(words)}",
                    f"{median_s * 1000:.0f} ms, {median_s / bare_s:.1f}x paced --version",
                )
            before_s = sum(runner.cpu_times()[:2])
            time.sleep(IDLE_S)
            share = (sum(runner.cpu_times()[:2]) - before_s) / IDLE_S
            states = {job["state"] for job in json.loads(paced("queue", "--json")[1])["jobs"]}
            assert states == {"waiting"}, states
            yield "processes", str(1 + len(runner.children(recursive=True)))
            yield "the runner", f"{runner.memory_info().rss / 2**20:.0f} MiB, {share:.1%} of a core"
        finally:
            paced("queue", "rm", "--all")  # the runner then leaves
            while json.loads(paced("queue", "--json")[1])["runner_pid"]:
                time.sleep(0.1)
