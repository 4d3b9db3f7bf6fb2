"""Reads job records, and is their only writer: every change goes through `life.step`."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from paced.core.jobs import turns
from paced.core.jobs.record import Job, JobError
from paced.store import job_db
from paced.store.job_db import Jobs
from paced.words import jobs as job_text
from paced_client import locks

if TYPE_CHECKING:  # a listing seldom needs the machine, so it is imported late
    from paced.core.jobs.events import Event, Order


class Transaction:
    """One transaction."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs
        self.news: list[tuple[Job, str | None]] = []  # each job to announce, and why it has paused the queue
        self.repeats: list[Job] = []
        self.order: Order | None = None  # what the last event asks of the job's keeper

    def get(self, job_id: str) -> Job:
        if job := self.jobs.get(job_id):
            return job
        raise JobError(f"Job {job_id} has been removed.")

    def apply(self, job: Job, *events: "Event") -> Job:
        from paced.core.jobs import events as ev
        from paced.core.jobs import life

        for event in events:
            job, effects = life.step(job, event, time.time())
            self.order, paused_for = None, None
            for effect in effects:
                match effect:
                    case ev.Tally(failure):
                        before = self.jobs.switches()
                        after = turns.tally(before, failure, job_text.why(job))
                        paused_for = None if before.paused else after.paused_for
                        self.jobs.save_switches(after)
                    case ev.Announce():
                        self.news.append((job, paused_for))
                    case ev.Repeat(orders):
                        from paced.jobs import origin

                        new_id = os.urandom(4).hex()
                        tree = job.tree and origin.named(job.tree, new_id, job.name or "")
                        self.repeats.append(life.again(job, orders, new_id, tree, time.time()))
                        self.jobs.add([(self.repeats[-1], self.jobs.recipe(job.id))])
                    case _:
                        self.order = effect
        self.jobs.save(job)
        return job


@contextlib.contextmanager
def changing() -> Iterator[Transaction]:
    with job_db.writing() as jobs:
        yield (change := Transaction(jobs))
    if change.news:
        from paced.jobs import news

        for job, paused_for in change.news:
            news.announce(job, paused_for)


def is_lost(job: Job) -> bool:
    """Whether its keeper has died. Ask inside a transaction, or the keeper may just have finished."""
    return job.stage is not None and not locks.is_held(job_db.lock_file(job.id))


def recover() -> None:
    """End what is left of the jobs whose keepers have died, and only then record that they were interrupted."""
    with job_db.reading() as jobs:
        lost = [job for job in jobs.live() if is_lost(job)]
    for job in lost:
        from paced.core.jobs.events import Interrupted
        from paced.jobs import processes

        # With the lock, nobody can give the job a new keeper, whose processes would bear the same mark.
        if lock := job_db.claim(job.id):
            with lock:
                processes.of(job).end()
                with changing() as change:
                    if change.jobs.get(job.id) == job:
                        change.apply(job, Interrupted())


def current(jobs: Jobs, ended_since_at: float = 0.0) -> list[Job]:
    """The jobs that are live, have ended since then, await their user, or are followed by a live job.

    A job whose keeper has died is shown as it will be once the runner has seen that.
    """
    found = with_those_followed(jobs, jobs.all(ended_since_at))
    for index, job in enumerate(found):
        if job.stage and is_lost(job):
            from paced.core.jobs import events, life

            found[index] = life.step(job, events.Interrupted(), max(job.changed_at, job.noted_at))[0]
    return found


def with_those_followed(jobs: Jobs, found: list[Job]) -> list[Job]:
    known = {job.id for job in found}
    missing = {each for job in found if job.orders.after and job.is_live for each in job.orders.after} - known
    return found + list(filter(None, map(jobs.get, sorted(missing))))


def sources(jobs: Jobs, job: Job) -> list[Job]:
    """The jobs whose unmerged work this one builds on: those that it follows or, if they have none, their own."""
    found, todo, seen = [], list(job.orders.after), set()
    while todo:
        if (each := jobs.get(todo.pop(0))) and each.id not in seen:
            seen.add(each.id)
            if not each.has_work_to_merge:
                todo += each.orders.after
            elif each.tree and job.tree and each.tree.repository == job.tree.repository:
                found.append(each)
    return found


def named(found: list[Job], text: str) -> Job:
    """The one job with this id or name, or else the one whose id, name or session starts so."""
    exact = [job for job in found if text in (job.id, job.name)]
    # A name that is used night after night means the job that has not been dealt with.
    matches = [job for job in exact if job.is_ready or job.state not in ("done", "cancelled")] or exact
    if text and not matches:
        start = text.casefold()
        matches = [
            job
            for job in found
            if any((each or "").casefold().startswith(start) for each in (job.id, job.name, job.talk.session))
        ]
    if not matches:
        raise JobError(f"No job matches {text!r}; `paced queue --all` lists them.")
    if len(matches) > 1:
        ids = ", ".join(job.id for job in matches[:5]) + ", …" * (len(matches) > 5)
        raise JobError(f"{len(matches)} jobs match {text!r}: {ids}. Give an id.")
    return matches[0]


def find(text: str) -> Job:
    with job_db.reading() as jobs:
        job = jobs.get(text)
        return job if job and not is_lost(job) else named(current(jobs), text)
