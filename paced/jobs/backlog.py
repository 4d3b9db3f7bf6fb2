"""What the user does to the queue. Each change is one transaction, so a mistake changes nothing."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from paced.core.jobs import events as ev
from paced.core.jobs.record import Job, JobError, Switches
from paced.jobs import records
from paced.store import job_db
from paced.store.job_db import Jobs
from paced.store.job_recipe import Recipe
from paced_client import paths

if TYPE_CHECKING:
    from paced.jobs.amending import Amendment

MAX_LIVE_JOBS = 10_000
KEPT_S = 30 * 86400
LET_GO_S = 3.0  # a keeper holds its lock for a moment after its job has ended

Choice = Callable[[list[Job]], list[Job]]  # picks jobs from all of them, inside the transaction


def by_name(*texts: str) -> Choice:
    return lambda found: list(
        {job.id: job for job in (records.named(found, each) for each in texts)}.values()
    )


def queued(found: list[Job]) -> list[Job]:
    return [job for job in found if job.queued]


def waiting(found: list[Job]) -> list[Job]:
    return [job for job in queued(found) if job.is_live and not job.stage]


def unsuccessful(found: list[Job]) -> list[Job]:
    return [job for job in queued(found) if job.state in ("failed", "needs_you")]


def ready(found: list[Job]) -> list[Job]:
    return sorted((job for job in found if job.is_ready), key=lambda job: job.added_at)


def finished(found: list[Job]) -> list[Job]:
    followed = {each for job in found if job.is_live for each in job.orders.after}
    return [job for job in found if job.state in ("done", "cancelled") and job.id not in followed]


def chosen(choice: Choice) -> list[Job]:
    with job_db.reading() as jobs:
        return choice(records.current(jobs))


def not_yet_added(jobs: Jobs, new: list[Job]) -> set[str]:
    """The ids of those whose tasks are not in the queue already. A task that has moved to another heading is."""
    where = new[0].orders.project or new[0].orders.folder
    old = (job.orders for job in (jobs.all() if new[0].orders.task else ()))
    known = Counter(each.task for each in old if each.task and (each.project or each.folder) == where)
    left = [(job.id, job.orders.task or "") for job in new]
    for text_only in (False, True):
        if text_only:
            known = Counter(each.partition("/")[0] for each in known.elements())
        unmatched = []
        for job_id, task in left:
            key = task.partition("/")[0] if text_only else task
            unmatched += [(job_id, task)] * (known[key] <= 0)
            known[key] -= 1
        left = unmatched
    return {job_id for job_id, _ in left}


def add(new: list[tuple[Job, Recipe]], in_order: bool) -> list[Job]:
    """Returns those that were added."""
    with job_db.writing() as jobs:
        wanted = not_yet_added(jobs, [job for job, _ in new])
        new = [each for each in new if each[0].id in wanted]
        if len(jobs.live()) + len(new) > MAX_LIVE_JOBS:
            raise JobError(f"The queue holds at most {MAX_LIVE_JOBS:,} unfinished jobs. Nothing was added.")
        if new and (gone := [each for each in new[0][0].orders.after if not jobs.get(each)]):
            raise JobError(f"Job {gone[0]} has been removed. Nothing was added.")
        for (before, _), (job, _) in zip(new, new[1:] * in_order, strict=False):
            job.orders.after = [before.id]
        jobs.add(new)
    return [job for job, _ in new]


def put_first(choice: Choice) -> list[Job]:
    with job_db.writing() as jobs:
        found = choice(records.current(jobs))
        for job in reversed(found):
            if not job.queued:
                raise JobError(f"Job {job.id} came from `paced run`, so it does not wait for a turn.")
            if not job.is_live:
                raise JobError(f"Job {job.id} has ended. `paced queue retry {job.id}` queues it again.")
            jobs.put_first(job.id)
    return found


def set_paused(paused: bool) -> None:
    with job_db.writing() as jobs:
        jobs.save_switches(Switches(paused=paused))


@contextlib.contextmanager
def holding(job: Job) -> Iterator[Job]:
    """The job as it is now, with its lock, so that nothing else works in its worktree or its conversation."""
    lock = None if job.stage else job_db.claim(job.id, LET_GO_S)
    with lock or contextlib.nullcontext():
        with job_db.reading() as jobs:
            latest = records.Transaction(jobs).get(job.id)
        if latest.is_live:
            raise JobError(f"Job {job.id} has not ended. `paced queue cancel {job.id}` ends it.")
        if lock is None:
            raise _in_use(job)
        yield latest


def _in_use(job: Job) -> JobError:
    return JobError(f"Job {job.id} is open, or being merged, in another terminal.")


def _refuse_if_in_use(found: list[Job]) -> None:
    for job in found:
        if not job.is_live and job.started_at and job_db.lock_file(job.id).exists():
            if not (lock := job_db.claim(job.id, LET_GO_S)):
                raise _in_use(job)
            lock.close()


def retry(choice: Choice, amendment: "Amendment") -> list[Job]:
    records.recover()
    with records.changing() as change:
        jobs, retried = change.jobs, []
        _refuse_if_in_use(found := choice(jobs.all()))
        for job in found:
            before = jobs.recipe(job.id)
            event, recipe = amendment.of(job, before)
            event.orders.after = [each for each in job.orders.after if jobs.get(each)]
            retried.append(change.apply(job, event))
            if recipe and recipe != before:
                jobs.save_recipe(job.id, recipe)
        if found and (jobs.switches().paused_for or not jobs.switches().paused):
            jobs.save_switches(Switches())
    return retried


def cancel(choice: Choice) -> list[Job]:
    """Returns once the jobs' processes have ended."""
    with records.changing() as change:
        cancelled = [change.apply(job, ev.Cancel()) for job in choice(change.jobs.all())]
    if running := [job for job in cancelled if job.stage]:
        from paced.jobs import processes

        processes.end(running)
        records.recover()
        if left := [each.pid for job in running for each in processes.of(job).members()]:
            raise JobError(f"These processes could not be ended: {', '.join(map(str, left))}.")
    return cancelled


def remove(choice: Choice, ends_repeats: bool = False) -> list[tuple[Job, list[str]]]:
    """End the jobs and delete them with their commands and logs. Returns each, and what there is to say of it."""
    found = chosen(choice)
    if not (ids := {job.id for job in found}):
        return []
    _refuse_if_in_use(found)
    if any(job.stage for job in found):
        cancel(lambda every: [job for job in every if job.id in ids and job.is_live])
    remarks: dict[str, list[str]] = {each: [] for each in ids}
    with records.changing() as change:
        removed = [job for job in change.jobs.all() if job.id in ids]
        if started := [job for job in removed if job.stage]:
            raise JobError(f"Job {started[0].id} has just been started. Give the command again.")
        for job in removed:
            if job.orders.every_s and job.state in ("done", "failed", "needs_you") and not ends_repeats:
                change.apply(job, ev.Discarded(job.tree))
                remarks[job.id].append(
                    f"It repeats, as job {change.repeats[-1].id}. Remove that one to end this."
                )
        _delete(change, removed)
    for job in removed:
        if job.tree and (job.tree.made or os.path.exists(job.tree.path)):
            from paced.jobs import worktrees

            remarks[job.id] += [f"{kept}." for kept in [worktrees.tidy(job.tree)] if kept]
    return [(job, remarks[job.id]) for job in removed]


def remove_damaged(job_ids: tuple[str, ...]) -> list[str]:
    """Delete those of these jobs whose records cannot be read."""
    with job_db.reading() as jobs:
        damaged = [each for each in job_ids if not jobs.get(each) and each in jobs.damaged]
    if damaged:
        with job_db.writing() as jobs:
            jobs.delete(damaged)
    return damaged


def _delete(change: records.Transaction, removed: list[Job]) -> None:
    change.jobs.delete(job.id for job in removed)
    undone = {job.id for job in removed if job.state != "done"}
    with_work = {job.id for job in removed if job.has_work_to_merge}
    for job in change.jobs.live():
        # A worktree that has yet to be made was to start from the work in the removed job's.
        needed = undone | with_work if job.tree and not job.tree.made else undone
        if not job.stage and (gone := needed.intersection(job.orders.after)):
            change.apply(job, ev.Orphaned(min(gone)))


def forget_old() -> None:
    """Remove jobs that ended long ago, except those that await their user. A leap of the clock ages none.

    A task of a file loses only its log, or adding that file again would do the task again.
    """
    from paced.store import state_file

    try:
        stored = state_file.load(paths.state_file())
    except (state_file.CorruptError, state_file.NewerFormatError):  # `paced doctor` reports these
        return
    now = (stored and stored.state.believed_at) or time.time()
    with job_db.reading() as jobs:
        ended = [job for job in jobs.ended_before(now - KEPT_S) if not job.awaits_user]
        old = {job.id for job in ended if not job.orders.task}
        old -= {each for job in (jobs.live() if old else ()) for each in job.orders.after}
    for job in ended:
        if job.orders.task:
            Path(job_db.log_file(job.id)).unlink(missing_ok=True)
    if old:
        with contextlib.suppress(JobError):  # one of them is in use, so they can wait for another day
            remove(lambda found: [job for job in found if job.id in old])
