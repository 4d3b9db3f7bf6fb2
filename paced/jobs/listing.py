"""The jobs as commands show them."""

import contextlib
import os
import time

from paced.core.jobs import turns
from paced.core.jobs.record import Job, Spend
from paced.core.jobs.turns import Lane, Obstacle
from paced.jobs import admission, records, starter
from paced.store import job_db
from paced.words import jobs as job_text
from paced.words.jobs import JobView
from paced.words.queue import Queue
from paced.words.text import printable, shorten
from paced_client import paths
from paced_client.wire import PacedError

NAME_COLUMNS = 60
_NOTHING = Spend()


def queue(ended_within_s: float) -> Queue:
    """The live jobs, those that ended within that time, and those that await their user."""
    now = time.time()
    with job_db.reading() as jobs:
        found, switches = records.current(jobs, now - ended_within_s), jobs.switches()
        past, damaged = jobs.latest_ended(turns.PAST_JOBS), sorted(jobs.damaged)
    obstacles, lanes = turns.obstacles(found, now), turns.lanes(found, past, now)
    in_turn = {job.id for lane in lanes for job in lane.jobs}
    shown = [job for job in found if job.is_live or now - job.changed_at < ended_within_s or job.awaits_user]
    shown.sort(
        key=lambda job: 3 if job.id in obstacles else 2 - turns.is_started(job) if job.id in in_turn else 0
    )
    logs = paths.jobs_dir()
    views = {job.id: view(job, obstacles.get(job.id), now, logs) for job in shown}
    listed = Queue(
        now, switches.paused, switches.paused_for, starter.runner_pid(), list(views.values()), damaged
    )
    waiting = len(in_turn) + sum(
        each.follows is not None or each.shares_folder_with is not None for each in obstacles.values()
    )
    with contextlib.suppress(PacedError):  # as from a daemon that an upgrade has yet to restart
        for lane, answer in admission.answers(lanes, found, past) if not switches.paused else ():
            _explain(lane, answer, views, now)
            if answer["hold"]:
                listed.lacks_room = listed.lacks_room or lane.jobs[0].id
            if answer["fit"] is not None:
                listed.fit = min(waiting, max(listed.fit or 0, answer["fit"]))
                listed.fit_tonight = min(
                    waiting, max(listed.fit_tonight or 0, answer.get("fit_tonight") or 0)
                )
            listed.week_ends_at = listed.week_ends_at or answer["week_ends_at"]
    return listed


def _explain(lane: Lane, answer: admission.Answer, views: dict[str, JobView], now: float) -> None:
    """Say of a lane's first job what it waits for, and of its last when it should start."""
    first, last = views[lane.jobs[0].id], views[lane.jobs[-1].id]
    last.due_at = last.due_at or answer["last_starts_at"]
    if first.state == "waiting" and (hold := answer["hold"]):
        first.due_at, first.why = hold["until_at"], hold["why"]
    elif first.state == "waiting" and not lane.is_open(now):
        first.cause, first.due_at, first.why = "service", lane.outage_until_at, job_text.WAITS_FOR_THE_SERVICE


def view(
    job: Job, obstacle: Obstacle | None = None, now: float | None = None, logs: str | None = None
) -> JobView:
    why, cause = (job_text.why(job), job.cause) if job.why and job.state != "running" else (None, None)
    if job.queued and job.state == "waiting" and cause not in ("interrupted", "silent", "service", "disk"):
        why = cause = None  # its cause says how it ended before it was retried, not why it waits
    if obstacle and (other := job_text.obstacle(obstacle)):
        why, cause = other, None
    orders, spend, tree, result = job.orders, job.cost.spend or _NOTHING, job.tree, job.result
    text = job.why.text if job.why and cause else None
    return JobView(
        id=job.id,
        name=job.name or _found_name(job),
        state=job.state,
        stage=job.stage,
        cause=cause,
        why=why,
        next=None if job.is_live else job_text.next_command(job),
        question=text if cause == "question" else None,
        output=None if cause == "question" else text,
        queued=job.queued,
        priority=orders.terms.get("PACED_PRIORITY", "background"),
        folder=orders.folder,
        repository=orders.project,
        after=orders.after,
        session=job.talk.session,
        pid=job.pid,
        log=f"{logs}/{job.id}.log" if logs else job_db.log_file(job.id),
        resumes=job.counts.resumes,
        max_resumes=orders.max_resumes,
        exit_code=None if job.is_live else result.exit_code,
        added_at=job.added_at or None,
        started_at=job.started_at,
        changed_at=job.changed_at,
        due_at=job.due_at,
        every_s=orders.every_s,
        duration_s=round(turns.worked_s(job, now or time.time()), 1) if job.started_at else 0.0,
        usd=round(spend.usd, 6) if job.cost.spend else None,
        credits_usd=round(spend.credits_usd, 6),
        billed_to=turns.payer(orders.logins),
        five_hour_pts=spend.five_hour_pts and round(spend.five_hour_pts, 3),
        week_pts=spend.week_pts and round(spend.week_pts, 3),
        branch=tree.branch if tree else None,
        worktree=tree.path if tree else None,
        target=tree.target if tree else None,
        diff=tree.diff if tree else None,
        verified=result.verified,
        ready=job.is_ready,
        merged=result.fate == "merged",
        discarded=result.fate == "discarded",
        denied=result.denied,
        last_message=result.last_message,
    )


def _found_name(job: Job) -> str:
    """A job of `paced run` stores no prompt, so it is named from its transcript when it is shown."""
    from paced.claude import transcript

    prompt = None
    with contextlib.suppress(OSError):
        if path := transcript.of_session(job.talk.session, job.orders.account.get("CLAUDE_CONFIG_DIR")):
            prompt = transcript.first_prompt(path)
    return shorten(printable(prompt or os.path.basename(job.orders.folder or "") or job.id), NAME_COLUMNS)
