"""How many of 30 jobs finish in the first five-hour window: through the queue, and all started at once.

    python -m benchmarks.backlog 100 FILE.csv ...

A job is a whole recorded session with its subagents' requests or, with `--agents`, the work of one agent.
"""

import argparse
import itertools
import random

from benchmarks.fleets import recorded
from paced.simulate.scenario import Scenario, fleets
from tests.core.backlog_world import BacklogWorld

JOBS = 30
COSTS_PCT = ((0.35, 0.35), (0.5, 0.5), (0.05, 0.35))  # the first is the default of `paced simulate`


def finished(jobs, seeds, cost_pct):
    """Through the queue, and all at once."""
    counts = [0, 0]
    for seed, all_at_once in itertools.product(seeds, (False, True)):
        (fleet,) = fleets(Scenario(seed=seed, windows=1, cost_pct=cost_pct), jobs)
        world = BacklogWorld(fleet, random.Random(seed).sample(jobs, JOBS), all_at_once)
        world.run()
        counts[all_at_once] += world.finished
    return counts


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("count", type=int)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--agents", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    jobs, seeds = recorded(given.files, given.agents), range(given.seed, given.seed + given.count)
    for low, high in COSTS_PCT:
        queued, at_once = (each / given.count for each in finished(jobs, seeds, (low, high)))
        print(
            f"{low} to {high} points a request: queue {queued:.2f}, all at once {at_once:.2f},"
            f" {queued / at_once:.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
