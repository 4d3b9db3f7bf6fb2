"""What paced adds to a request that is not held, on the real Claude Code against the mock API."""

import statistics
from itertools import pairwise

from tests.harness import Lab, Step, claude

STEPS = 40
ROUNDS = 10
WARM_UP = 10


def measure():
    """The time from one reply's end to the next request's arrival, in a loop of one quick tool call."""
    binary = claude.binary(claude.default_version())
    with Lab(binary) as plain, Lab(binary) as paced:
        paced.run(["paced", "setup", "--yes"])
        cases = {
            "no plugin": (plain, {}),
            "plugin loaded, PACED_OFF=1": (paced, {"PACED_OFF": "1"}),
            "gate on": (paced, {}),
        }
        gaps_ms = {name: [] for name in cases}
        for _ in range(ROUNDS):
            for name, (lab, env) in cases.items():
                gaps_ms[name] += _loop(lab, env)
    bare_ms, off_ms, on_ms = medians = [statistics.median(found) for found in gaps_ms.values()]
    for name, median in zip(cases, medians, strict=True):
        yield name, f"{median:.1f} ms a step, {median / bare_ms:.2f}x"
    yield "added by the gate", f"{on_ms - off_ms:.1f} ms"
    yield "added by the plugin as a whole", f"{on_ms - bare_ms:.1f} ms"


def _loop(lab, env=None):
    lab.account.five_hour.burn_pct = 0.01
    (lab.project / "note").write_text("x\n")
    steps = [Step(tools=[("Read", {"file_path": str(lab.project / "note")})])] * STEPS
    sent = len(lab.mock.requests)
    assert lab.headless(lab.mock.script("loop", steps), env=env).wait() == 0
    requests = lab.mock.requests[sent + WARM_UP :]
    return [1000 * (after.at - before.ended_at) for before, after in pairwise(requests)]
