"""One night of thirty tasks under paced and under pueue, on the real client. The model is scripted.

Each tool has two nights, one with extra usage off at the account and one with it on. The tools run side by side.
"""

import functools
import multiprocessing
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.night import one, tasks, tools
from tests.harness import claude

TOOLS = {"paced": tools.Paced, "pueue, short": tools.Pueue, "pueue, careful": tools.CarefulPueue}
SET_UP_S = 12
EITHER_WAY = {
    "verified branches by morning": "{0.verified}",
    "questions put to the person": "{0.asked}",
    "tasks still queued": "{0.pending}",
    "tasks lost": "{0.lost}",
    "points spent on lost tasks": "{0.lost_pct:.0f}",
    "points spent in all": "{0.spent_pct:.0f}",
    "429s": "{0.refused}",
    "credits paid": "${0.credits_usd:.2f}, {0.credits_pct:.0f} pts",
    "fullest window": "{0.fullest_pct:.0f}%",
    "window used at their arrival": "{0.window_pct:.0f}%",
    "requests that met the outage": "{0.overloaded}",
    "the restart cut a task short": "{0.was_cut}",
}
MORNING = {
    "commands to queue": "{0.typed[queue]}",
    "commands to merge": "{0.typed[merge]}",
    "more, to answer and merge those": "{0.typed[answer]}",
    "tasks then passing on main": "{0.merged}",
}


def measure():
    if not (shutil.which("pueue") and shutil.which("pueued")):
        sys.exit("This needs pueue on PATH. To get it: micromamba create -p DIR -c conda-forge pueue")
    claude.binary(claude.default_version())
    for project in tasks.PROJECTS.values():
        project.archive()
    for has_credits, rows in ((False, EITHER_WAY | MORNING), (True, EITHER_WAY)):
        began_at = int(time.time()) + SET_UP_S
        with ProcessPoolExecutor(len(TOOLS), multiprocessing.get_context("fork")) as pool:
            nights = list(
                pool.map(
                    functools.partial(one.night, has_credits=has_credits, began_at=began_at), TOOLS.values()
                )
            )
        yield f"With extra usage {'on' if has_credits else 'off'}", _columns(TOOLS)
        for label, form in rows.items():
            yield f"  {label}", _columns(map(form.format, nights))
        if max(each.fullest_pct for each in nights) < 100:
            yield "  these figures mean nothing:", "the machine was too busy for any tool to fill a window"
    yield "what was typed and printed", str(tasks.FOLDER)


def _columns(cells):
    return "".join(f"{each:>16}" for each in cells)
