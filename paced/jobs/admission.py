"""Asks the core which queued job goes next."""

from collections.abc import Iterator
from typing import Any

from paced.jobs import records, variables
from paced.store.job_record import Job, Spend
from paced_client import api

PAST_JOBS = 50
# Jobs that agree on these variables meet the same line, so they wait in one lane.
_LANE = ("PACED_PRIORITY", "PACED_RESERVE", "CLAUDE_CONFIG_DIR", "PACED_ACCOUNT")

Answer = dict[str, Any]  # a `NextJob`; importing that type would slow a listing down


def in_turn(found: list[Job]) -> list[Job]:
    """The queued jobs that wait for nothing but room. One that has been started goes before a new one."""
    blocked = records.blockers(found)
    ready = [job for job in found if job.queued and job.is_live and not job.kept and job.id not in blocked]
    return sorted(ready, key=lambda job: not _is_started(job))


def lanes(found: list[Job]) -> list[list[Job]]:
    by_terms: dict[tuple[str | None, ...], list[Job]] = {}
    for job in in_turn(found):
        by_terms.setdefault(
            tuple(job.terms.get(name) or job.variables.get(name) for name in _LANE), []
        ).append(job)
    return list(by_terms.values())


def answers(found: list[Job], past: list[Job], logins: list[str]) -> Iterator[tuple[list[Job], Answer]]:
    """Each lane, with the core's answer for its first job. `logins` names the runner's login variables."""
    running = [_work(job) for job in found if job.queued and job.kept]
    costs = [_work(job) for job in past if job.state == "done" and job.spend and job.spend.usd]
    env = {name: value for name, value in api.environment().items() if name == "HOME"}
    env |= dict.fromkeys(set(logins) & set(variables.LOGINS), "1")
    for lane in lanes(found):
        job = lane[0]
        backlog: dict[str, object] = {"waiting": len(lane), "running": running, "past": costs}
        if _is_started(job):
            backlog["started"] = {"resumes": job.resumes}
        if job.state == "held" and job.due_at:
            window, used_pct = job.held_in or (None, None)
            held = {"held_at": job.changed_at, "due_at": job.due_at, "window": window, "used_pct": used_pct}
            backlog["started"] = {"resumes": job.resumes, **held}
        terms = {name: value for name in _LANE if (value := job.terms.get(name) or job.variables.get(name))}
        yield lane, api.call("next_job", env=env | terms, backlog=backlog)


def next_job(found: list[Job], past: list[Job]) -> Job | None:
    return next(
        (lane[0] for lane, answer in answers(found, past, variables.logins()) if answer["start"]), None
    )


def _is_started(job: Job) -> bool:
    return job.begun or job.state == "held"


def _work(job: Job) -> dict[str, object]:
    spend = job.spend or Spend()
    points = {"five_hour": spend.five_hour_pts, "seven_day": spend.week_pts}
    return {
        "pts": {name: each for name, each in points.items() if each is not None},
        "worked_s": records.worked_s(job),
        "is_claude": job.resumable,
        "is_held": job.state == "held",
    }
