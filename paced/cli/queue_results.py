"""The subcommands of `paced queue` that deal with what a job has done. `paced review` is built of the same steps."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from paced.cli import completing
from paced.cli.queue import json_option, print_json, say, width
from paced.cli.queue_control import EXIT_FAILED, TakesOtherOptions, say_if_it_waits
from paced.core.jobs.record import Job, JobError
from paced.jobs import backlog, listing, records, starter
from paced.store import job_db
from paced.words import branches, cards
from paced.words import jobs as job_text
from paced.words.wrapping import quote

if TYPE_CHECKING:
    from paced.jobs.merging import Merger

job_argument = click.argument("job", shell_complete=completing.jobs)


@click.command()
@job_argument
@json_option
def show(job: str, as_json: bool) -> None:
    """Show everything about one job."""
    import shlex

    from paced.claude import transcript
    from paced.claude.arguments import Arguments
    from paced.core.jobs import claims

    found = records.find(job)
    view = (
        next((each for each in listing.queue(0).jobs if each.id == found.id), None) if found.is_live else None
    )
    view = view or listing.view(found)
    with job_db.reading() as jobs:
        recipe = jobs.recipe(found.id)
    command = recipe.command if recipe else []
    task = Arguments.read(command[1:]).prompt if found.orders.is_claude else None
    path = transcript.of_session(found.talk.session, found.orders.account.get("CLAUDE_CONFIG_DIR"))
    whole = (
        transcript.read(path, found.talk.joined_at).last_message if path and found.orders.is_claude else None
    )
    said = claims.read(whole)[1] if whole and not whole.startswith("[paced]") else view.last_message
    if as_json:
        more = {"task": task, "command": command, "setup": found.orders.setup, "verify": found.orders.verify}
        print_json(msgspec.structs.asdict(view) | more | {"last_message": said})
    else:
        rest = shlex.join(word for word in command if word != task).removesuffix(" --")
        click.echo(
            "\n".join(
                branches.show(view, found, (task, rest), said, time.time(), os.environ.get("TZ"), width())
            )
        )


@click.command(cls=TakesOtherOptions, context_settings={"ignore_unknown_options": True})
@job_argument
@click.argument("options", metavar="[GIT OPTIONS] [-- PATH...]", nargs=-1, type=click.UNPROCESSED)
def diff(job: str, options: tuple[str, ...], extra: list[str]) -> None:
    """Show a job's changes, committed or not, with `git diff`."""
    from paced.jobs import visiting

    if job.startswith("-") and options:  # as in `diff --stat JOB`
        job, options = options[-1], (job, *options[:-1])
    sys.exit(visiting.diff(records.find(job), [*options, "--", *extra]))


@click.command("open")
@job_argument
def open_job(job: str) -> None:
    """Go on with a job's conversation yourself, in its worktree."""
    from paced.jobs import visiting

    sys.exit(visiting.open_job(records.find(job), say))


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@job_argument
@click.argument("words", metavar="[TEXT]", nargs=-1, type=click.UNPROCESSED)
def reply(job: str, words: tuple[str, ...]) -> None:
    """Answer a job, or ask it for more. It goes on in its conversation and its worktree.

    With no TEXT, it is asked for, or read from standard input.
    """
    found, text = records.find(job), " ".join(words[words[:1] == ("--",) :])
    if not words and sys.stdin.isatty():
        click.echo("\n".join(cards.in_review(listing.view(found), width())))
        text = input("Reply: ")
    elif not words:
        text = os.fsdecode(sys.stdin.buffer.read())
    send_reply(found, text)


def send_reply(job: Job, text: str) -> None:
    from paced.jobs import adding
    from paced.jobs.amending import Amendment

    if not text.strip():
        raise JobError("The reply is empty, so nothing was sent.")
    adding.check_text([], [text])
    with starter.handing_over():
        backlog.retry(backlog.by_name(job.id), Amendment(reply=text.strip()))
    say(f"Queued {job.id} with your reply.")
    say_if_it_waits([job])


@click.command()
@click.option(
    "--done", is_flag=True, help="Every job that is ready, in any project, in the order that they were added."
)
@click.option(
    "--verify",
    metavar="COMMAND",
    help="Verify with this, and not each job's own command. '' verifies nothing.",
)
@click.argument("names", metavar="[JOB]...", nargs=-1, shell_complete=completing.jobs)
def merge(names: tuple[str, ...], done: bool, verify: str | None) -> None:
    """Merge jobs into the branches that they came from, each verified together with what landed before it.

    A job that conflicts or fails goes back to its conversation. The others still land, and the exit code is 1.
    """
    if bool(names) == done:
        raise click.UsageError("Name the jobs, or give --done.")
    jobs = backlog.chosen(backlog.by_name(*names) if names else backlog.ready)
    if not jobs:
        say("No job is ready to merge.")
        return
    with merger(verify) as own:
        left = [job for job in jobs if not land(own, job)]
    say_if_sent_back(left)
    sys.exit(EXIT_FAILED if left else 0)


def say_if_sent_back(jobs: list[Job]) -> None:
    """The last word of a merge, since the line about a job that was sent back may have scrolled away."""
    moved = [now for job in jobs if (now := records.find(job.id)).changed_at > job.changed_at]
    if sent := [job for job in moved if job.is_live or job.is_ready]:  # a quick one has mended itself already
        say(branches.to_finish([job.id for job in sent]))
        say_if_it_waits(sent)


def merger(verify: str | None = None) -> "Merger":
    import signal

    from paced.jobs.merging import Merger

    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the command which it is running ends with it
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    return Merger(say, verify)


def land(own: "Merger", job: Job) -> bool:
    with starter.handing_over():
        end = own.merge(job)
    if end.kind == "merged":
        repository = job.tree.repository if job.tree else "."
        is_here = Path.cwd().is_relative_to(repository)
        where = "" if is_here else f" in {os.path.basename(repository)}"
        say(f"Merged {job.id} ({job.name}) into {end.target}{where}.", end.detail)
    elif end.kind == "sent back":
        say(branches.sent_back(end.job, end.detail, end.target))
    else:
        say(f"Not merged {job.id} ({job.name}). {end.detail}")
    if end.output:
        click.echo("\n".join(quote("\n".join(end.output.split("\n")[-cards.OUTPUT_LINES :]), width(), "  ")))
    if end.kind == "sent back":
        say(
            "It will mend that, and be ready again."
            if end.job.is_live
            else f"To run it again: {job_text.next_command(end.job)}"
        )
    return end.kind == "merged"


@click.command()
@click.argument("names", metavar="JOB...", nargs=-1, required=True, shell_complete=completing.jobs)
def discard(names: tuple[str, ...]) -> None:
    """Drop jobs' work, with their branches, and say how to get it back."""
    for job in backlog.chosen(backlog.by_name(*names)):
        drop(job)


def drop(job: Job) -> None:
    from paced.jobs import merging

    with starter.handing_over():
        job, kept = merging.discard(job)
    say(f"Discarded {job.id} ({job.name}).", kept or branches.how_to_restore(job))
