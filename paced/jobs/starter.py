"""Starts a runner when a job needs one and none is running, and starts keepers."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from paced.core.jobs import turns
from paced.core.jobs.record import Job
from paced.jobs import records
from paced.store import job_db
from paced.store.job_db import Jobs
from paced_client import locks

if TYPE_CHECKING:
    from subprocess import Popen

RUNNER = "runner"  # the name of its lock, which holds its pid and FORMAT
FORMAT = f"format-{job_db.VERSION}"
START_TIMEOUT_S = 10.0
TRY_AGAIN_S = 2.0


def has_work(jobs: Jobs) -> bool:
    return turns.has_work(records.with_those_followed(jobs, jobs.live()), jobs.switches().paused)


def runner_pid() -> int | None:
    """None also for a runner that is still starting."""
    about = _about()
    return int(about[0]) if about else None


def _about() -> list[str] | None:
    """What the runner has written in its lock file. None if there is no runner."""
    with contextlib.suppress(OSError):
        if locks.is_held(job_db.lock_file(RUNNER)):
            return job_db.lock_file(RUNNER).read_text().split()
    return None


def is_running() -> bool:
    """Whether there is a runner. One from before an upgrade, which cannot see the new database, is ended."""
    about = _about()
    if about and about[1:] != [FORMAT]:
        import psutil

        with contextlib.suppress(psutil.Error):
            if {"queue", "work"} <= set((old := psutil.Process(int(about[0]))).cmdline()):
                old.terminate()
                if lock := job_db.claim(RUNNER, START_TIMEOUT_S):
                    lock.close()
        about = _about()
    return about is not None


@contextlib.contextmanager
def handing_over(only_as_a_service: bool = False, patient: bool = False) -> Iterator[None]:
    """Queue jobs inside this. The runner has this shell's variables before it can see those jobs."""
    from paced.jobs import variables

    if is_running():
        with variables.pipe() as pipe:
            variables.hand_over(pipe, is_read=True)
    yield
    ensure(only_as_a_service, patient)


def ensure(only_as_a_service: bool = False, patient: bool = False) -> None:
    """With `patient`, wait until the runner has written its pid to its lock file."""
    if is_running():
        return
    with job_db.reading() as jobs:
        if not has_work(jobs):
            return
    from paced.install import service, units
    from paced.jobs import variables

    give_up_at = time.monotonic() + START_TIMEOUT_S
    with variables.pipe() as pipe:
        variables.hand_over(pipe, is_read=False)
        while not is_running() and time.monotonic() < give_up_at:
            managed = service.start(units.RUNNER)
            spawns = not (managed or only_as_a_service or would_be_logged_out())
            if spawns:
                env = variables.lasting() | variables.whereabouts() | {variables.OWNER: RUNNER}
                _spawn(
                    ["paced", "queue", "work", "--until-empty"], env, units.RUNNER.log_file, [pipe]
                ).returncode = 0
            if not (managed or (spawns and patient)):
                return
            # A manager starts nothing while the last runner is still on its way out, so it is asked again.
            again_at = time.monotonic() + TRY_AGAIN_S
            while not runner_pid() and time.monotonic() < again_at:
                time.sleep(0.02)
                with job_db.reading() as jobs:
                    if not jobs.has_live():
                        return
            with job_db.reading() as jobs:
                if not has_work(jobs):
                    return


@functools.cache
def would_be_logged_out() -> bool:
    """Whether a runner started here would have no login. Claude Code hides its token from its children."""
    from paced.jobs import variables

    return bool(os.environ.get("CLAUDECODE")) and variables.is_logged_out(os.environ)


def revive() -> None:
    """Like `ensure`, for read-only commands, which must also work in a sandbox that can start nothing."""
    with contextlib.suppress(OSError):
        ensure()


@contextlib.contextmanager
def keeper(job: Job, lock: IO[bytes], env: dict[str, str], secrets: bytes = b"") -> "Iterator[Popen[bytes]]":
    """Start a keeper, which inherits the lock. Record its turn inside this: it reads the record only afterwards.

    `secrets` is what it needs and may not be stored. A keeper that is given any also keeps this standard input.
    """
    from paced.jobs import variables

    theirs, ours = os.pipe()
    with open(ours, "wb") as pipe:
        try:
            words = ["paced.jobs.keeper", job.id, str(lock.fileno()), str(theirs)]
            env = env | {variables.OWNER: variables.owner(job)}
            has_input = bool(secrets) and not os.isatty(0)
            process = _spawn(words, env, job_db.log_file(job.id), [lock.fileno(), theirs], has_input)
        finally:
            os.close(theirs)
        yield process
        pipe.write(secrets)


def _spawn(
    words: list[str], env: dict[str, str], log_file: str, inherited: list[int | None], has_input: bool = False
) -> "Popen[bytes]":
    """In a session of its own, so that it has no terminal."""
    import subprocess

    with open(os.open(log_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
        return subprocess.Popen(
            [sys.executable, "-I", "-m", *words],
            env=env,
            cwd="/",
            stdin=None if has_input else subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[each for each in inherited if each is not None],
            start_new_session=True,
        )
