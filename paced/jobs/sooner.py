"""Finds the mildest terms under which a job that lacks room could start now."""

import contextlib

from msgspec.structs import replace

from paced.core.jobs import turns
from paced.jobs import admission
from paced.store import job_db
from paced_client import api


def options(job_id: str) -> list[str]:
    """Options for `paced queue retry`. There are none if the job has room already, or if none would help."""
    with job_db.reading() as jobs:
        job, past = jobs.get(job_id), jobs.latest_ended(turns.PAST_JOBS)
    if job is None:
        return []
    with contextlib.suppress(api.PacedError):
        reserve = f"{api.call('status')['reserve_pct']:g}"
        # A reserve of its own frees a job from the week's plan, and leaves it the fixed line.
        for more in (
            {},
            {"priority": "background"},
            {"priority": "background", "reserve": reserve},
            {"priority": "foreground"},
        ):
            terms = job.orders.terms | {f"PACED_{key.upper()}": each for key, each in more.items()}
            # A retry ends a parked job's own hold, so only new terms are tried without it.
            is_held = terms == job.orders.terms and job.state == "held"
            tried = replace(
                job, orders=replace(job.orders, terms=terms), due_at=job.due_at if is_held else None
            )
            if not any(
                answer["hold"] for _, answer in admission.answers([turns.Lane([tried])], [tried], past)
            ):
                return [word for key, each in more.items() for word in (f"--{key}", each)]
    return []
