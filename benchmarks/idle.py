"""The daemon at rest (Linux), and its state over a simulated month."""

import json
import random
import subprocess
import time
import tracemalloc
from pathlib import Path

from benchmarks.scratch import daemon, status_payload
from paced.store import state_file
from tests.core.desk import HEADLESS, START, Desk

SETTLE_S = 20  # worker threads end after ten idle seconds
IDLE_S = 20
SESSIONS_A_DAY = 24
REQUESTS = 20
# The week's plan holds neither.
AGENT, PERSON = {"PACED_BUDGET": "$50", "PACED_RESERVE": "10"}, {"PACED_PRIORITY": "foreground"}


def measure():
    with daemon() as scratch:
        for cost_usd in (1, 2):  # an emoji loads the width tables
            payload = json.dumps(status_payload("bench", cost_usd, "Ship it \N{ROCKET}")).encode()
            subprocess.run(
                [scratch.launcher, "bridge"], input=payload, env=scratch.env, capture_output=True, timeout=30
            )
        time.sleep(SETTLE_S)
        process = Path(f"/proc/{scratch.pid}")
        before = _counters(process, scratch)
        time.sleep(IDLE_S)
        after = _counters(process, scratch)
        yield "idle memory", f"{_field(process / 'status', 'VmRSS') / 1024:.1f} MiB"
        assert before[0].keys() == after[0].keys(), "a thread came or went, and took its count with it"
        yield "idle wake-ups", f"{(sum(after[0].values()) - sum(before[0].values())) / IDLE_S:.2f} a second"
        yield "files written while idle", str(len(after[1] - before[1]))
    yield from _month()


def _field(path, name):
    return int(next(line for line in path.read_text().splitlines() if line.startswith(f"{name}:")).split()[1])


def _counters(process, scratch):
    wakes = {
        task: _field(task / "status", "voluntary_ctxt_switches") for task in (process / "task").iterdir()
    }
    return wakes, {(path, path.stat().st_mtime_ns) for path in Path(scratch.env["PACED_HOME"]).rglob("*")}


def _month():
    desk, rng, sizes = Desk(), random.Random(0), {}
    tracemalloc.start()
    for hour in range(30 * SESSIONS_A_DAY):
        desk.now, desk.costs = START + hour * 3600, {}
        env = HEADLESS | (AGENT if hour % 6 == 0 else PERSON)
        for _ in range(REQUESTS):
            desk.now += 150
            windows = [
                (
                    int(share * ((desk.now - START) % length_s) / length_s),
                    desk.now + length_s - (desk.now - START) % length_s,
                )
                for share, length_s in ((70, 5 * 3600), (80, 7 * 86400))
            ]
            desk.work(f"s{hour}", *windows, agent=f"a{rng.randrange(4)}", env=env)
        desk.effects.clear()
        if hour // SESSIONS_A_DAY in (13, 27):  # the same point of the week
            sizes[hour // SESSIONS_A_DAY] = (
                len(state_file.encode(state_file.Stored(state=desk.state))),
                tracemalloc.get_traced_memory()[0],
            )
    tracemalloc.stop()
    (early_bytes, early_heap), (late_bytes, late_heap) = sizes.values()
    yield "state, day 28 against day 14", f"{late_bytes / 1000:.0f} kB, {late_bytes / early_bytes:.2f}x"
    yield "heap, day 28 against day 14", f"{late_heap / 1000:.0f} kB, {late_heap / early_heap:.2f}x"
