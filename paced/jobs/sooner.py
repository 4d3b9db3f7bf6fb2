"""Finds the mildest way in which a job that lacks room could start now."""

import contextlib

from msgspec.structs import replace

from paced.core.jobs import turns
from paced.core.jobs.record import Job
from paced.core.windows import WEEKLY_WINDOWS
from paced.jobs import admission
from paced.store import job_db
from paced.words.queue import Sooner
from paced_client import api


def way(job_id: str) -> Sooner | None:
    """None if the job has room already, or if nothing would help."""
    with job_db.reading() as jobs:
        job, past = jobs.get(job_id), jobs.latest_ended(turns.PAST_JOBS)
    with contextlib.suppress(api.PacedError):
        if job is None or not (hold := _hold(job, past)):
            return None
        if hold["reason"] == "pace" and hold["window"] in WEEKLY_WINDOWS:
            return "allow"
        for priority in ("background", "foreground"):
            orders = replace(job.orders, terms=job.orders.terms | {"PACED_PRIORITY": priority})
            # A retry ends a parked job's own hold.
            if orders != job.orders and not _hold(replace(job, orders=orders, due_at=None), past):
                return priority
    return None


def _hold(job: Job, past: list[Job]) -> admission.Answer | None:
    hold: admission.Answer | None = next(admission.answers([turns.Lane([job])], [job], past))[1]["hold"]
    return hold
