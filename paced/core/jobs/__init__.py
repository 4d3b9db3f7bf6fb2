"""A job's life: its states, what the end of one of its processes means, and when failures pause the queue."""

from typing import Literal

from msgspec import Struct

State = Literal["waiting", "running", "held", "done", "failed", "needs_you", "cancelled"]
LIVE: tuple[State, ...] = ("waiting", "running", "held")

Cause = Literal[
    "hold",  # the gate keeps it back, and time will lift that
    "interrupted",  # its process was killed, or the machine restarted
    "stopped",  # the gate ended it, and it may not or cannot go on by itself
    "budget",
    "denied",
    "login",
    "error",
    "setup",  # it could not be started
    "orphaned",  # the job that it was to follow has been removed
    "taken_over",  # its conversation went on without it
]

MAX_INTERRUPTIONS = 3  # in a row, with no reply from the model between them
LIKE_FAILURES = 3


class Exit(Struct, frozen=True):
    """What is known when a job's command has ended."""

    code: int | None  # None if it was killed
    stop: Literal["hold", "budget", "stopped"] | None = None  # why the gate ended it
    may_resume: bool = False
    interruptions: int = 0  # before this one
    logged_out: bool = False
    denied: bool = False


def conclude(end: Exit) -> tuple[State, Cause | None]:
    """The exit code comes last: Claude Code exits 0 after being denied every write."""
    if end.stop == "hold":
        return ("held", "hold") if end.may_resume else ("needs_you", "stopped")
    if end.stop:
        return "needs_you", end.stop
    if end.code is None:
        goes_on = end.may_resume and end.interruptions < MAX_INTERRUPTIONS
        return "waiting" if goes_on else "needs_you", "interrupted"
    if end.logged_out:
        return "needs_you", "login"
    if end.denied:
        return "needs_you", "denied"
    return ("failed", "error") if end.code else ("done", None)


def failure(state: State, cause: Cause | None, mark: str, wrote: bool) -> str | None:
    """What like failures have in common, or None if this end is no sign that the next job will fail too.

    `mark` tells errors apart. A job that was denied something and still changed files has done useful work.
    """
    if state not in ("failed", "needs_you") or cause == "interrupted" or (cause == "denied" and wrote):
        return None
    return f"error {mark}" if cause == "error" else cause


def streak(before: tuple[str | None, int], latest: str | None) -> tuple[str | None, int]:
    """The latest kind of failure, and how many jobs in a row have ended so."""
    return latest, (before[1] + 1 if latest == before[0] else 1) if latest else 0
