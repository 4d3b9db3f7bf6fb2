"""The list of detached jobs. A job's command lives only in its process; a lock shows that it is alive."""

import contextlib
import os
import signal
import time
from pathlib import Path
from typing import IO, Literal

import msgspec

from paced.store import files
from paced.words.amounts import clock
from paced_client import locks, paths

LISTED_S = 86400
KEPT_S = 30 * 86400
CANCEL_PATIENCE_S = 10.0

State = Literal["running", "waiting", "finished", "failed", "stopped", "cancelled", "lost"]


class JobError(Exception):
    """The message says what is wrong, and what to do."""


class Job(msgspec.Struct):
    id: str
    log: str
    max_resumes: int
    pid: int = 0
    state: State = "running"
    resumes: int = 0
    session: str | None = None
    due_at: float | None = None
    exit_code: int | None = None
    changed_at: float = 0.0

    @property
    def is_live(self) -> bool:
        return self.state in ("running", "waiting")

    def save(self, state: State) -> None:
        self.state, self.changed_at = state, time.time()
        files.replace(folder() / f"{self.id}.json", msgspec.json.encode(self), 0o600)


def folder() -> Path:
    return Path(paths.home(), "jobs")


def claim(name: str) -> IO[bytes] | None:
    """The lock of a job or a session, until the file is closed. None if another process has it."""
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    folder().mkdir(exist_ok=True)
    file = (folder() / f"{name}.lock").open("wb")
    if not locks.take(file.fileno()):
        file.close()
        return None
    return file


def _is_claimed(name: str) -> bool:
    return locks.is_held(folder() / f"{name}.lock")


def listed() -> list[Job]:
    found = []
    for path in folder().glob("*.json"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            alive = _is_claimed(path.stem)  # first: a job saves its end before it lets go
            job = msgspec.json.decode(path.read_bytes(), type=Job)
            if job.is_live and not alive:
                job.state = "lost"
            if job.is_live or time.time() - max(job.changed_at, job.due_at or 0) < LISTED_S:
                found.append(job)
    return sorted(found, key=lambda job: job.changed_at)


def forget_old() -> None:
    for path in folder().glob("*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_S and not _is_claimed(path.stem):
                path.unlink()


def cancel(prefix: str) -> Job:
    """By the start of its own id, or of its session's."""
    live = [job for job in listed() if job.is_live]
    found = [
        job for job in live if prefix and any(each.startswith(prefix) for each in (job.id, job.session or ""))
    ]
    if len(found) != 1:
        raise JobError(f"{len(found) or 'No'} live jobs match {prefix!r}; `paced status` lists them.")
    job = found[0]
    with contextlib.suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGTERM)  # the group, to reach a `claude` under a wrapper script
    give_up_at = time.monotonic() + CANCEL_PATIENCE_S
    while _is_claimed(job.id):
        if time.monotonic() > give_up_at:
            raise JobError(
                f"Job {job.id} was told to end, and has not yet. `kill -9 -{job.pid}` ends it now."
            )
        time.sleep(0.05)
    return job


def describe(job: Job, now: float) -> str:
    state: str = job.state
    if job.state == "waiting" and job.due_at:
        state = f"goes on after {clock(job.due_at, now, os.environ.get('TZ'))}"
    elif job.state == "failed":
        state = f"failed with exit code {job.exit_code}"
    elif job.state == "lost":
        state = "lost (its process has gone, as in a restart)"
    parts = [state, *([f"session {job.session[:8]}"] if job.session else [])]
    parts += [f"{job.resumes} of {job.max_resumes} resumes used", f"log {job.log}"]
    if job.is_live:
        parts.append(f"cancel with `paced run --cancel {job.id}`")
    return f"Job {job.id}: {'; '.join(parts)}"
