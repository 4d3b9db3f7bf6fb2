"""Prints paced's speed and size, each beside what it is measured against: `benchmarks/run [NAME...]`."""

import importlib
import os
import platform
import sys

NAMES = ("client", "commands", "release", "outage", "gate", "load", "idle", "history", "queue", "branches")
ONLY_IF_NAMED = ("night",)

if unknown := set(sys.argv[1:]) - {*NAMES, *ONLY_IF_NAMED}:
    sys.exit(
        f"There is no benchmark named {unknown.pop()!r}. Choose from: {', '.join(NAMES + ONLY_IF_NAMED)}"
    )
print(
    f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
)
for name in sys.argv[1:] or NAMES:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{module.__doc__.splitlines()[0]}")
    for label, figure in module.measure():
        print(f"  {label:<34} {figure}", flush=True)
