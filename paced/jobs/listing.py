"""The jobs as commands show them."""

import contextlib
import os
import shlex
import time

from paced.jobs import admission, records, starter
from paced.store import job_db
from paced.store.job_record import Job, Spend
from paced.words import jobs as job_text
from paced.words.jobs import JobView
from paced.words.queue import Queue
from paced.words.text import printable, shorten
from paced_client.wire import PacedError

NAME_COLUMNS = 60


def queue(ended_within_s: float) -> Queue:
    """The live jobs, those that ended within that time, and the queued ones that need their user."""
    now = time.time()
    with job_db.reading() as jobs:
        found, switches = records.current(jobs, now - ended_within_s), jobs.switches()
        past = jobs.latest_ended(admission.PAST_JOBS)
    blocked = records.blockers(found)
    turn = {job.id: index for index, job in enumerate(admission.in_turn(found))}
    shown = [job for job in found if job.is_live or now - job.changed_at < ended_within_s or awaits_user(job)]
    shown.sort(key=lambda job: turn.get(job.id, len(turn) if job.id in blocked else -1))
    about = starter.about_the_runner() if starter.is_running() else []
    views = {job.id: view(job, blocked.get(job.id)) for job in shown}
    listed = Queue(
        now, switches.paused, switches.paused_for, int(about[0]) if about else None, list(views.values())
    )
    with contextlib.suppress(PacedError):  # as from a daemon that an upgrade has yet to restart
        for lane, answer in admission.answers(found, past, about[1:]) if not switches.paused else ():
            views[lane[-1].id].due_at = views[lane[-1].id].due_at or answer["last_starts_at"]
            if (hold := answer["hold"]) and lane[0].state == "waiting":
                views[lane[0].id].due_at, views[lane[0].id].why = hold["until_at"], hold["why"]
            if hold:
                listed.lacks_room = listed.lacks_room or lane[0].id
            if answer["fit"] is not None:
                listed.fit = min(len(turn) + len(blocked), max(listed.fit or 0, answer["fit"]))
            listed.week_ends_at = listed.week_ends_at or answer["week_ends_at"]
    return listed


def awaits_user(job: Job) -> bool:
    return job.queued and job.state == "needs_you"


def view(job: Job, blocker: Job | None = None) -> JobView:
    why = job_text.why(job.cause, job.detail, job.exit_code) if job.state != "running" else None
    if job.queued and job.state == "waiting" and job.cause != "interrupted":
        why = None  # its cause says how it ended before it was retried, not why it waits
    if blocker:
        why = f"after {blocker.id}" + ("" if blocker.is_live else f" ({job_text.state_name(blocker.state)})")
    spend, tree = job.spend or Spend(), job.worktree
    return JobView(
        id=job.id,
        name=job.name or _found_name(job),
        state=job.state,
        cause=job.cause if why and not blocker else None,
        why=why,
        next=_next(job),
        queued=job.queued,
        priority=job.terms.get("PACED_PRIORITY"),
        folder=job.folder,
        after=job.after,
        session=job.session,
        pid=job.pid,
        log=job.log,
        resumes=job.resumes,
        max_resumes=job.max_resumes,
        exit_code=job.exit_code,
        added_at=job.added_at or None,
        started_at=job.started_at,
        changed_at=job.changed_at,
        due_at=job.due_at,
        duration_s=round(records.worked_s(job), 1),
        usd=round(spend.usd, 6) if job.spend else None,
        five_hour_pts=spend.five_hour_pts and round(spend.five_hour_pts, 3),
        week_pts=spend.week_pts and round(spend.week_pts, 3),
        branch=tree.branch if tree else None,
        worktree=tree.path if tree else None,
        last_message=job.last_message,
    )


def _next(job: Job) -> str | None:
    if job.state not in ("needs_you", "failed"):
        return None
    if job.queued:
        return job_text.retry_command(job.id, job.cause, job.detail, job.empty_pool, job.resumable)
    there = f"cd {shlex.quote(job.folder)} && " if job.folder else ""
    return f"{there}claude --resume {job.session}" if job.session else None


def _found_name(job: Job) -> str:
    """A job of `paced run` stores no prompt, so it is named from its transcript when it is shown."""
    from paced.claude import transcript

    prompt = None
    with contextlib.suppress(OSError):
        for path in (
            transcript.find(job.session, job.variables.get("CLAUDE_CONFIG_DIR")).values()
            if job.session
            else ()
        ):
            prompt = transcript.first_prompt(path)
    return shorten(printable(prompt or os.path.basename(job.folder or "") or job.id), NAME_COLUMNS)
