"""Times whole processes against each other."""

import json
import random
import subprocess
import time
from dataclasses import dataclass, field
from statistics import median

EMPTY = "python -IS -c pass"


@dataclass
class Command:
    argv: list
    env: dict
    stdin: object = None  # JSON, or a function that gives new JSON for each run
    says: str = ""  # what its output must hold, or it has not done the work that is being timed
    times_ms: list = field(default_factory=list)

    def run_ms(self):
        stdin = json.dumps(self.stdin() if callable(self.stdin) else self.stdin).encode()
        began = time.perf_counter()
        # No timeout: with one, `run` polls for the exit, which adds up to a millisecond.
        done = subprocess.run(self.argv, input=stdin, stdout=subprocess.PIPE, env=self.env)
        took_ms = 1000 * (time.perf_counter() - began)
        assert done.returncode == 0 and self.says in done.stdout.decode(), (self.argv, done)
        return took_ms

    @property
    def median_ms(self):
        return median(self.times_ms)

    def against(self, other):
        return f"{self.median_ms / other.median_ms:.2f}x"


def race(commands, rounds):
    """In a new order each round, so that load, and what ran just before, fall on all alike."""
    order, dice = list(commands), random.Random(0)
    for command in order:
        command.run_ms()  # the first run writes bytecode and fills the page cache
    for _ in range(rounds):
        dice.shuffle(order)
        for command in order:
            command.times_ms.append(command.run_ms())
