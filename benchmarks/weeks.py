"""Scores the week's plan and the weekly forecast through the real core, pooled over people.

    python -m benchmarks.weeks plan FILE.csv:OWNER ... 7 8 --shifts 0 55
    python -m benchmarks.weeks forecast FILE.csv:OWNER ...

A bare number is the seed of a made-up person. Each person is run at each of `--busy`, and on all three plans.
"""

import argparse
import itertools

from paced.core.config import Config
from paced.core.windows import SEVEN_DAY, WEEK_S
from paced.replay import run as replay
from paced.replay.score import BASELINE, score
from paced.replay.trace import Row
from paced.simulate import people, weeks, workload

RATIOS = (0.116, 0.22, None)
MADE_UP_WEEKS = 10


def persons(name, busy, shifts):
    if name.isdigit():
        return [people.made_up(int(name), MADE_UP_WEEKS, pct) for pct in busy]
    path, _, owner = name.rpartition(":")
    with open(path, "rb") as file:
        tasks = workload.read(file)
    return [
        people.recorded(tasks, owner, pct, 3600 * hours) for pct, hours in itertools.product(busy, shifts)
    ]


def tallies(found, ratio, governor, is_new=False):
    """The people alone, and beside the backlog. With `is_new`, over their first two weeks."""
    trials = [weeks.Trial(each, ratio, *((0, 2) if is_new else (2, each.weeks - 2))) for each in found]
    return [
        weeks.total([weeks.run(each, govern) for each in trials])
        for govern in (None, weeks.GOVERNORS[governor])
    ]


def trace(person):
    """The weekly readings of a person alone: each change, and the first in each quarter of an hour."""
    meter, last = weeks.Meter(person.opened_at, None), None
    for at, model, tokens in person.uses:
        meter.advance(at)
        if at < person.opened_at + person.weeks * WEEK_S and meter.burn(at, person.pct(model, tokens)):
            reading = meter.readings()[SEVEN_DAY]
            if (at // 900, reading) != last:
                yield Row(at, SEVEN_DAY, reading.used_pct, reading.resets_at, "person", None)
            last = (at // 900, reading)


def forecast_score(found):
    """The error over the straight line's, and the band's coverage."""
    scores = [score(replay.standings(list(trace(each)), Config()))[SEVEN_DAY] for each in found]
    ours, straight = (
        sum(each.forecasts * each.methods[name].mean_error_pct for each in scores)
        for name in ("paced", BASELINE)
    )
    return ours / straight, sum(each.forecasts * each.coverage for each in scores) / sum(
        s.forecasts for s in scores
    )


def _said(alone, shared):
    found = weeks.score(alone, shared)
    shares = ((name, getattr(found, name)) for name in found.__struct_fields__)
    return " ".join(f"{name} {100 * share:.1f}" for name, share in shares if share is not None)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("plan", "forecast"))
    parser.add_argument("people", nargs="+")
    parser.add_argument("--busy", nargs="+", type=float, default=(50, 85))
    parser.add_argument(
        "--shifts", nargs="+", type=float, default=(0,), help="hours before the first request"
    )
    parser.add_argument("--governors", nargs="+", default=("fixed", "even", "background", "idle"))
    parser.add_argument("--new", action="store_true", help="score the first two weeks, with no history")
    given = parser.parse_args()
    groups = {name: persons(name, given.busy, given.shifts) for name in given.people}
    if given.what == "forecast":
        for name, found in (*groups.items(), ("all", sum(groups.values(), []))):  # noqa: RUF017
            print("{}: error {:.3f} of the line's, band covers {:.0%}".format(name, *forecast_score(found)))
        return
    for governor, ratio in itertools.product(given.governors, RATIOS):
        pairs = {name: tallies(found, ratio, governor, given.new) for name, found in groups.items()}
        print(f"{governor}, ratio {ratio}: {_said(*map(weeks.total, zip(*pairs.values(), strict=True)))}")
        for name, pair in pairs.items():
            print(f"    {name}: {_said(*pair)}", flush=True)


if __name__ == "__main__":
    main()
