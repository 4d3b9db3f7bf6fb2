"""`paced queue work`: starts each job when its turn comes.

It only starts them. Each running job has a keeper, a process that outlives the runner, so restarting or killing
the runner interrupts nothing. A job is started under its own lock and in one transaction, so it starts once.
"""

import contextlib
import os
import select
import subprocess
import time
import traceback
from typing import IO

from paced.core.jobs import events as ev
from paced.core.jobs import turns
from paced.core.jobs.life import RefusedError
from paced.core.jobs.record import Job, Why
from paced.jobs import admission, backlog, records, starter, variables
from paced.jobs.awake import Awake
from paced.jobs.outcome import say
from paced.store import files, job_db
from paced_client import api

TICK_S = 0.1  # how often it looks whether the database has changed
ASK_AGAIN_S, IDLE_ASK_AGAIN_S = 1.0, 5.0  # how often it asks for room, with and without a running job
TIDY_EVERY_S = 86400.0


def work(until_empty: bool) -> bool:
    """Returns False if another runner has the queue."""
    with job_db.reading() as jobs:
        if until_empty and not starter.has_work(jobs):
            return True
    # The pipe is opened first, since whoever has written to it may close it as soon as the lock is taken.
    job_db.make_folder()
    with variables.pipe() as pipe:
        lock = None if starter.is_running() else job_db.claim(starter.RUNNER)
        if lock is None:
            return False
        with lock:
            with contextlib.suppress(OSError):  # the disk may be full
                os.ftruncate(lock.fileno(), 0)
                os.write(lock.fileno(), f"{os.getpid()} {starter.FORMAT}".encode())
            if not until_empty:
                say("This is the queue's runner. Ctrl-C ends it, and interrupts no job.")
            Runner(pipe).run(lock if until_empty else None)
    return True


class Runner:
    def __init__(self, pipe: int | None) -> None:
        self._pipe, self._values = pipe, variables.Values()
        self._keepers: list[subprocess.Popen[bytes]] = []
        self._is_busy = False
        self._awake = Awake()
        self._complaint = ""

    def run(self, lock_to_leave: IO[bytes] | None) -> None:
        seen, asked_at, tidied_at = None, 0.0, 0.0
        while True:
            self._keepers = [each for each in self._keepers if each.poll() is None]
            stamp, now = (files.stamp(str(job_db.file())), len(self._keepers)), time.time()
            try:
                if stamp != seen or abs(now - asked_at) >= (
                    ASK_AGAIN_S if self._is_busy else IDLE_ASK_AGAIN_S
                ):
                    seen, asked_at = stamp, now
                    has_work = self.turn()
                    if abs(now - tidied_at) >= TIDY_EVERY_S and not self._is_busy:
                        tidied_at = now
                        backlog.forget_old()
                    if lock_to_leave and not has_work and _leaves(lock_to_leave):
                        return
            except (job_db.UnavailableError, OSError, api.PacedError) as error:
                self._complain(f"No job can be started for now: {error}")
            if select.select([] if self._pipe is None else [self._pipe], [], [], TICK_S)[0]:
                self._take_in()

    def turn(self) -> bool:
        """Recover lost jobs, or start what may start. Either changes the database, which brings another turn.

        Returns whether there is still work for a runner.
        """
        with job_db.reading() as jobs:
            found = records.with_those_followed(jobs, jobs.live())
            is_paused, past = jobs.switches().paused, jobs.latest_ended(turns.PAST_JOBS)
            has_lost = any(map(records.is_lost, found))
        self._is_busy = any(job.stage for job in found)
        # A machine that fell asleep between two tries of an outage would not wake for the next.
        self._awake.set(not is_paused and any(job.counts.outage and job.is_live for job in found))
        if has_lost:
            records.recover()
            return True
        # A job of `paced run` takes no turn. Its new keeper does the waiting, as its first one did.
        chosen = [job for job in found if job.is_live and not (job.queued or job.stage)]
        if not is_paused and (queued := admission.next_job(found, past)):
            chosen.append(queued)
        for job in chosen:
            self.start(job)
        return turns.has_work(found, is_paused)

    def start(self, chosen: Job) -> None:
        self._take_in()
        try:
            why = self._start(chosen)
        except (RefusedError, job_db.UnavailableError):
            return
        except Exception as error:  # the boundary: whatever is wrong with one job, the others must go on
            if isinstance(error, OSError) and job_db.is_passing(error):
                raise
            traceback.print_exc()
            why = Why("setup", str(error))
        if why:
            with records.changing() as change:
                if change.jobs.get(chosen.id) == chosen:
                    change.apply(chosen, ev.Snag(why))

    def _start(self, chosen: Job) -> Why | None:
        """Returns why the job cannot be started, if that is so."""
        with job_db.reading() as jobs:
            recipe = jobs.recipe(chosen.id)
        if recipe is None:
            return Why("setup", "its command is no longer stored")
        env = self._values.environment(chosen, recipe.shell)
        if faults := variables.login_faults(chosen, env):
            return Why("payer", ", ".join(faults))
        if lock := job_db.claim(chosen.id):
            with lock, starter.keeper(chosen, lock, env) as keeper, records.changing() as change:
                self._keepers.append(keeper)
                job = change.jobs.get(chosen.id)
                if job and not (job.queued and change.jobs.switches().paused):
                    change.apply(job, ev.Turn(keeper.pid, chosen))
                    self._is_busy = True
        return None

    def _take_in(self) -> None:
        if self._pipe is not None:
            self._values.take_in(self._pipe)

    def _complain(self, text: str) -> None:
        if text != self._complaint:
            say(text)
        self._complaint = text


def _leaves(lock: IO[bytes]) -> bool:
    # Release the lock inside the transaction, so that whoever adds a job next finds no runner and starts one.
    with job_db.reading() as jobs:
        if starter.has_work(jobs):
            return False
        os.ftruncate(lock.fileno(), 0)
        lock.close()
    return True
