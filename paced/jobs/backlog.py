"""What the user does to the queue. Each change is one transaction, so a mistake changes nothing."""

import contextlib
import os
import signal
import time
from collections.abc import Callable

from paced.jobs import events, records, worktrees
from paced.store import job_db
from paced.store.job_db import Jobs
from paced.store.job_record import Job, JobError, Switches

MAX_LIVE_JOBS = 10_000
KEPT_S = 30 * 86400
PATIENCE_S = 10.0  # for a job to end when it is told to, and again when it is killed

Choice = Callable[[list[Job]], list[Job]]  # picks jobs from all of them, inside the transaction


def by_name(*texts: str) -> Choice:
    return lambda found: list(
        {job.id: job for job in (records.named(found, each) for each in texts)}.values()
    )


def queued(found: list[Job]) -> list[Job]:
    return [job for job in found if job.queued]


def waiting(found: list[Job]) -> list[Job]:
    return [job for job in queued(found) if job.is_live and not job.kept]


def unsuccessful(found: list[Job]) -> list[Job]:
    return [job for job in queued(found) if job.state in ("failed", "needs_you")]


def finished(found: list[Job]) -> list[Job]:
    return [job for job in _ended_and_unfollowed(found) if job.state in ("done", "cancelled")]


def _ended_and_unfollowed(found: list[Job]) -> list[Job]:
    followed = {each for job in found if job.is_live for each in job.after}
    return [job for job in found if not job.is_live and job.id not in followed]


def add(new: list[tuple[Job, list[str]]], after: list[str]) -> None:
    with job_db.writing() as jobs:
        if len(jobs.live()) + len(new) > MAX_LIVE_JOBS:
            raise JobError(f"The queue holds at most {MAX_LIVE_JOBS:,} unfinished jobs. Nothing was added.")
        followed = by_name(*after)(jobs.all()) if after else []
        if new[0][0].worktree and sum(job.worktree is not None for job in followed) > 1:
            raise JobError(
                "A worktree can start from the work of only one job, and --after names several that have "
                "worktrees. Chain them, each --after the one before."
            )
        for job, command in new:
            if jobs.get(job.id):
                raise JobError("Two jobs drew the same id. Nothing was added; give the command again.")
            job.after = [each.id for each in followed]
            jobs.save(job)
            jobs.save_command(job.id, command)


def put_first(choice: Choice) -> list[Job]:
    with job_db.writing() as jobs:
        chosen = choice(records.current(jobs))
        for job in reversed(chosen):
            if not job.queued:
                raise JobError(f"Job {job.id} came from `paced run`, so it does not wait for a turn.")
            if not job.is_live:
                raise JobError(f"Job {job.id} has ended. `paced queue retry {job.id}` queues it again.")
            jobs.put_first(job.id)
    return chosen


def set_paused(paused: bool) -> None:
    with job_db.writing() as jobs:
        jobs.save_switches(Switches(paused=paused))


def retry(
    choice: Choice, amend: Callable[[Job, list[str]], list[str]], fresh: bool, has_changes: bool
) -> list[Job]:
    """Queue jobs again. `amend` changes a job's terms, and returns its command."""
    with job_db.writing() as jobs:
        chosen, now = choice(records.current(jobs)), time.time()
        for job in chosen:
            command = jobs.command(job.id)
            if job.kept:
                raise JobError(f"Job {job.id} has been started. End it first: paced queue cancel {job.id}")
            if job.is_live and not (has_changes or fresh):
                raise JobError(f"Job {job.id} is in the queue already.")
            if command is None or (fresh and not job.queued):
                rest = f" To go on: claude --resume {job.session}" if job.session else ""
                raise JobError(f"Job {job.id} came from `paced run`, so its command was not stored.{rest}")
            jobs.save_command(job.id, amend(job, command))
            if job.queued and (fresh or job.state == "done"):
                job.session, job.begun, job.responses, job.cause = None, False, None, None
            elif job.is_live and not job.started_at:
                jobs.save(job)
                continue
            job.begun = job.begun and job.resumable
            if not job.is_live:
                job.judged_from_at = now
            job.enter("waiting", now, job.cause if job.session and job.cause != "interrupted" else None)
            job.cancelling, job.exit_code, job.due_at, job.interruptions = False, None, None, 0
            job.after = [each for each in job.after if jobs.get(each)]
            jobs.save(job)
        if chosen and (jobs.switches().paused_for or not jobs.switches().paused):
            jobs.save_switches(Switches())
    return chosen


def cancel(choice: Choice) -> list[Job]:
    """Returns once the jobs' processes have ended."""
    with job_db.writing() as jobs:
        chosen = choice(records.current(jobs))
        for job in chosen:
            if not job.is_live and job.state != "needs_you":
                raise JobError(f"Job {job.id} has ended already.")
            job.cancelling = True
            if not job.kept:
                job.enter("cancelled", time.time())
                job.due_at = job.responses = None
            jobs.save(job)
    _end([job for job in chosen if job.kept])
    for job in chosen:
        job.enter("cancelled", time.time())
        if job.started_at:
            events.announce(job)
    return chosen


def _end(running: list[Job]) -> None:
    alive = running
    for number in (signal.SIGTERM, signal.SIGKILL):
        for job in alive:
            # The whole group, to reach a `claude` under a wrapper script.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(job.pid, number)
        give_up_at = time.monotonic() + PATIENCE_S
        while (alive := list(filter(records.is_alive, alive))) and time.monotonic() < give_up_at:
            time.sleep(0.05)
    if alive:
        raise JobError(
            f"Job {alive[0].id} was told to end, and has not yet. Its process group is {alive[0].pid}."
        )
    with job_db.writing() as jobs:
        for ended in filter(None, (jobs.get(job.id) for job in running)):
            if records.recover(ended, time.time()):
                jobs.save(ended)


def remove(choice: Choice) -> list[tuple[Job, str | None]]:
    """End the jobs and delete them with their commands and logs. Returns each, and what is kept of its work."""
    with job_db.reading() as jobs:
        ids = {job.id for job in choice(records.current(jobs))}
    if not ids:
        return []
    cancel(lambda found: [job for job in found if job.id in ids and job.is_live])
    with job_db.writing() as jobs:
        removed = [job for job in records.current(jobs) if job.id in ids]
        _delete(jobs, removed)
    return [
        (job, worktrees.tidy(job.worktree) if job.worktree and job.worktree.made else None) for job in removed
    ]


def _delete(jobs: Jobs, removed: list[Job]) -> None:
    for job in removed:
        jobs.delete(job.id)
    undone = {job.id for job in removed if job.state != "done"}
    with_worktrees = {job.id for job in removed if job.worktree}
    for job in jobs.live():
        # A worktree that has yet to be made was to start from the work in the removed job's.
        needed = undone | with_worktrees if job.worktree and not job.worktree.made else undone
        if gone := needed.intersection(job.after):
            job.enter("needs_you", time.time(), "orphaned", min(gone))
            jobs.save(job)


def forget_old() -> None:
    """Remove jobs that ended long ago, except a queued one that still needs its user."""

    def old(found: list[Job]) -> list[Job]:
        ended = (job for job in _ended_and_unfollowed(found) if not (job.queued and job.state == "needs_you"))
        return [job for job in ended if time.time() - job.changed_at > KEPT_S]

    remove(old)
