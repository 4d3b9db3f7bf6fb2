"""Keeps one job: does what `life.step` orders, and reports what came of it.

It holds the job's lock for as long as it has the job, so a free lock shows that it has died.
"""

import contextlib
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from typing import IO

import msgspec

from paced.claude.arguments import Arguments, is_claude
from paced.core.jobs import events as ev
from paced.core.jobs import life
from paced.core.jobs.record import EXIT_STOPPED, Job, JobError, Why
from paced.install.settings import SettingsError
from paced.jobs import attended, conversation, ending, launch, processes, records, starter
from paced.jobs.awake import Awake
from paced.jobs.command import Commands
from paced.jobs.output import Log
from paced.jobs.watch import Watch
from paced.jobs.workplace import SnagError, Workplace
from paced.store import job_db
from paced.store.job_recipe import decode
from paced.words import jobs as job_text

EXIT_CRASH = 70
LOOK_EVERY_S = 2.0
NOTE_EVERY_S = 60.0  # a crash loses at most this much of a job's duration
SAVE_AGAIN_S = 0.5
# A queued `claude` gives up its process in a long hold. Any other job waits in its process.
PARKING = {"PACED_MAX_WAIT": "15m", "PACED_AT_RESERVE": "park"}
WAITING = {"PACED_MAX_WAIT": "8d"}


class _OverruledError(Exception):
    """A new order has come while the last was being carried out."""

    def __init__(self, order: ev.Order) -> None:
        self.order = order


class Keeper:
    def __init__(
        self, job: Job, command: list[str], terms: launch.Variables, given_input: bytes | None
    ) -> None:
        """With no `given_input`, the command's first run gets this process's own."""
        self._job, self._command, self._input = job, command, given_input
        self._terms = (PARKING if job.queued and job.orders.is_claude else WAITING) | terms
        self._arguments = Arguments.read(command[1:]) if is_claude(command[0]) else None
        self._log = Log(job_db.log_file(job.id))
        self._commands = Commands(processes.of(job), self._log, self._tick)
        self._place = Workplace(job, self._commands)
        self._watch, self._awake = Watch(self._terms, self._log), Awake()
        self._is_terminated = False
        self._looked_at = self._noted_at = time.monotonic()
        self._noted: object = None

    def keep(self) -> None:
        signal.signal(signal.SIGTERM, self._note_termination)
        processes.adopt_orphans()
        order = self._report(ev.Kept())
        while order:
            order = self._report(self._carry_out(order))
        self._awake.set(False)
        self._log.flush()

    @property
    def is_terminated(self) -> bool:
        return self._is_terminated

    def _note_termination(self, *_: object) -> None:
        self._is_terminated = True

    def _carry_out(self, order: ev.Order) -> ev.Event:
        try:
            if not isinstance(order, ev.Stop):
                self._check()
            self._awake.set(not isinstance(order, ev.Await | ev.Stop))
            event = self._perform(order)
            # A command that was told to end may exit 0 all the same, so its end proves nothing.
            return ev.Interrupted() if self._is_terminated and not isinstance(order, ev.Commit) else event
        except _OverruledError as overruled:
            if isinstance(overruled.order, ev.Judge):
                self._log.say(job_text.LINGERED)
            return self._carry_out(overruled.order)
        except SnagError as snag:
            return snag.event
        except launch.UnenforceableError as error:
            detail = str(error).removeprefix("[paced] Stopped: ")
            return ev.Snag(Why("setup", detail, cure=("--budget", "off")), EXIT_STOPPED)
        except (JobError, SettingsError, OSError) as error:
            if self._is_terminated:  # at a logout, git is told to end too
                return ev.Interrupted()
            if isinstance(error, job_db.UnavailableError) or ending.is_disk_full(str(error)):
                return ev.Snag(Why("disk"))
            named = (
                f"{error.filename}: {error.strerror}"
                if isinstance(error, OSError) and error.filename
                else None
            )
            return ev.Snag(
                Why("git" if isinstance(order, ev.Commit | ev.Verify) else "setup", named or str(error))
            )
        except Exception:  # the boundary: nobody is watching, so it goes in the log
            traceback.print_exc()
            return ev.Snag(Why("error", "paced itself failed; the log says how"), EXIT_CRASH)

    def _perform(self, order: ev.Order) -> ev.Event:
        job = self._job
        match order:
            case ev.Await():
                return conversation.wait(job, self._log, self._check)
            case ev.Prepare():
                before, conflicts = self._place.prepare(job)
                found = conversation.standing(job, self._arguments) if self._arguments else ev.Prepared()
                found = conversation.with_past_spend(job, found)
                return msgspec.structs.replace(
                    found,
                    passed_before=before.passed_before,
                    passed_in_s=before.passed_in_s,
                    conflicts=tuple(conflicts),
                )
            case ev.Work():
                return self._judge(self._work(order))
            case ev.Judge():
                return self._judge(0)
            case ev.Verify():
                return self._place.verify(job)
            case ev.Commit():
                self._place.commit(job, self._command)
                return ev.Committed()
            case ev.Stop():
                self._commands.family.end()
                return ev.Interrupted()

    def _work(self, order: ev.Work) -> int:
        job, command, given = self._job, self._command, self._input
        folder = (order.resumes and not job.tree and conversation.folder(job)) or self._place.folder
        folder = folder if os.path.isdir(folder) else self._place.folder
        os.chdir(folder)  # the settings that apply are read from there
        if self._arguments:
            words, more = conversation.words(job, order, self._arguments, self._log)
            command = [command[0], *words]
            given = more if order.resumes else None if given is None else given + more
        ready = launch.prepare(command, self._terms)
        if ready.ungoverned:
            self._log.say(f"This command is not paced: the plugin does not run {ready.ungoverned}.")
        env = self._place.hand_to_the_model(ready.env)
        try:
            with _as_input(given) as stdin:
                return self._commands.run(ready.argv, env, folder, stdin)
        except (FileNotFoundError, PermissionError) as error:
            code = (
                attended.EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else attended.EXIT_CANNOT_RUN
            )
            raise SnagError(Why("setup", f"{command[0]} cannot be run: {error.strerror}"), code) from None
        finally:
            launch.clean_up(self._terms)
            os.chdir("/")

    def _judge(self, code: int) -> ev.Worked:
        # The job's record has to know of the sessions that its command opened before they can be read.
        self._save(self._watch.look(self._job, self._place.tree, is_over=True))
        return ending.judge(self._job, self._arguments, self._terms, code, self._log.recent())

    def _check(self) -> None:
        if self._is_terminated:
            raise _OverruledError(ev.Stop())

    def _tick(self) -> None:
        self._check()
        if time.monotonic() - self._looked_at >= LOOK_EVERY_S:
            self._looked_at = time.monotonic()
            order = self._save(self._watch.look(self._job, self._place.tree))
            self._awake.set(self._job.state == "running")
            if order:
                raise _OverruledError(order)

    def _save(self, progress: ev.Progress) -> ev.Order | None:
        """If the disk is full, the next report makes up for this one."""
        facts = msgspec.structs.replace(progress, elapsed_s=0.0, silent_s=0.0)
        job, effects = life.step(self._job, progress, time.time())
        if not effects and facts == self._noted and time.monotonic() - self._noted_at < NOTE_EVERY_S:
            return None
        try:
            order = self._apply(progress)
        except job_db.UnavailableError:
            self._job = msgspec.structs.replace(self._job, talk=job.talk)
            return None
        self._noted, self._noted_at = facts, time.monotonic()
        return order

    def _apply(self, *events: ev.Event) -> ev.Order | None:
        with records.changing() as change:
            job = change.apply(change.get(self._job.id), *events)
        self._job = job
        self._watch.reported()
        return change.order

    def _report(self, event: ev.Event) -> ev.Order | None:
        """Nothing can go on until this has been saved, so it waits for as long as the disk is full."""
        if not isinstance(event, ev.Committed) and life.step(self._job, event, time.time())[0].stage is None:
            with contextlib.suppress(JobError, OSError):
                self._place.survey(self._job)
        progress = self._watch.look(self._job, self._place.tree, is_over=True)
        while True:
            try:
                order = self._apply(progress, event)
                break
            except job_db.UnavailableError:
                if self._is_terminated:
                    raise
                time.sleep(SAVE_AGAIN_S)
        job, self._noted = self._job, None
        # A command that failed has said why itself.
        if job.why and job.state != "running" and not (job.cause == "error" and isinstance(event, ev.Worked)):
            self._log.say(job_text.in_the_log(job))
        return order


@contextlib.contextmanager
def _as_input(data: bytes | None) -> Iterator[IO[bytes] | None]:
    if not data:
        yield sys.stdin.buffer if data is None else None
        return
    with tempfile.TemporaryFile(dir=job_db.folder()) as file:
        file.write(data)
        file.seek(0)
        yield file


def main(job_id: str, lock: str, pipe: str = "") -> None:
    """`lock` and `pipe` are inherited descriptors. The pipe ends once the job's turn has been recorded."""
    secrets = b""
    if pipe:
        with open(int(pipe), "rb") as file:
            secrets = file.read()
    with job_db.reading() as jobs:
        job, recipe = jobs.get(job_id), jobs.recipe(job_id)
    keeper = None
    if job and job.stage in ("start", "stop") and job.pid == os.getpid():
        if secrets:
            keeper = Keeper(job, *decode(secrets, tuple[list[str], launch.Variables]), None)
        elif recipe:
            keeper = Keeper(job, recipe.command, job.orders.terms, recipe.input)
    if keeper:
        keeper.keep()
    os.close(int(lock))
    if not (keeper and keeper.is_terminated):
        starter.ensure()


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)
