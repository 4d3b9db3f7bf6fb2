"""A queue of 1,000 jobs that wait at the reserve, beside the same under 0.2.0."""

import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.scratch import daemon, status_payload
from tests.harness import releases

JOBS, MOST_JOBS, REFILLS = 1000, 10_000, 20
ROUNDS = 21
IDLE_S = 20
# What is timed in both releases. `{job}` is a waiting job, and `{new}` differs each time.
FORMS = (
    "queue", "queue --json", "report", "status", "top --once", "queue add -- claude -p {new}", "queue first {job}",
    "queue retry {job} --reserve 20", "queue logs {job}", "run -- true", "run --detach -- true",
)  # fmt: skip


class Queue:
    """One release, with a daemon and a home of its own, and with the libraries of this environment."""

    def __init__(self, cleanup, version):
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        releases.export(version, root / "source")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / "venv"], check=True)
        places = (root / "source", root / "source/clients", sysconfig.get_path("purelib"))
        (next((root / "venv/lib").iterdir()) / "site-packages/paced.pth").write_text(
            "\n".join(map(str, places))
        )
        self.python, self._serial = root / "venv/bin/python", itertools.count()
        scratch = cleanup.enter_context(daemon(self.python))
        self.home = Path(scratch.env["HOME"])
        (self.home / "claude").touch(0o755)  # it is never started
        self.env = scratch.env | {"PATH": f"{self.home}:/usr/bin:/bin"}
        payload = status_payload("bench", 1)
        payload["rate_limits"]["five_hour"]["used_percentage"] = 95
        bridge = [self.python, "-I", "-c", "from paced_client.main import main; main()", "bridge"]
        subprocess.run(
            bridge, input=json.dumps(payload).encode(), env=self.env, capture_output=True, check=True
        )
        cleanup.callback(self._empty)

    def run(self, *words, stdin=b"", code=0):
        began = time.perf_counter()
        argv = [self.python, "-I", "-m", "paced", *words]
        done = subprocess.run(argv, input=stdin, env=self.env, cwd=self.home, capture_output=True)
        assert done.returncode == code, done
        return time.perf_counter() - began, done.stdout

    def listing(self):
        return json.loads(self.run("queue", "--json")[1])

    def add_s(self, count):
        tasks = "".join(
            f"- Add tests for module {next(self._serial)}, and fix what they find\n" for _ in range(count)
        )
        return self.run("queue", "add", "--from", "-", "--", "claude", stdin=tasks.encode())[0]

    def time_s(self, form, job):
        took_s = self.run(*form.format(job=job, new=next(self._serial)).split())[0]
        time.sleep(
            0.5 * form.startswith(("queue add", "queue first", "queue retry", "run --detach"))
        )  # for its runner
        return took_s

    def _empty(self):
        self.run("queue", "rm", "--all")  # the runner then leaves
        while self.listing()["runner_pid"]:
            time.sleep(0.1)


def measure():
    with contextlib.ExitStack() as cleanup:
        both = new, old = Queue(cleanup, None), Queue(cleanup, "0.2.0")
        for each in both:  # the first run writes bytecode
            each.add_s(1)
        yield "adding them from a file", _beside(new.add_s(JOBS - 1), old.add_s(JOBS - 1))
        ids = {each: each.listing()["jobs"][0]["id"] for each in both}
        for form in FORMS:
            times_s = {each: [] for each in both}
            for number in range(ROUNDS):
                for each in both[:: (-1) ** number]:
                    times_s[each].append(each.time_s(form, ids[each]))
            yield f"paced {form}", _beside(*(statistics.median(times_s[each]) for each in both))
        yield from _idle(new)
        yield "from a job's end to the next's start", _refill(new)
        new.add_s(MOST_JOBS - JOBS - 2 * ROUNDS)
        yield (
            "wait --timeout 1, with 10,000",
            f"{new.run('queue', 'wait', '--timeout', '1', code=124)[0]:.2f} s",
        )


def _beside(new_s, old_s):
    return f"{new_s * 1000:.0f} ms, {new_s / old_s:.2f}x 0.2.0"


def _idle(queue):
    runner = psutil.Process(queue.listing()["runner_pid"])
    before_s = sum(runner.cpu_times()[:2])
    time.sleep(IDLE_S)
    share = (sum(runner.cpu_times()[:2]) - before_s) / IDLE_S
    assert sum(job["state"] == "waiting" for job in queue.listing()["jobs"]) >= JOBS
    yield "processes", str(1 + len(runner.children(recursive=True)))
    yield "the runner", f"{runner.memory_info().rss / 2**20:.0f} MiB, {share:.1%} of a core"


def _refill(queue):
    """Jobs in one folder have one place. Each notes the time as it runs, and ends at once."""
    note = [sys.executable, "-IS", "-c", "import time; print(time.time(), file=open('times', 'a'))"]
    queue.run("queue", "pause")
    added = [
        queue.run("queue", "add", "--json", "--priority", "foreground", "--", *note)
        for _ in range(REFILLS + 1)
    ]
    queue.run("queue", "resume")
    path = queue.home / "times"
    while not path.exists() or len(path.read_text().split()) < len(added):
        time.sleep(0.5)
    gaps_s = [later - earlier for earlier, later in itertools.pairwise(map(float, path.read_text().split()))]
    return f"median {statistics.median(gaps_s):.2f} s, longest {max(gaps_s):.2f} s"
