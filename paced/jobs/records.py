"""Reads and updates job records, and corrects those whose processes have died."""

import contextlib
import time
from collections.abc import Iterator

from paced.core import jobs as rules
from paced.store import job_db
from paced.store.job_db import Jobs
from paced.store.job_record import Job, JobError
from paced_client import locks

BATCH_GAP_S = 60.0
SAME_START_S = 2.0  # a process's creation time is worked out from the boot time, which moves with the clock


def is_alive(job: Job) -> bool:
    """Whether its keeper or its command is running. The command goes on if only the keeper is killed."""
    return locks.is_held(job_db.lock_file(job.id)) or command_is_running(job)


def command_is_running(job: Job) -> bool:
    return job.process is not None and abs((created_at(job.process[0]) or 0) - job.process[1]) < SAME_START_S


def created_at(pid: int) -> float | None:
    import psutil  # slow to import, and a listing seldom needs it

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.Error:
        return None


def recover(job: Job, now: float) -> bool:
    """Update the record of a job whose processes died, as in a restart. Returns whether it changed."""
    if not job.kept or is_alive(job):
        return False
    job.kept, job.process = False, None
    if job.cancelling:
        job.enter("cancelled", now)
        job.due_at = job.responses = None
    elif job.queued or not job.resumable or job.responses is None:  # not a job that only waited for a reset
        may_resume = job.resumable or (job.queued and not job.begun)
        state, cause = rules.conclude(rules.Exit(None, None, may_resume, job.interruptions))
        job.interruptions, job.due_at = job.interruptions + 1, None
        job.enter(state, now, cause)
    return True


def worked_s(job: Job) -> float:
    return job.worked_s + (
        max(0.0, time.time() - job.noted_at) if job.state == "running" and job.process else 0.0
    )


def current(jobs: Jobs, ended_since_at: float = 0.0) -> list[Job]:
    """The jobs that are live, have ended since then, need their user, or are followed by a live job."""
    found = with_those_followed(jobs, jobs.all(ended_since_at, or_in="needs_you"))
    for job in found:
        if job.kept:
            recover(job, max(job.changed_at, job.noted_at))
    return found


@contextlib.contextmanager
def changing(job_id: str) -> Iterator[Job]:
    with job_db.writing() as jobs:
        job = jobs.get(job_id)
        if job is None:
            raise JobError(f"Job {job_id} has been removed.")
        yield job
        job.noted_at = time.time()
        jobs.save(job)


def named(found: list[Job], text: str) -> Job:
    """The one job with this id or name, or else the one whose id, name or session starts so."""
    exact = [job for job in found if text in (job.id, job.name)]
    # A name that is used night after night means the job that has not finished.
    matches = [job for job in exact if job.state not in ("done", "cancelled")] or exact
    if text and not matches:
        matches = [
            job
            for job in found
            if any(
                (each or "").casefold().startswith(text.casefold())
                for each in (job.id, job.name, job.session)
            )
        ]
    if not matches:
        raise JobError(f"No job matches {text!r}; `paced queue --all` lists them.")
    if len(matches) > 1:
        ids = ", ".join(job.id for job in matches[:5]) + ", …" * (len(matches) > 5)
        raise JobError(f"{len(matches)} jobs match {text!r}: {ids}. Give an id.")
    return matches[0]


def blockers(found: list[Job]) -> dict[str, Job]:
    """For each job that follows others, the first of them that is not done. `found` must include them."""
    undone = {job.id: job for job in found if job.state != "done"}
    return {
        job.id: blocker
        for job in found
        if job.is_live and (blocker := next((undone[each] for each in job.after if each in undone), None))
    }


def latest_batch(found: list[Job]) -> list[Job]:
    """The live jobs, and the queued ones that have ended since the queue was last empty for BATCH_GAP_S."""
    batch: list[Job] = []
    from_at = float("inf")
    for job in sorted(found, key=lambda job: -float("inf") if job.is_live else -job.changed_at):
        if job.is_live or (job.queued and job.changed_at >= min(from_at, time.time()) - BATCH_GAP_S):
            batch += [job] * (job.state != "cancelled")
            from_at = min(from_at, job.added_at) if job.queued else from_at
    return batch


def with_those_followed(jobs: Jobs, found: list[Job]) -> list[Job]:
    known = {job.id for job in found}
    missing = {each for job in found if job.is_live for each in job.after} - known
    return found + list(filter(None, map(jobs.get, sorted(missing))))


def stuck(found: list[Job]) -> set[str]:
    """The live jobs that follow, however indirectly, one that has ended without being done."""
    blocked, ids = blockers(found), set()
    for job in sorted(found, key=lambda job: job.added_at):  # a job is added after those that it follows
        if (blocker := blocked.get(job.id)) and (not blocker.is_live or blocker.id in ids):
            ids.add(job.id)
    return ids
