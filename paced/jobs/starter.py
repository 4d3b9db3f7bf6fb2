"""Starts a runner when a job needs one and none is running."""

import contextlib
import functools
import os
import sys
import time

from paced.jobs import records, variables
from paced.store import job_db
from paced.store.job_db import Jobs
from paced_client import locks, paths

RUNNER = "runner"  # the name of its lock, which holds its pid and the names of its login variables
START_TIMEOUT_S = 10.0
TRY_AGAIN_S = 2.0


def has_work(jobs: Jobs) -> bool:
    """Whether any job may need starting before the user next gives a command."""
    found = records.with_those_followed(jobs, jobs.live())
    stuck, paused = records.stuck(found), jobs.switches().paused
    return any(
        job.kept or not (job.queued and paused) for job in found if job.is_live and job.id not in stuck
    )


def is_running() -> bool:
    return locks.is_held(job_db.lock_file(RUNNER))


def about_the_runner() -> list[str]:
    """The runner's pid, and then the names of its login variables."""
    with contextlib.suppress(OSError):
        return job_db.lock_file(RUNNER).read_text().split()
    return []


def ensure(only_as_a_service: bool = False, patient: bool = False) -> None:
    """With `patient`, wait until the runner has written its pid to its lock file."""
    give_up_at = time.monotonic() + START_TIMEOUT_S
    while not is_running() and time.monotonic() < give_up_at:
        with job_db.reading() as jobs:
            if not has_work(jobs):
                return
        from paced.install import service, units

        managed = service.start(units.RUNNER)
        spawns = not (managed or only_as_a_service or would_be_logged_out())
        if spawns:
            _spawn(units.RUNNER.log_file)
        if not (managed or (spawns and patient)):
            return
        # A manager starts nothing while the last runner is still on its way out, so it is asked again.
        again_at = time.monotonic() + TRY_AGAIN_S
        while not (is_running() and about_the_runner()) and time.monotonic() < again_at:
            time.sleep(0.02)


@functools.cache
def would_be_logged_out() -> bool:
    """Whether a runner started here would have no login. Claude Code hides its token from its children."""
    import subprocess

    if not os.environ.get("CLAUDECODE"):
        return False
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        quiet = subprocess.DEVNULL
        asked = ["claude", "auth", "status"]
        return subprocess.call(asked, stdin=quiet, stdout=quiet, stderr=quiet, timeout=START_TIMEOUT_S) == 1
    return False


def revive() -> None:
    """Like `ensure`, for read-only commands, which must also work in a sandbox that can start nothing."""
    with contextlib.suppress(OSError):
        ensure()


def _spawn(log_file: str) -> None:
    import subprocess

    with open(os.open(log_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
        runner = subprocess.Popen(
            [sys.executable, "-I", "-m", "paced", "queue", "work", "--until-empty"],
            env=variables.for_the_runner()
            | {"PACED_HOME": paths.home(), "PACED_CONFIG": paths.config_file()},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    runner.returncode = 0  # it is meant to outlive this process, so Popen need not warn of that
