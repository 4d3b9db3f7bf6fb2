"""`paced queue wait`: follows jobs until none of them can go on."""

import time
from dataclasses import dataclass

from paced.core.jobs import State
from paced.jobs import backlog, records, starter
from paced.store import job_db
from paced.store.job_record import Switches

TICK_S = 0.25


@dataclass(frozen=True)
class Outcome:
    states: list[State]
    timed_out: bool
    switches: Switches


def wait(names: tuple[str, ...], timeout_s: float) -> Outcome:
    """With no names, it waits for every job, including those that are added meanwhile."""
    give_up_at = time.monotonic() + timeout_s
    with job_db.reading() as jobs:
        found = records.current(jobs)
    # A job that failed a moment before this command began must not go unnoticed.
    awaited = backlog.by_name(*names)(found) if names else records.latest_batch(found)
    states = {job.id: job.state for job in awaited}
    while True:
        with job_db.reading() as jobs:
            found, switches = records.current(jobs), jobs.switches()
        own = [job for job in found if job.id in states or (job.is_live and not names)]
        # A job that is removed before it is done must not count as a success.
        states = {each: "done" if state == "done" else "cancelled" for each, state in states.items()}
        states |= {job.id: job.state for job in own}
        stuck = records.stuck(found)
        pending = [job for job in own if job.is_live and job.id not in stuck]
        goes_on = any(job.kept or not (job.queued and switches.paused_for) for job in pending)
        if not goes_on or time.monotonic() >= give_up_at:
            return Outcome(list(states.values()), goes_on, switches)
        starter.revive()
        time.sleep(TICK_S * (1 + len(found) / 100))
