"""A run that outlives its terminal. It waits in a process of its own, so no daemon can start it twice."""

import contextlib
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from paced.claude import transcript
from paced.claude.arguments import Arguments, is_claude
from paced.core import runs
from paced.jobs import attended, child, jobs, outcome
from paced.jobs.jobs import Job, JobError, State
from paced.jobs.launch import Terms
from paced.jobs.outcome import EXIT_STOPPED, say
from paced_client import api

HANDOFF = " The notes that come with this say where the work stands."
EXIT_CRASH = 70


@dataclass
class Due:
    """A session that waits to be resumed, and the lock that keeps every other job off it."""

    session: str
    transcript: Path
    directory: str
    resume: runs.Resume
    claim: IO[bytes]
    terms: Terms  # those that it ran under, and would shed in a new process


def plan_resume(prefix: str, terms: Terms, grace_s: float) -> Due:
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
    line_pct = outcome.line_pct(status, attended.caller(kept | terms).terms)
    reset_at = (hold and hold.until_at) or runs.next_reset_at(outcome.readings(status), line_pct)
    if not reset_at:
        raise JobError(f"No reset is known to wait for. Resume it now: claude --resume {session}")
    if not (claim := jobs.claim(session)):
        raise JobError(f"A job for session {session[:8]} is there already; `paced status` lists it.")
    wrapping_up = view is not None and view.state in ("working", "queued")
    resume = runs.Resume(reset_at, grace_s, transcript.Responses(path).count(), wrapping_up)
    return Due(session, path, directory, resume, claim, kept)


def detach(job: Job, work: Callable[[], int | None]) -> None:
    """Do the work in a new session of processes, and return once the job is listed."""
    jobs.forget_old()
    claim = jobs.claim(job.id)
    log = os.open(job.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    listed, tell = os.pipe()
    sys.stdout.flush()
    if pid := os.fork():
        os.close(tell)
        job.pid = pid
        if not os.read(listed, 1):
            raise JobError(f"The job did not start; see {job.log}.")
        return
    try:
        os.setsid()
        if os.isatty(0):
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        job.pid = os.getpid()
        job.save(job.state)
        os.write(tell, b".")
        job.exit_code = work()
    except KeyboardInterrupt:
        say("Cancelled.")
    except SystemExit as done:
        job.exit_code = done.code if isinstance(done.code, int) else 1
    except Exception:  # the boundary: nobody is watching, so it goes in the log
        traceback.print_exc()
        job.exit_code = EXIT_CRASH
    finally:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            ends: dict[int | None, State] = {None: "cancelled", 0: "finished", EXIT_STOPPED: "stopped"}
            job.due_at = None
            job.save(ends.get(job.exit_code, "failed"))
            del claim
        finally:
            os._exit(0)


class Worker:
    """Runs the command, and goes on after each reset: from a hold if it is still there, else by `--resume`."""

    def __init__(self, job: Job, command: list[str], terms: Terms, grace_s: float) -> None:
        self._job, self._command, self._terms, self._grace_s = job, command, terms, grace_s
        self._own = attended.caller(terms).terms
        self._counted_at = 0.0  # the last reset that has been counted as a resume

    def work(self, due: Due | None, handoff: Path | None) -> int | None:
        """The exit code, or None if it was called off."""
        while True:
            code = self._resume(due, handoff) if due else self._run(self._command)
            if code is None:
                return None
            status = outcome.status()
            stops = outcome.stops(status, self._own)
            for stop in stops:
                outcome.report(stop, status.now)
            if not stops:
                return code if code >= 0 else 128 - code
            if due:
                due.claim.close()
            if not (due := self._next(stops, status.now)):
                return EXIT_STOPPED
            handoff = None

    def _next(self, stops: list[outcome.Stop], now: float) -> Due | None:
        session, hold = stops[0]
        if not (
            is_claude(self._command[0]) and runs.passes_with_time(hold.reason, hold.window) and hold.until_at
        ):
            return None
        if self._own.max_wait_s is not None and hold.until_at - now > self._own.max_wait_s:
            return None
        if self._job.resumes >= self._job.max_resumes:
            say(f"This job has used its {self._job.max_resumes} resumes (--max-resumes).")
            return None
        try:
            return plan_resume(session.id, self._terms, self._grace_s)
        except JobError as error:
            say(str(error))
            return None

    def _resume(self, due: Due, handoff: Path | None) -> int | None:
        job, responses = self._job, transcript.Responses(due.transcript)
        job.session, job.due_at = due.session, due.resume.reset_at
        job.save("waiting")
        say(f"Session {due.session[:8]} resumes after {outcome.when(job.due_at, time.time())}.")
        try:
            while (action := due.resume.step(responses.count(), time.time())) == "wait":
                time.sleep(child.TICK_S)
            os.chdir(due.directory)
        except OSError as error:
            say(f"Not resumed: {error.filename}: {error.strerror}.")
            return 1
        views = (each for each in outcome.status().sessions if each.id == due.session)
        if action == "cancel" or any(each.in_flight or each.waiting for each in views):
            say("Cancelled: the session has gone on without this job.")
            return None
        job.resumes, self._counted_at = job.resumes + 1, due.resume.reset_at
        self._terms = due.terms | self._terms
        os.environ["PWD"] = due.directory
        with contextlib.ExitStack() as stack:
            notes = stack.enter_context(open(os.devnull, "rb"))
            try:
                notes = stack.enter_context(handoff.open("rb")) if handoff else notes
            except OSError as error:
                say(f"Resuming without {handoff}: {error.strerror}.")
            prompt = attended.CONTINUE + ("" if notes.name == os.devnull else HANDOFF)
            words = Arguments.read(self._command[1:]).resuming(due.session, prompt)
            return self._run([self._command[0], *words], notes.fileno())

    def _run(self, command: list[str], stdin: int | None = None) -> int:
        self._job.due_at = None
        self._job.save("running")
        return attended.run_once(command, self._terms, self._tick, stdin)

    def _tick(self) -> float:
        """Keep the listing true, and count each reset that a hold waits out."""
        job, before = self._job, (self._job.session, self._job.due_at)
        try:
            status = outcome.status()
            held = outcome.in_state("held", status, self._own)
            job.session = next((each.id for each in outcome.sessions(status, self._own)), job.session)
            waits = [
                (each, hold.until_at)
                for each, hold in held
                if hold.until_at and hold.reason in ("reserve", "limit")
            ]
            for session, until_at in waits:
                if runs.is_another_reset(until_at, self._counted_at, status.now):
                    if job.resumes >= job.max_resumes:
                        attended.decline(session.id, self._terms, session.headless)
                    else:
                        job.resumes, self._counted_at = job.resumes + 1, until_at
            job.due_at = max((until_at for _, until_at in waits), default=None)
            if (job.session, job.due_at) != before:
                job.save("waiting" if job.due_at else "running")
        except (OSError, api.PacedError) as error:  # the command must not lose its keeper over this
            say(f"The job's listing is out of date: {error}")
        return 2 * child.TICK_S
