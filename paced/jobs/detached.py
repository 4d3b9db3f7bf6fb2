"""Starts a job for `paced run`: at once, in the caller's own environment, and with no prompt written to disk."""

import os
import time

from msgspec.structs import replace

from paced.claude import transcript
from paced.claude.arguments import Arguments, is_claude
from paced.core.gate import runs
from paced.core.jobs import events as ev
from paced.core.jobs.record import Job, JobError, Orders, Talk, Why
from paced.jobs import adding, attended, backlog, outcome, records, starter, variables
from paced.jobs.launch import Variables
from paced.store import job_db
from paced.store.job_recipe import Recipe, encode


def start(job_id: str, command: list[str], orders: Orders, session: str | None) -> Job:
    """With `session`, the job is to resume the one whose id starts so, after the reset."""
    arguments = adding.pinned(Arguments.read(command[1:])) if is_claude(command[0]) else None
    command, now = [command[0], *arguments.words] if arguments else command, time.time()
    job = Job(
        id=job_id, state="waiting", added_at=now, changed_at=now, orders=adding.orders_here(orders, arguments)
    )
    if session is not None:
        job = _resuming(job, session)
    # Resumed without one of its options, a job might have more permissions than it was given.
    terms, options = job.orders.terms, arguments.plain_resume_options if arguments else None
    if options is None or "PACED_PAUSE_PROMPT" in terms:
        job.orders, recipe = replace(job.orders, terms={}, is_stored=False), None
    else:
        recipe = Recipe([command[0], *options], variables.shell())

    backlog.forget_old()
    records.recover()
    lock = job_db.claim(job.id)
    assert lock
    secrets, env = encode((command, terms)).encode(), dict(os.environ) | variables.whereabouts()
    # The runner is there to resume the job, should a logout end its keeper.
    with starter.handing_over(only_as_a_service=True):
        try:
            with lock, starter.keeper(job, lock, env, secrets) as keeper, records.changing() as change:
                keeper.returncode = 0  # it is meant to outlive this process, so Popen need not warn of that
                if job.talk.session and any(
                    each.talk.session == job.talk.session for each in change.jobs.live()
                ):
                    raise JobError(
                        f"A job for session {job.talk.session[:8]} is there already; `paced status` lists it."
                    )
                change.jobs.add([(job, recipe)])
                return change.apply(job, ev.Turn(keeper.pid, job))
        except JobError:
            for path in (job_db.log_file(job.id), job_db.lock_file(job.id)):
                os.unlink(path)
            raise


def _resuming(job: Job, prefix: str) -> Job:
    """The job, set to wait for the session's reset, with the terms that a new process would otherwise lose."""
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
    terms: Variables = {
        name: str(value) for name, value in had.items() if value is not None
    } | job.orders.terms
    lines_pct = outcome.lines_pct(status, attended.caller(terms).terms)
    due_at = (hold and hold.until_at) or runs.next_reset_at(outcome.readings(status), lines_pct)
    if not due_at:
        raise JobError(f"No reset is known to wait for. Resume it now: claude --resume {session}")
    talk = Talk(
        session=session,
        begun=True,
        judged_from_at=job.added_at,
        responses=transcript.Responses(path).count(),
        wrapping_up=view is not None and view.state in ("working", "queued"),
    )
    orders = replace(job.orders, folder=directory, terms=terms)
    return replace(job, why=Why("hold"), due_at=due_at, orders=orders, talk=talk)
