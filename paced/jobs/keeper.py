"""Keeps one job: runs its command, resumes its conversation, and records how it ended.

A queued job's keeper leaves when the job has to wait, and the runner starts another. The keeper of a job from
`paced run` stays through every wait, because only it has that job's command and environment.
"""

import contextlib
import os
import signal
import sys
import time
import traceback
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from paced.claude import transcript
from paced.claude.arguments import Arguments, is_claude
from paced.core import jobs as rules
from paced.core.gate import runs
from paced.install.settings import SettingsError
from paced.jobs import (
    attended,
    child,
    ending,
    events,
    launch,
    outcome,
    records,
    starter,
    variables,
    worktrees,
)
from paced.jobs.outcome import say
from paced.jobs.watch import Watch
from paced.store import job_db
from paced.store.job_record import Job, JobError
from paced.words import jobs as job_text

EXIT_CRASH = 70
# A queued `claude` gives up its process in a long hold. Any other job waits in its process.
PARKING = {"PACED_MAX_WAIT": "15m", "PACED_AT_RESERVE": "park"}
WAITING = {"PACED_MAX_WAIT": "8d"}


class Keeper:
    def __init__(self, job: Job, command: list[str], terms: launch.Terms) -> None:
        self._job, self._command = job, command
        self._terms = (PARKING if job.queued and job.resumable else WAITING) | terms
        self._arguments = Arguments.read(command[1:]) if is_claude(command[0]) else None
        self._terminated = False
        self._log_from_bytes = 0  # where the latest attempt's output begins

    def keep(self) -> NoReturn:
        try:
            signal.signal(signal.SIGTERM, self._note_termination)
            self._work()
            if not self._terminated:
                starter.ensure(only_as_a_service=not self._job.queued)
        except Exception:  # the boundary: nobody is watching, so it goes in the log
            traceback.print_exc()
            with contextlib.suppress(JobError):
                self._settle("failed", "error", "paced itself failed; the log says how", EXIT_CRASH)
        finally:
            os._exit(0)

    def _note_termination(self, *_: object) -> None:
        self._terminated = True

    def _work(self) -> None:
        """On SIGTERM it returns with the record unsettled, and `records.recover` treats that like a kill."""
        while self._job.kept and not self._terminated:
            try:
                if self._job.responses is None or self._wait():
                    self._attempt()
            except launch.UnenforceableError as error:
                self._settle("needs_you", "setup", str(error), outcome.EXIT_STOPPED)
            except (JobError, SettingsError) as error:
                self._settle("needs_you", "setup", str(error))
            except OSError as error:
                self._settle("needs_you", "setup", f"{error.filename}: {error.strerror}")
            except SystemExit as done:
                code = done.code if isinstance(done.code, int) else 1
                self._settle("failed", "error", f"{self._command[0]} cannot be run", code)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Job]:
        with records.changing(self._job.id) as self._job:
            yield self._job

    def _transcript(self) -> Path | None:
        return transcript.find(self._job.session).get(self._job.session) if self._job.session else None

    def _wait(self) -> bool:
        """Wait for the job's time, if the runner has not. Returns whether its conversation still needs it."""
        job, path = self._job, self._transcript()
        if path is None or job.responses is None:
            return True
        due_at = 0.0 if job.queued else job.due_at or 0.0
        resume = runs.Resume(due_at, job.grace_s, job.responses, job.wrapping_up)
        responses = transcript.Responses(path)
        if not job.queued:
            say(f"Session {path.stem[:8]} resumes after {outcome.when(due_at, time.time())}.")
        while (action := resume.step(responses.count(), time.time())) == "wait":
            time.sleep(child.TICK_S / 4)
            if self._terminated:
                return False
        views = (each for each in outcome.status().sessions if each.id == job.session)
        if action == "cancel" or any(each.in_flight or each.waiting for each in views):
            self._settle("cancelled", "taken_over")
            return False
        with self._changing() as job:
            job.resumes, job.responses, job.wrapping_up = job.resumes + 1, None, False
        return True

    def _attempt(self) -> None:
        job, path = self._job, self._transcript() if self._arguments else None
        resumes = path is not None and transcript.read(path, job.joined_at).prompted
        if (
            resumes
            and path
            and job.cause == "interrupted"
            and transcript.read(path, job.judged_from_at).finished
        ):
            Watch(job, self._terms, True).close()
            return self._conclude(0, time.time())  # the command had finished; only its keeper was killed
        if self._arguments and job.begun and not resumes:
            return self._settle("needs_you", "interrupted", job_text.CONVERSATION_GONE)
        if not job.queued and job.logins != variables.logins():  # another account might pay for it
            return self._settle("needs_you", "interrupted", job_text.OTHER_LOGIN)
        folder = self._folder(transcript.directory(path) if resumes and path else None)
        os.chdir(folder)
        os.environ["PWD"] = folder
        with contextlib.ExitStack() as cleanup:
            command, stdin = self._resuming(cleanup) if resumes else (self._beginning(), None)
            began_at, is_first = time.time(), job.started_at is None
            with self._changing() as job:
                job.enter("running", began_at)
                job.started_at, job.due_at, job.responses = job.started_at or began_at, None, None
                # A queued `claude` has begun once its transcript shows a reply. Any other job has begun now,
                # because paced cannot see what it does.
                job.begun = job.begun or not (job.queued and job.resumable and job.session)
            if self._terminated or job.cancelling:
                self._terminated = True
                return None
            events.announce(job)
            watch = cleanup.enter_context(
                contextlib.closing(Watch(job, self._terms, self._arguments is not None))
            )
            if is_first:
                watch.leave_out_the_past()
            self._log_from_bytes = os.fstat(sys.stdout.fileno()).st_size
            code = attended.run_once(command, self._terms, watch.tick, stdin, watch.started)
        # A command that was told to end may exit 0 all the same, so only the transcript can say that it is done.
        return None if self._terminated else self._conclude(code, began_at)

    def _folder(self, of_the_session: str | None) -> str:
        job, tree = self._job, self._job.worktree
        assert job.folder
        if tree and tree.made:
            worktrees.restore(tree)
        elif tree:
            with job_db.reading() as jobs:
                followed = [each.worktree for each in map(jobs.get, job.after) if each and each.worktree]
            base = worktrees.make(tree, followed[0] if followed else None)
            with self._changing() as job:
                job.worktree = tree
                tree.base, tree.made = base, True
        folder = worktrees.place(tree, job.folder or "") if tree else job.folder or ""
        return of_the_session or folder

    def _beginning(self) -> list[str]:
        """The command, with the id of its conversation settled first, so that a crash cannot lose it."""
        arguments = self._arguments
        if arguments is None:
            return self._command
        joins = arguments.has("-c", "--continue", "-r", "--resume", "--from-pr", "--teleport")
        given = arguments.values("--session-id")
        chosen = [] if joins or given else [str(uuid.uuid4())]
        joined = (
            [] if arguments.has("--fork-session") else arguments.values("--resume") + arguments.values("-r")
        )
        known = [*chosen, *given, *(each for each in joined if each in transcript.find(each))]
        with self._changing() as job:
            job.session = known[0] if known else None
            job.joined_at = job.judged_from_at = time.time() if joins else 0.0
        return [self._command[0], *(["--session-id", *chosen] if chosen else []), *arguments.words]

    def _resuming(self, cleanup: contextlib.ExitStack) -> tuple[list[str], int]:
        job = self._job
        assert self._arguments and job.session
        prompt = job_text.CARRY_ON.get(job.cause, job_text.CARRY_ON[None])
        notes = cleanup.enter_context(open(os.devnull, "rb"))  # noqa: SIM115
        if job.handoff:
            try:
                notes = cleanup.enter_context(open(job.handoff, "rb"))  # noqa: SIM115
                prompt += job_text.HANDOFF
            except OSError as error:
                say(f"Resuming without {job.handoff}: {error.strerror}.")
        return [self._command[0], *self._arguments.resuming(job.session, prompt)], notes.fileno()

    def _conclude(self, code: int, began_at: float) -> None:
        with job_db.reading() as jobs:
            job = jobs.get(self._job.id) or self._job
        end = ending.judge(
            job, self._arguments is not None, self._terms, code, began_at, self._log_from_bytes
        )
        with self._changing() as job:
            job.handoff, job.due_at, job.responses = None, end.due_at, end.responses
            job.held_in, job.empty_pool = end.held_in, end.empty_pool
            job.last_message = end.last_message or job.last_message
            job.begun = job.begun or end.replied
            job.interruptions = end.interruptions
        self._settle(end.state, end.cause, end.detail, end.exit_code, end)

    def _settle(
        self,
        state: rules.State,
        cause: rules.Cause | None,
        detail: str | None = None,
        exit_code: int | None = None,
        end: ending.End | None = None,
    ) -> None:
        with job_db.writing() as jobs:
            job = self._job = jobs.get(self._job.id) or self._job
            if not job.kept:
                return
            if job.cancelling and state != "done":
                state, cause, detail = "cancelled", None, None
            job.enter(state, time.time(), cause, detail)
            job.kept, job.process = job.is_live and not job.queued, None
            if not job.is_live:
                job.exit_code, job.due_at, job.responses = exit_code, None, None
            jobs.save(job)
            switches, pauses = jobs.switches(), False
            if job.queued and state in ("done", "failed", "needs_you"):
                # A command's own words are left out, since they often name the job or the time.
                mark = f"{exit_code} {end and end.api_error}"
                latest = rules.failure(state, cause, mark, bool(end and end.wrote))
                switches.failure, switches.failures = rules.streak(
                    (switches.failure, switches.failures), latest
                )
                if pauses := switches.failures >= rules.LIKE_FAILURES and not switches.paused:
                    switches.paused, switches.paused_for = True, job_text.why(cause, detail, exit_code)
                jobs.save_switches(switches)
        if cause and not (cause == "error" and end):  # a command that failed has said why itself
            say(job_text.in_the_log(state, cause, detail, exit_code))
        events.announce(job, switches.paused_for if pauses else None)


def main(job_id: str, lock: str) -> None:
    os.set_inheritable(int(lock), False)  # or whatever the command leaves running would keep the job alive
    with job_db.writing() as jobs:  # waits for the runner's transaction
        job, command = jobs.get(job_id), jobs.command(job_id)
    if job and command and job.kept and job.pid == os.getpid():
        Keeper(job, command, job.terms).keep()


if __name__ == "__main__":
    main(*sys.argv[1:])
