"""What paced adds to a request that is not held, on the real Claude Code against the mock API."""

import statistics
from itertools import pairwise

from tests.harness import Lab, Step, claude

STEPS = 60
ROUNDS = 5
WARM_UP = 10


def measure():
    """The time from one reply's end to the next request's arrival, with paced and with no plugin at all."""
    binary = claude.binary(claude.default_version())
    gaps_ms = {"without": [], "with": []}
    with Lab(binary) as plain, Lab(binary) as paced:
        paced.run(["paced", "setup", "--yes"])
        for _ in range(ROUNDS):
            for name, lab in (("without", plain), ("with", paced)):
                gaps_ms[name] += _loop(lab)
    without_ms, with_ms = (statistics.median(gaps_ms[name]) for name in ("without", "with"))
    yield "step of a tool loop, no plugin", f"{without_ms:.1f} ms"
    yield (
        "the same with paced",
        f"{with_ms:.1f} ms, {with_ms / without_ms:.2f}x, +{with_ms - without_ms:.1f} ms",
    )


def _loop(lab):
    lab.account.five_hour.burn_pct = 0.01
    (lab.project / "note").write_text("x\n")
    steps = [Step(tools=[("Read", {"file_path": str(lab.project / "note")})])] * STEPS
    sent = len(lab.mock.requests)
    assert lab.headless(lab.mock.script("loop", steps)).wait() == 0
    requests = lab.mock.requests[sent + WARM_UP :]
    return [1000 * (after.at - before.ended_at) for before, after in pairwise(requests)]
