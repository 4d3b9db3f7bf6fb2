"""A job's conversation: where it stands, and the command that begins it or goes on with it."""

import time
import uuid
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from paced.claude import transcript
from paced.claude.arguments import Arguments
from paced.core.gate import runs
from paced.core.jobs import events as ev
from paced.core.jobs.record import Job
from paced.jobs import outcome, watch
from paced.jobs.output import Log
from paced.words import briefs

TICK_S = 0.25


def wait(job: Job, log: Log, check: Callable[[], None]) -> ev.Due:
    """Wait for the job's time, if the runner has not. `check` raises to end the wait."""
    path, due_at = transcript.of_session(job.talk.session), 0.0 if job.queued else job.due_at or 0.0
    is_watched = path is not None and job.talk.responses is not None
    resume = runs.Resume(
        due_at, job.orders.grace_s * is_watched, job.talk.responses or 0, job.talk.wrapping_up
    )
    count = transcript.Responses(path).count if path and is_watched else int
    if path and not job.queued:
        log.say(f"Session {path.stem[:8]} resumes after {outcome.when(due_at, time.time())}.")
    while (action := resume.step(count(), time.time())) == "wait":
        time.sleep(TICK_S)
        check()
    views = (each for each in outcome.status().sessions if each.id == job.talk.session) if is_watched else ()
    return ev.Due(is_taken_over=action == "cancel" or any(each.in_flight or each.waiting for each in views))


def standing(job: Job, arguments: Arguments) -> ev.Prepared:
    path = transcript.of_session(job.talk.session)
    if path and transcript.read(path, job.talk.joined_at).prompted:
        return ev.Prepared("finished" if transcript.read(path, job.talk.asked_at).finished else "open")
    # The id is settled and saved before the command starts, so that a crash cannot lose the conversation.
    joined = [] if arguments.has("--fork-session") else arguments.values("--resume") + arguments.values("-r")
    known = [*arguments.values("--session-id"), *filter(transcript.of_session, joined)]
    if not (known or arguments.joins):
        return ev.Prepared(session=str(uuid.uuid4()))
    return ev.Prepared(session=known[0] if known else None, joins=arguments.joins)


def with_past_spend(job: Job, prepared: ev.Prepared) -> ev.Prepared:
    """What a conversation spent before the job took it up is not the job's."""
    session = prepared.session or job.talk.session
    if job.talk.asked_at or job.talk.sessions or not (prepared.joins or prepared.conversation != "none"):
        return prepared
    views = (each for each in outcome.status().sessions if each.id == session)
    return replace(prepared, spent_before=next(map(watch.spend, views), None))


def folder(job: Job) -> str | None:
    """Where a conversation that has begun belongs."""
    path = transcript.of_session(job.talk.session)
    return transcript.directory(path) if path else None


def words(job: Job, order: ev.Work, arguments: Arguments, log: Log) -> tuple[list[str], bytes]:
    """The arguments for `claude`, and what to add to its input."""
    brief = None if arguments.has("--json-schema") else briefs.brief(job)
    told = arguments.telling(brief) if brief else arguments
    # A conversation keeps the system prompt that it began with, so one that the job joins gets the brief as input.
    if not order.resumes:
        is_named = arguments.has("--session-id") or arguments.joins
        named = [] if is_named or not job.talk.session else ["--session-id", job.talk.session]
        more = [briefs.prompt(job, None) if job.talk.message else None, brief if arguments.joins else None]
        return [*named, *told.words], "".join(f"\n\n{each}" for each in more if each).encode(errors="replace")
    assert job.talk.session
    prompt, notes = briefs.prompt(job, order.after), b""
    if job.orders.handoff:
        try:
            notes, prompt = Path(job.orders.handoff).read_bytes(), prompt + briefs.HANDOFF
        except OSError as error:
            log.say(f"Resuming without {job.orders.handoff}: {error.strerror}.")
    return told.resuming(job.talk.session, f"{prompt}\n\n{briefs.STATUS}" if brief else prompt), notes
