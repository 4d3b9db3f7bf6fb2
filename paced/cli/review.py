"""`paced review`: walks through the jobs that need you, and then those that are ready to merge."""

import contextlib
import subprocess
import sys
from typing import TYPE_CHECKING

import click

from paced.cli import queue_results
from paced.cli.queue import say, width
from paced.cli.terms import job_errors
from paced.core.jobs.record import Job, JobError
from paced.jobs import backlog, elsewhere, listing, records, starter
from paced.words import cards
from paced.words import jobs as job_text
from paced.words.text import printable

if TYPE_CHECKING:
    from paced.jobs.merging import Merger

# Each key, as the prompt shows it and as `?` explains it
_KEYS = {
    "m": ("[m]erge", "verify it on the tip of the branch that it came from, and merge it"),
    "c": ("[c]ontinue", "run the command above, which removes the cause"),
    "d": ("[d]iff", "show its changes"),
    "r": ("[r]eply", "send it on with a message"),
    "o": ("[o]pen", "go on with its conversation yourself, in its worktree"),
    "s": ("[s]kip", "leave it for later"),
    "x": ("[x] discard", "drop its work; you are told how to get that back"),
    "q": ("[q]uit", "leave it, and the rest"),
}
_WORDS = {"discard": "x", **{shown.translate({91: None, 93: None}): key for key, (shown, _) in _KEYS.items()}}


def _wanting(found: list[Job]) -> list[Job]:
    needy = [job for job in found if job.state in ("needs_you", "failed")]
    return sorted(needy, key=lambda job: (job.state == "failed", job.added_at)) + backlog.ready(found)


@click.command("review")
def command() -> None:
    """Go through the jobs that need you, and then merge those that are ready."""
    with job_errors():
        elsewhere.catch_up()
        jobs = backlog.chosen(_wanting)
        if not jobs:
            say("No job needs you, and none is ready to merge.")
            return
        with contextlib.suppress(ImportError):
            if sys.stdin.isatty():
                import readline  # noqa: F401 (with it, a reply can be edited as it is typed)
        with queue_results.merger() as merger, contextlib.suppress(EOFError):
            for index, job in enumerate(jobs):
                click.echo("\n" * bool(index), nl=False)
                if not _review(job, merger):
                    break
        starter.revive()
        left = backlog.chosen(_wanting)
        counts = {
            "needs_you": sum(not job.is_ready for job in left),
            "ready": sum(job.is_ready for job in left),
        }
        say(f"Left: {job_text.counts(counts)}." if left else "That was the last.")


def _review(job: Job, merger: "Merger") -> bool:
    """Returns False if the user has quit."""
    while True:
        job = records.find(job.id)
        if not _wanting([job]):  # it has been dealt with in another terminal
            return True
        view = listing.view(job)
        cure = view.next if not job.is_ready and job.cause != "question" else None
        click.echo("\n".join([*cards.in_review(view, width()), *[f"  {printable(cure or '')}"] * bool(cure)]))
        offered = {
            "m": job.has_work_to_merge,
            "d": job.has_work_to_merge,
            "c": cure,
            "r": job.orders.is_claude,
        }
        key = _ask([each for each in _KEYS if offered.get(each, True)])
        if key in "sq":
            return key == "s"
        try:
            if _act(key, job, merger, cure):
                return True
        except (JobError, OSError) as error:
            say(str(error))


def _ask(keys: list[str]) -> str:
    while True:
        try:
            typed = input("  ".join(_KEYS[each][0] for each in keys) + " ").strip().lower()
        finally:
            click.echo("\n" * (not sys.stdin.isatty()), nl=False)
        if (key := _WORDS.get(typed, typed)) in keys:
            return key
        for each in keys:
            say(f"{each}: {_KEYS[each][1]}")


def _act(key: str, job: Job, merger: "Merger", cure: str | None) -> bool:
    """Returns whether the job has been dealt with."""
    from paced.jobs import visiting

    if key == "m":
        if not (has_landed := queue_results.land(merger, job)):
            queue_results.say_if_sent_back([job])
        return has_landed
    if key == "c":
        # paced has quoted every word of it. The `paced` that it names is this one, wherever that is.
        own = 'paced() { "$0" -I -m paced "$@"; }; '
        return subprocess.call(["/bin/sh", "-c", f"{own}{cure}", sys.executable]) == 0
    if key == "r":
        queue_results.send_reply(job, input("Reply: "))
    elif key == "x":
        queue_results.drop(job)
    elif key == "d":
        visiting.diff(job, ["--"])
    else:
        visiting.open_job(job, say)
    return key in "rx"
