"""Starts a job for `paced run`: at once, in the caller's own environment, and with no prompt written to disk."""

import os
import sys
import time

from paced.claude import transcript
from paced.claude.arguments import Arguments, is_claude
from paced.core.gate import runs
from paced.jobs import attended, backlog, outcome, records, starter, variables
from paced.jobs.keeper import Keeper
from paced.jobs.launch import Terms
from paced.store import job_db
from paced.store.job_record import Job, JobError


def start(job: Job, command: list[str], terms: Terms, session: str | None) -> Job:
    """With `session`, the job is to resume the one whose id starts so, after the reset."""
    backlog.forget_old()
    job.log, job.folder, job.variables = str(job_db.log_file(job.id)), os.getcwd(), variables.own()
    job.logins = variables.logins()
    job.added_at = job.changed_at = time.time()
    if session is not None:
        terms = _plan_resume(job, session, terms) | terms
    # Resumed without one of its options, a job might have more permissions than it was given.
    options = Arguments.read(command[1:]).plain_resume_options if is_claude(command[0]) else None
    job.resumable = options is not None and "PACED_PAUSE_PROMPT" not in terms
    job.terms, job.kept = terms if job.resumable else {}, True

    lock = job_db.claim(job.id)
    log = os.open(job.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    listed, tell = os.pipe()
    sys.stdout.flush()
    # SQLite's connections do not survive a fork, so the record is written after it.
    if not (pid := os.fork()):
        try:
            os.setsid()
            os.close(tell)
            if os.isatty(0):
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(log, 1)
            os.dup2(log, 2)
            if os.read(listed, 1):
                Keeper(job, command, terms).keep()
        finally:
            os._exit(0)
    job.pid = pid
    try:
        with job_db.writing() as jobs:
            live = (each for each in records.current(jobs, time.time()) if each.is_live)
            if job.session and any(each.session == job.session for each in live):
                raise JobError(
                    f"A job for session {job.session[:8]} is there already; `paced status` lists it."
                )
            jobs.save(job)
            if options is not None and job.resumable:
                jobs.save_command(job.id, [command[0], *options])
    except JobError:
        for path in (job_db.log_file(job.id), job_db.lock_file(job.id)):
            path.unlink()
        raise
    os.write(tell, b".")
    del lock
    starter.ensure(only_as_a_service=True)  # to resume the job, should a logout end its keeper
    return job


def _plan_resume(job: Job, prefix: str, terms: Terms) -> Terms:
    """Set the job to wait for the session's reset. Returns the terms that a new process would otherwise lose."""
    found = transcript.find(prefix) if prefix and "/" not in prefix else {}
    if len(found) != 1:
        problem = f"{len(found)} saved sessions start" if found else "No saved session starts"
        raise JobError(f"{problem} with {prefix!r}; `paced status` lists the stopped ones.")
    ((session, path),) = found.items()
    directory = transcript.directory(path)
    if not (directory and os.path.isdir(directory)):
        raise JobError(
            f"Session {session[:8]} ran in {directory or 'an unknown folder'}, which is not there."
        )

    status = outcome.status()
    view = next((each for each in status.sessions if each.id == session), None)
    hold = view.hold if view else None
    if hold and hold.reason != "retry" and not runs.passes_with_time(hold.reason, hold.window):
        raise JobError(f"No reset would let session {session[:8]} go on: {hold.why}.")
    had = {"PACED_POOL": view.pool, "PACED_RESERVE": view.reserve_pct} if view else {}
    kept = {name: str(value) for name, value in had.items() if value is not None}
    lines_pct = outcome.lines_pct(status, attended.caller(kept | terms).terms)
    job.due_at = (hold and hold.until_at) or runs.next_reset_at(outcome.readings(status), lines_pct)
    if not job.due_at:
        raise JobError(f"No reset is known to wait for. Resume it now: claude --resume {session}")
    job.enter("waiting", job.added_at, "hold")
    job.session, job.folder, job.begun, job.judged_from_at = session, directory, True, job.added_at
    job.responses = transcript.Responses(path).count()
    job.wrapping_up = view is not None and view.state in ("working", "queued")
    return kept
