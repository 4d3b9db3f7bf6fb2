"""The subcommands of `paced queue` that watch, reorder, retry and end jobs. Each imports what only it needs."""

import sys
from typing import Any

import click

from paced import times
from paced.cli import completing, queue_options
from paced.cli import terms as term_options
from paced.cli.queue import say
from paced.cli.terms import checked_by
from paced.core.jobs.record import Job, JobError
from paced.jobs import records, starter
from paced.store import job_db
from paced.words import jobs as job_text
from paced.words.text import printable

EXIT_FAILED, EXIT_ANOTHER_RUNNER, EXIT_TIMEOUT = 1, 3, 124


def _tell(done: str, jobs: list[Job]) -> None:
    for job in jobs:
        click.echo(printable(f"{done} {job.id}" + (f": {job.name}" if job.name else ".")))


def say_if_it_waits(jobs: list[Job]) -> None:
    """For jobs that the user has just sent on, and so expects to start."""
    from paced.jobs import sooner

    say_if_paused()
    say(*sooner.advice({job.id for job in jobs}))


def say_if_paused(err: bool = False) -> None:
    with job_db.reading() as jobs:
        switches = jobs.switches()
    if switches.paused and not switches.paused_for:
        say(job_text.paused(None), err=err)


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.argument("job", required=False, shell_complete=completing.jobs)
def logs(job: str | None, follow: bool) -> None:
    """Show a job's output. The default is the job that started last."""
    from paced.jobs import logs as job_logs

    if job is None:
        from paced.jobs import listing
        from paced.words import queue as queue_text

        with job_db.reading() as jobs:
            found = records.current(jobs)
        if not found:
            raise JobError(queue_text.EMPTY)
        chosen = max(
            found, key=lambda each: (bool(each.stage), follow and each.is_live, each.started_at or 0)
        )
        click.echo(printable(f"Job {chosen.id}: {listing.view(chosen).name}"), err=True)
    else:
        chosen = records.find(job)
    if not chosen.started_at and chosen.is_live:
        click.echo(f"Job {chosen.id} has not started.", err=True)
    starter.revive()
    for line in job_logs.lines(chosen, follow):
        click.echo(line)


@click.command()
@click.option(
    "--timeout", metavar="TIME", callback=checked_by(times.duration_s), help="Exit 124 after so long."
)
@click.argument("names", metavar="[JOB]...", nargs=-1, shell_complete=completing.jobs)
def wait(names: tuple[str, ...], timeout: str | None) -> None:
    """Wait for these jobs, or for all. Exits 0 only if each is done."""
    from collections import Counter

    from paced.jobs import waiting

    say_if_paused(err=True)
    end = waiting.wait(names, times.duration_s(timeout) if timeout else float("inf"))
    counts = job_text.counts(Counter(map(str, end.states)))
    if end.timed_out:
        say(f"Gave up waiting: {counts}.", err=True)
        sys.exit(EXIT_TIMEOUT)
    say(f"{counts or 'No job is unfinished'}.")
    if end.switches.paused_for:
        say(job_text.paused(end.switches.paused_for))
    elif "waiting" in end.states:
        say("Those that wait follow a job that is not done. `paced queue` says which.")
    sys.exit(0 if all(state == "done" for state in end.states) else EXIT_FAILED)


class TakesOtherOptions(click.Command):
    """Keeps the words after `--` apart as `extra`, since click would take them for more job names."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["extra"] = args[end + 1 :]
        return rest


@click.command(cls=TakesOtherOptions)
@click.option("--all", "every", is_flag=True, help="Every queued job that has failed or needs you.")
@click.option("--waiting", is_flag=True, help="Every queued job that waits or is held, to give it new terms.")
@click.option("--fresh", is_flag=True, help="Start again from its prompt, in a new conversation.")
@click.option("--without", metavar="OPTION", multiple=True, help="Drop one of its `claude` options.")
@click.option("--move", is_flag=True, help="Its folder or repository has moved, and is now this one.")
@queue_options.shared
@click.argument("names", metavar="[JOB]... [-- CLAUDE OPTIONS]", nargs=-1, shell_complete=completing.jobs)
def retry(names: tuple[str, ...], every: bool, waiting: bool, extra: list[str], **options: Any) -> None:
    """Queue jobs again, with new terms or options. A conversation goes on where it stopped."""
    from paced.claude.arguments import Arguments
    from paced.jobs import backlog
    from paced.jobs.amending import Amendment

    if bool(names) + every + waiting != 1:
        raise click.UsageError("Name the jobs, or give --all or --waiting.")
    more = Arguments.read([*queue_options.of_claude(options), *extra[extra[:1] == ["claude"] :]])
    if not more.has_only_options:
        raise click.UsageError("After --, give only options of `claude`.")
    terms = term_options.open_pool(queue_options.terms(options))
    orders = {name: value or None for name, value in queue_options.orders(options).items()}
    amendment = Amendment(terms, orders, more, options["without"], options["move"], options["fresh"])
    choice = backlog.by_name(*names) if names else backlog.unsuccessful if every else backlog.waiting
    with starter.handing_over():
        jobs = backlog.retry(choice, amendment)
    _tell("Queued", jobs)
    if not jobs:
        click.echo("No queued job has failed or needs you." if every else "No queued job is waiting.")
    say_if_it_waits(jobs)


@click.command()
@click.argument("names", metavar="JOB...", nargs=-1, required=True, shell_complete=completing.jobs)
def first(names: tuple[str, ...]) -> None:
    """Move jobs to the front. A job that has been started still goes before them."""
    from paced.jobs import backlog

    _tell("Moved forward", backlog.put_first(backlog.by_name(*names)))
    starter.revive()


@click.command()
@click.argument("names", metavar="JOB...", nargs=-1, required=True, shell_complete=completing.jobs)
def cancel(names: tuple[str, ...]) -> None:
    """End jobs, and keep their records and logs."""
    from paced.jobs import backlog

    _tell("Cancelled", backlog.cancel(backlog.by_name(*names)))


@click.command()
@click.option(
    "--done", is_flag=True, help="Every job that is done or cancelled, unless a waiting job follows it."
)
@click.option("--all", "every", is_flag=True, help="Every queued job.")
@click.argument("names", metavar="[JOB]...", nargs=-1, shell_complete=completing.jobs)
def rm(names: tuple[str, ...], done: bool, every: bool) -> None:
    """End jobs and delete their commands and logs. Commits and uncommitted files are kept."""
    from paced.jobs import backlog

    if bool(names) + done + every != 1:
        raise click.UsageError("Name the jobs, or give --done or --all.")
    damaged = backlog.remove_damaged(names)
    for job_id in damaged:
        click.echo(f"Removed {job_id}.")
    choice = backlog.by_name(*(each for each in names if each not in damaged))
    removed = backlog.remove(
        choice if names else backlog.queued if every else backlog.finished, ends_repeats=every
    )
    if not (removed or damaged):
        click.echo("There is no such job to remove.")
    for job, remarks in removed:
        _tell("Removed", [job])
        for each in remarks:
            click.echo(f"  {printable(each)}")
    if any(job.orders.every_s for job, _ in removed):
        starter.ensure()


@click.command()
def pause() -> None:
    """Start no more jobs. Those that are running go on."""
    from paced.jobs import backlog

    backlog.set_paused(True)
    say(f"{job_text.paused(None)} Running jobs go on meanwhile.")


@click.command()
def resume() -> None:
    """Let the queue go on after a pause."""
    from paced.jobs import backlog

    with starter.handing_over():
        backlog.set_paused(False)
    click.echo("The queue goes on.")


@click.command()
@click.option("--until-empty", is_flag=True, help="Exit when no job is left to start or to watch.")
def work(until_empty: bool) -> None:
    """Be the runner. `add` starts one when there is none."""
    from paced.jobs import runner

    if not runner.work(until_empty) and not until_empty:
        click.echo(
            f"Another runner has the queue (pid {starter.runner_pid()}). Ending it interrupts no job.",
            err=True,
        )
        sys.exit(EXIT_ANOTHER_RUNNER)
