"""`paced queue`: the backlog. Each subcommand imports what only it needs, so that a listing is quick."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from typing import IO, Any

import click
import msgspec

from paced import times
from paced.cli import completing
from paced.cli import terms as term_options
from paced.cli.terms import checked_by
from paced.jobs import listing, records, sooner, starter
from paced.store import job_db
from paced.store.job_record import Job, JobError
from paced.words import jobs as job_text
from paced.words import queue as queue_text
from paced.words.text import printable

LISTED_S = 7 * 86400
EXIT_FAILED, EXIT_ANOTHER_RUNNER, EXIT_TIMEOUT = 1, 3, 124
_TERMS = {
    "priority": "PACED_PRIORITY",
    "reserve": "PACED_RESERVE",
    "budget": "PACED_BUDGET",
    "pool": "PACED_POOL",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def _term_options(function: Callable[..., None]) -> Callable[..., None]:
    for name, metavar, check, text in (
        ("pool", "NAME", term_options.pool, term_options.POOL_HELP),
        ("budget", "SPEC", term_options.budget, "'$3', '10% 5h' or '5% week', for each job or a new --pool."),
        ("reserve", "PCT", term_options.reserve, term_options.RESERVE_HELP),
    ):
        offers = completing.pools if name == "pool" else None
        function = click.option(
            f"--{name}", metavar=metavar, shell_complete=offers, callback=checked_by(check), help=text
        )(function)
    text = "idle spends only what would expire; background goes up to the line.  [default: idle]"
    return click.option("--priority", type=term_options.PRIORITIES, help=text)(function)


def _terms(options: dict[str, Any]) -> dict[str, str]:
    terms = {variable: options[name] for name, variable in _TERMS.items() if options[name]}
    return terms | ({"PACED_RUN_BUDGET": options["budget"]} if options["budget"] else {})


def print_json(value: object) -> None:
    # Not msgspec's own JSON, which would pass on the control characters above ASCII as they are.
    click.echo(json.dumps(msgspec.to_builtins(value)))


def _tell(done: str, jobs: list[Job]) -> None:
    for job in jobs:
        click.echo(printable(f"{done} {job.id}" + (f": {job.name}" if job.name else ".")))


def _say_if_paused(err: bool = False) -> None:
    with job_db.reading() as jobs:
        switches = jobs.switches()
    if switches.paused and not switches.paused_for:
        click.echo(job_text.paused(None), err=err)


@click.group("queue", invoke_without_command=True)
@click.option("--all", "in_full", is_flag=True, help="List every job that is kept.")
@json_option
@click.pass_context
def command(context: click.Context, in_full: bool, as_json: bool) -> None:
    """Queue jobs to run when there is quota to spare, and list them."""
    context.with_resource(term_options.job_errors())
    if context.invoked_subcommand:
        return
    queue = listing.queue(float("inf") if in_full else LISTED_S)
    if as_json:
        print_json(queue)
    else:
        way = sooner.options(queue.lacks_room) if queue.lacks_room else []
        width = shutil.get_terminal_size((160, 0))[0]
        click.echo(queue_text.listing(queue, way, os.environ.get("TZ"), width, in_full))
    starter.revive()


@command.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="What to call it.  [default: the start of its prompt]")
@_term_options
@click.option(
    "--after",
    metavar="JOB",
    shell_complete=completing.jobs,
    multiple=True,
    help="Start only once that job is done.",
)
@click.option("--worktree", is_flag=True, help="Give it a git worktree and branch of its own.")
@click.option(
    "--from", "file", type=click.File("rb"), help="Add a job for each list item or line. - is stdin."
)
@json_option
@click.argument(
    "words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED, shell_complete=completing.files
)
def add(words: tuple[str, ...], file: IO[bytes] | None, **options: Any) -> None:
    """Add a job, or one for each task in a file.

    For example: paced queue add -- claude -p "Fix the flaky tests"
    """
    from paced.jobs import adding, backlog, cautions, launch, worktrees

    notes: list[str] = []
    if not (words or file):
        raise click.UsageError('Name the command, as in: paced queue add -- claude -p "TASK"')
    terms = {"PACED_PRIORITY": "idle"} | _terms(options)
    with term_options.launch_errors():
        try:
            commands = _from_file(file, list(words), notes) if file else [list(words)]
            program = adding.program(commands[0][0])
            commands = [[program, *each[1:]] for each in commands]
            adding.check(commands)
        except JobError as error:
            raise click.UsageError(printable(str(error))) from None
        if cause := launch.check(commands[0], terms):
            notes.append(f"Warning: this job is not paced: the plugin does not run {cause}.")
        may_edit = cautions.may_edit(commands[0])
    origin = worktrees.origin(os.getcwd(), program) if options["worktree"] else None
    terms = term_options.open_pool(terms)
    notes += [job_text.NOT_COMMITTED] * bool(origin and origin.is_dirty)
    name = options["name"]
    names = [name] if len(commands) == 1 else [name and f"{name} {n + 1}" for n in range(len(commands))]
    new = [
        (adding.new_job(each, name, terms, origin), each) for each, name in zip(commands, names, strict=True)
    ]
    was_idle = not starter.is_running()
    backlog.add(new, list(options["after"]))
    jobs = [job for job, _ in new]
    starter.ensure(patient=True)
    queue = listing.queue(LISTED_S)
    by_id = {job.id: job for job in queue.jobs}
    views = [by_id.get(job.id) or listing.view(job) for job in jobs]
    if options["as_json"]:
        print_json({"jobs": views} | (msgspec.structs.asdict(views[0]) if not file else {}))
    else:
        _tell("Added", jobs[: queue_text.MOST_ROWS["waiting"]])
        way = sooner.options(jobs[0].id) if views[0].state == "waiting" else []
        many = [f"{len(jobs):,} jobs were added."] * (len(jobs) > 1)
        click.echo("\n".join([*many, *queue_text.prospect(views, queue, way, os.environ.get("TZ"))]))
    if not may_edit:
        notes.append(job_text.cannot_edit(views))
    for note in notes + cautions.runner_warnings(with_notes=was_idle):
        click.echo(printable(note), err=True)


def _from_file(file: IO[bytes], words: list[str], notes: list[str]) -> list[list[str]]:
    from paced.claude.arguments import Arguments, is_claude
    from paced.jobs import task_file

    program, *rest = words or ["claude"]
    arguments = Arguments.read(rest)
    if not is_claude(program) or not arguments.has_only_options:
        raise JobError("After --from, give only `claude` and its options; the prompts come from the file.")
    source = str(getattr(file, "name", "-"))
    tasks = task_file.read(file.read(task_file.MAX_BYTES + 1), source)
    if tasks.ticked:
        notes.append(f"Note: left out {tasks.ticked} that {source} has ticked off.")
    if tasks.unused_lines:
        lines = ", ".join(map(str, tasks.unused_lines[:10])) + ", …" * (len(tasks.unused_lines) > 10)
        notes.append(f"Warning: {source} has a list, so text outside it is in no job: see line {lines}.")
    prompts = [os.fsdecode(each.encode()) for each in tasks.prompts]  # the same bytes, whatever the locale
    # The `--` keeps a task from being read as an option, or as one more value of --allowedTools.
    return [[program, *["-p"] * (not arguments.is_headless), *rest, "--", each] for each in prompts]


@command.command()
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.argument("job", required=False, shell_complete=completing.jobs)
def logs(job: str | None, follow: bool) -> None:
    """Show a job's output. The default is the job that started last."""
    from paced.jobs import logs as job_logs

    with job_db.reading() as jobs:
        found = records.current(jobs)
    if not found:
        raise JobError(queue_text.EMPTY)
    latest = max(found, key=lambda each: (each.kept, follow and each.is_live, each.started_at or 0))
    chosen = latest if job is None else records.named(found, job)
    if job is None:
        click.echo(printable(f"Job {chosen.id}: {listing.view(chosen).name}"), err=True)
    if not chosen.started_at and chosen.is_live:
        click.echo(f"Job {chosen.id} has not started.", err=True)
    starter.revive()
    for line in job_logs.lines(chosen, follow):
        click.echo(line)


@command.command()
@click.option(
    "--timeout", metavar="TIME", callback=checked_by(times.duration_s), help="Exit 124 after so long."
)
@click.argument("names", metavar="[JOB]...", nargs=-1, shell_complete=completing.jobs)
def wait(names: tuple[str, ...], timeout: str | None) -> None:
    """Wait for these jobs, or for all. Exits 0 only if each is done."""
    from paced.jobs import waiting

    _say_if_paused(err=True)
    end = waiting.wait(names, times.duration_s(timeout) if timeout else float("inf"))
    if end.timed_out:
        click.echo(f"Gave up waiting: {queue_text.counts(end.states)}.", err=True)
        sys.exit(EXIT_TIMEOUT)
    click.echo(f"{queue_text.counts(end.states) or 'No job is unfinished'}.")
    if end.switches.paused_for:
        click.echo(job_text.paused(end.switches.paused_for))
    elif "waiting" in end.states:
        click.echo("Those that wait follow a job that is not done. `paced queue` says which.")
    sys.exit(0 if all(state == "done" for state in end.states) else EXIT_FAILED)


class _TakesClaudeOptions(click.Command):
    """Keeps the words after `--` apart as `extra`, since click would take them for more job names."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["extra"] = args[end + 1 :]
        return rest


@command.command(cls=_TakesClaudeOptions)
@click.option("--all", "every", is_flag=True, help="Every queued job that has failed or needs you.")
@click.option("--waiting", is_flag=True, help="Every queued job that waits or is held, to give it new terms.")
@click.option("--fresh", is_flag=True, help="Start again from its prompt, in a new conversation.")
@_term_options
@click.argument("names", metavar="[JOB]... [-- CLAUDE OPTIONS]", nargs=-1, shell_complete=completing.jobs)
def retry(
    names: tuple[str, ...], every: bool, waiting: bool, fresh: bool, extra: list[str], **options: Any
) -> None:
    """Queue jobs again, with new terms or options. A conversation goes on where it stopped."""
    from paced.claude.arguments import Arguments
    from paced.jobs import adding, backlog

    if bool(names) + every + waiting != 1:
        raise click.UsageError("Name the jobs, or give --all or --waiting.")
    terms, more = _terms(options), Arguments.read(extra[extra[:1] == ["claude"] :])
    if not more.has_only_options:
        raise click.UsageError("After --, give only options of `claude`.")
    terms = term_options.open_pool(terms)
    choice = backlog.by_name(*names) if names else backlog.unsuccessful if every else backlog.waiting
    jobs = backlog.retry(
        choice, lambda job, words: adding.amend(job, words, terms, more), fresh, bool(terms or extra)
    )
    _tell("Queued", jobs)
    if not jobs:
        click.echo("No queued job has failed or needs you." if every else "No queued job is waiting.")
    _say_if_paused()
    starter.ensure()


@command.command()
@click.argument("names", metavar="JOB...", nargs=-1, required=True, shell_complete=completing.jobs)
def first(names: tuple[str, ...]) -> None:
    """Move jobs to the front. A job that has been started still goes before them."""
    from paced.jobs import backlog

    _tell("Moved forward", backlog.put_first(backlog.by_name(*names)))
    starter.revive()


@command.command()
@click.argument("names", metavar="JOB...", nargs=-1, required=True, shell_complete=completing.jobs)
def cancel(names: tuple[str, ...]) -> None:
    """End jobs, and keep their records and logs."""
    from paced.jobs import backlog

    _tell("Cancelled", backlog.cancel(backlog.by_name(*names)))


@command.command()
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
    removed = backlog.remove(
        backlog.by_name(*names) if names else backlog.queued if every else backlog.finished
    )
    if not removed:
        click.echo("There is no such job to remove.")
    for job, kept in removed:
        _tell("Removed", [job])
        if kept:
            click.echo(f"  {printable(kept)}")


@command.command()
def pause() -> None:
    """Start no more jobs. Those that are running go on."""
    from paced.jobs import backlog

    backlog.set_paused(True)
    click.echo(f"{job_text.paused(None)} Running jobs go on meanwhile.")


@command.command()
def resume() -> None:
    """Let the queue go on after a pause."""
    from paced.jobs import backlog

    backlog.set_paused(False)
    click.echo("The queue goes on.")
    starter.ensure()


@command.command()
@click.option("--until-empty", is_flag=True, help="Exit when no job is left to start or to watch.")
def work(until_empty: bool) -> None:
    """Be the runner, in this shell's environment. `add` starts one when there is none."""
    from paced.jobs import runner

    if not runner.work(until_empty) and not until_empty:
        pid = "".join(starter.about_the_runner()[:1])
        click.echo(f"Another runner has the queue (pid {pid}). Ending it interrupts no job.", err=True)
        sys.exit(EXIT_ANOTHER_RUNNER)
