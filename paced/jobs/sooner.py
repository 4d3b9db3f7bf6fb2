"""Finds the mildest terms under which a job that lacks room could start now."""

import contextlib

from msgspec.structs import replace

from paced.jobs import admission, starter
from paced.store import job_db
from paced_client import api


def options(job_id: str) -> list[str]:
    """Options for `paced queue retry`. There are none if the job has room already, or if none would help."""
    with job_db.reading() as jobs:
        job, past = jobs.get(job_id), jobs.latest_ended(admission.PAST_JOBS)
    if job is None:
        return []
    logins = starter.about_the_runner()[1:]
    with contextlib.suppress(api.PacedError):
        reserve = f"{api.call('status')['reserve_pct']:g}"
        # A reserve of its own frees a job from the week's plan, and leaves it the fixed line.
        for more in (
            {},
            {"priority": "background"},
            {"priority": "background", "reserve": reserve},
            {"priority": "foreground"},
        ):
            terms = job.terms | {f"PACED_{key.upper()}": each for key, each in more.items()}
            # A retry ends a parked job's own hold, so only new terms are tried without it.
            tried = replace(job, after=[], terms=terms, due_at=job.due_at if terms == job.terms else None)
            if not any(answer["hold"] for _, answer in admission.answers([tried], past, logins)):
                return [word for key, each in more.items() for word in (f"--{key}", each)]
    return []
