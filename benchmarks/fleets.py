"""Where simulated fleets of 8 to 30 agents leave a five-hour window that they enter cold, against a line of 90.

    python -m benchmarks.fleets 100 FILE.csv ...

With no file, the requests are made up. A "dear" fleet follows a cheap one of another model.
"""

import argparse
from collections import defaultdict

from msgspec.structs import replace

from paced.simulate import workload
from paced.simulate.scenario import WINDOWS_PER_FLEET, Scenario, fleets
from paced.simulate.score import compare

SCENARIOS = {
    "usual": Scenario(agents=(8, 30), cost_pct=(0.05, 0.35), start_pct=55),
    "dear": Scenario(agents=(8, 30), cost_pct=(0.6, 1), start_pct=62, after_cheap_pct=70),
}


def recorded(paths, by_agent=True):
    """The requests of each agent or, without `by_agent`, of each session with its subagents."""
    tasks = defaultdict(list)
    for path in paths:
        with open(path, "rb") as file:
            for (owner, session, agent), task in workload.read(file).items():
                tasks[path, owner, session, by_agent and agent] += task
    return list(tasks.values())


def first_windows(name, count, seed, tasks):
    scenario = replace(SCENARIOS[name], seed=seed, windows=WINDOWS_PER_FLEET * count)
    return [replace(fleet, windows=1) for fleet in fleets(scenario, tasks or None)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("count", type=int)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    tasks = recorded(given.files)
    for name in SCENARIOS:
        for governor, found in compare(first_windows(name, given.count, given.seed, tasks), 90).items():
            print(
                f"{name}, {governor}: {found.windows_within_a_point / found.windows:.1%} within a point,"
                f" median {found.end_pct.median:.1f}, highest {found.end_pct.max:.1f},"
                f" {found.windows_refused} with a refusal",
                flush=True,
            )


if __name__ == "__main__":
    main()
