"""`paced queue work`: starts each job when its turn comes.

It only starts them. Each running job has a keeper, a process that outlives the runner, so restarting or killing
the runner interrupts nothing. A job is started under its own lock and in one transaction, so it starts once.
"""

import os
import subprocess
import sys
import time
from typing import IO

from paced.jobs import admission, backlog, events, records, starter, variables
from paced.jobs.outcome import say
from paced.store import files, job_db
from paced.store.job_record import Job
from paced_client import api

TICK_S = 0.25  # how often it looks whether the database has changed
ASK_AGAIN_S, IDLE_ASK_AGAIN_S = 1.0, 5.0  # how often it asks for room, with and without a running job
TIDY_EVERY_S = 86400.0


def work(until_empty: bool) -> bool:
    """Returns False if another runner has the queue."""
    with job_db.reading() as jobs:
        if until_empty and not starter.has_work(jobs):
            return True
    lock = job_db.claim(starter.RUNNER)
    if lock is None:
        return False
    with lock:
        lock.truncate()
        lock.write(" ".join([str(os.getpid()), *variables.logins()]).encode())
        lock.flush()
        if not until_empty:
            say("This is the queue's runner. Ctrl-C ends it, and interrupts no job.")
        keepers: list[subprocess.Popen[bytes]] = []
        seen, asked_at, tidied_at = None, 0.0, 0.0
        while True:
            living = [each for each in keepers if each.poll() is None]
            stamp, now = (files.stamp(str(job_db.file())), len(living)), time.time()
            if stamp != seen or abs(now - asked_at) >= (ASK_AGAIN_S if living else IDLE_ASK_AGAIN_S):
                seen, asked_at = stamp, now
                living += _turn()
                if until_empty and _leaves(lock):
                    return True
            if abs(now - tidied_at) >= TIDY_EVERY_S:
                tidied_at = now
                backlog.forget_old()
            keepers = living
            time.sleep(TICK_S)


def _leaves(lock: IO[bytes]) -> bool:
    # Release the lock inside the transaction, so that whoever adds a job next finds no runner and starts one.
    with job_db.reading() as jobs:
        if starter.has_work(jobs):
            return False
        lock.truncate(0)
        lock.close()
    return True


def _turn() -> list[subprocess.Popen[bytes]]:
    """Recover lost jobs, or start what may start. Either changes the database, which brings another turn."""
    with job_db.reading() as jobs:
        found = records.with_those_followed(jobs, jobs.live())
        lost = [job.id for job in found if job.kept and not records.is_alive(job)]
        paused, past = jobs.switches().paused, jobs.latest_ended(admission.PAST_JOBS)
    if lost:
        _recover(lost)
        return []
    chosen = [job for job in found if job.is_live and not (job.queued or job.kept)]
    try:
        if not paused and (queued := admission.next_job(found, past)):
            chosen.append(queued)
    except api.PacedError as error:
        say(f"No job can be started: {error}")
    return list(filter(None, map(_start, chosen)))


def _recover(job_ids: list[str]) -> None:
    with job_db.writing() as jobs:
        changed = [job for job in map(jobs.get, job_ids) if job and records.recover(job, time.time())]
        for job in changed:
            jobs.save(job)
    for job in changed:
        if not job.is_live:
            events.announce(job)


def _start(chosen: Job) -> subprocess.Popen[bytes] | None:
    lock = job_db.claim(chosen.id)
    if lock is None:
        return None
    with lock, job_db.writing() as jobs:
        job = jobs.get(chosen.id)
        if job != chosen or (job.queued and jobs.switches().paused):
            return None
        # The keeper waits for this transaction. If that is never committed, it finds another pid and leaves.
        with open(os.open(job.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-I", "-m", "paced.jobs.keeper", job.id, str(lock.fileno())],
                env=variables.for_a_job(job.variables),
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        job.kept, job.pid = True, keeper.pid
        if job.queued:
            job.enter("running", time.time(), job.cause)
        jobs.save(job)
    return keeper
