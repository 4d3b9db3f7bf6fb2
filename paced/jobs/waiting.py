"""`paced queue wait`: follows jobs until none of them can go on."""

import time
from dataclasses import dataclass

from paced.core.jobs import turns
from paced.core.jobs.record import Job, JobState, Switches
from paced.jobs import backlog, records, starter
from paced.store import files, job_db

TICK_S = 0.05
READ_EVERY_S = 2.0  # a keeper's death changes no file


@dataclass(frozen=True)
class Outcome:
    states: list[JobState]
    timed_out: bool
    switches: Switches


def wait(names: tuple[str, ...], timeout_s: float) -> Outcome:
    """With no names, it waits for every job, including those that are added meanwhile."""
    give_up_at, states = time.monotonic() + timeout_s, None
    while True:
        began_at, stamp = time.monotonic(), files.stamp(str(job_db.file()))
        with job_db.reading() as jobs:
            found, switches = records.current(jobs), jobs.switches()
        if states is None:  # a job that failed a moment before this command began must not go unnoticed
            awaited = backlog.by_name(*names)(found) if names else turns.latest_batch(found, time.time())
            states = {job.id: job.state for job in awaited if names or not _is_resting(job)}
        own = [job for job in found if job.id in states or (job.is_live and not (names or _is_resting(job)))]
        # A job that is removed before it is done must not count as a success.
        states = {each: "done" if state == "done" else "cancelled" for each, state in states.items()}
        states |= {job.id: job.state for job in own}
        stuck = turns.stuck(found)
        pending = [job for job in own if job.is_live and job.id not in stuck]
        goes_on = any(job.stage or not (job.queued and switches.paused_for) for job in pending)
        outcome = Outcome(list(states.values()), goes_on, switches)
        if not goes_on:
            return outcome
        if not switches.paused or any(job.stage for job in found):
            starter.revive()
        # A long queue takes time to read, so it is read for at most a quarter of the time.
        not_before_at = time.monotonic() + 3 * (time.monotonic() - began_at)
        while (now := time.monotonic()) < not_before_at or (
            now < began_at + READ_EVERY_S and files.stamp(str(job_db.file())) == stamp
        ):
            if now >= give_up_at:
                return outcome
            time.sleep(TICK_S)
        if now >= give_up_at:
            return outcome


def _is_resting(job: Job) -> bool:
    """Whether it repeats, and is not due yet. There is always such a copy, so nobody can wait for them all."""
    return bool(
        job.orders.every_s
        and job.state == "waiting"
        and not job.started_at
        and (job.due_at or 0) > time.time()
    )
