"""Which of the queued jobs go next."""

from paced.jobs import records
from paced.store.job_record import Job

PAST_JOBS = 50
AT_ONCE = 2


def in_turn(found: list[Job]) -> list[Job]:
    """The queued jobs that wait for nothing but room. One that has been started goes before a new one."""
    blocked = records.blockers(found)
    ready = [job for job in found if job.queued and job.is_live and not job.kept and job.id not in blocked]
    return sorted(ready, key=lambda job: not (job.begun or job.state == "held"))


def next_jobs(found: list[Job], past: list[Job]) -> list[Job]:
    import time

    free = AT_ONCE - sum(job.queued and job.kept for job in found)
    return [job for job in in_turn(found)[: max(0, free)] if (job.due_at or 0) <= time.time()]
