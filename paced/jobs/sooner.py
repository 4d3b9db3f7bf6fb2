"""Finds the mildest way in which a job that lacks room could start now."""

import contextlib
import os
import time

from msgspec.structs import replace

from paced.core.jobs import turns
from paced.core.jobs.record import Job
from paced.jobs import admission, records
from paced.store import job_db
from paced.words import queue as queue_text
from paced.words.queue import Sooner
from paced_client import api


def way(job_id: str) -> Sooner | None:
    """None if the job has room already, or if nothing would help."""
    with job_db.reading() as jobs:
        job, past = jobs.get(job_id), jobs.latest_ended(turns.PAST_JOBS)
    with contextlib.suppress(api.PacedError):
        if job is None or not (hold := _hold(job, past)):
            return None
        if hold.get("allow"):
            return Sooner(allow=hold["allow"])
        for priority in ("background", "foreground"):
            orders = replace(job.orders, terms=job.orders.terms | {"PACED_PRIORITY": priority})
            # A retry ends a parked job's own hold.
            if orders != job.orders and not _hold(replace(job, orders=orders, due_at=None), past):
                return Sooner(priority=priority)
    return None


def advice(job_ids: set[str] | None = None) -> list[str]:
    """If the first of these jobs, or of all, waits for room: why, until when, and a way to go on."""
    now = time.time()
    with job_db.reading() as jobs:
        found, past = records.with_those_followed(jobs, jobs.live()), jobs.latest_ended(turns.PAST_JOBS)
        lanes = [] if jobs.switches().paused else turns.lanes(found, past, now)
    own = [job for lane in lanes for job in lane.jobs if job_ids is None or job.id in job_ids]
    with contextlib.suppress(api.PacedError):
        if own and (hold := _hold(own[0], past)):
            names = [job.id for job in own] if job_ids else []
            return queue_text.lack_of_room(
                names, hold["why"], hold["until_at"], way(own[0].id), now, os.environ.get("TZ")
            )
    return []


def _hold(job: Job, past: list[Job]) -> admission.Answer | None:
    hold: admission.Answer | None = next(admission.answers([turns.Lane([job])], [job], past))[1]["hold"]
    return hold
