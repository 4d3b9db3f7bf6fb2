"""One night of thirty tasks under paced and under pueue, on the real client. The model is scripted.

Each tool has two nights, one with extra usage off at the account and one with it on. All six pass at once.
"""

import multiprocessing
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.night import one, tasks, tools
from tests.harness import claude

TOOLS = {"paced": tools.Paced, "pueue, short": tools.Pueue, "pueue, careful": tools.CarefulPueue}
SET_UP_S = 30
EITHER_WAY = {
    "verified branches by morning": "{0.verified}",
    "questions put to the person": "{0.asked}",
    "tasks still queued": "{0.pending}",
    "tasks lost": "{0.lost}",
    "points spent on lost tasks": "{0.lost_pct:.0f}",
    "points spent in all": "{0.spent_pct:.0f}",
    "429s": "{0.refused}",
    "credits paid": "${0.credits_usd:.2f}",
    "fullest window": "{0.fullest_pct:.0f}%",
    "window used at their arrival": "{0.window_pct:.0f}%",
    "requests that met the outage": "{0.overloaded}",
    "tasks under way at the restart": "{0.killed}",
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
    began_at = int(time.time()) + SET_UP_S
    with ProcessPoolExecutor(2 * len(TOOLS), multiprocessing.get_context("fork")) as pool:
        off, on = (
            [pool.submit(one.night, kind, has_credits, began_at) for kind in TOOLS.values()]
            for has_credits in (False, True)
        )
    for title, nights, rows in (("off", off, EITHER_WAY | MORNING), ("on", on, EITHER_WAY)):
        yield f"With extra usage {title}", _columns(TOOLS)
        for label, form in rows.items():
            yield f"  {label}", _columns(form.format(each.result()) for each in nights)
    yield "what was typed and printed", str(tasks.FOLDER)


def _columns(cells):
    return "".join(f"{each:>16}" for each in cells)
