"""`paced queue add`."""

import os
from typing import IO, TYPE_CHECKING, Any

import click
import msgspec

from paced import times
from paced.claude.arguments import Arguments, is_claude
from paced.cli import completing, queue_options
from paced.cli import terms as term_options
from paced.cli.queue import LISTED_S, json_option, print_json, say, width
from paced.cli.terms import checked_by
from paced.core.jobs import turns
from paced.core.jobs.record import Job, JobError, Orders
from paced.jobs import adding, backlog, cautions, launch, listing, piped, sooner, starter
from paced.store import job_db
from paced.words import adding as add_text
from paced.words import jobs as job_text
from paced.words import queue as queue_text
from paced.words.text import printable

if TYPE_CHECKING:
    from paced.jobs.task_file import Tasks

LEAST_EVERY_S = 60


def _every(text: str) -> float:
    if (seconds := times.duration_s(text)) < LEAST_EVERY_S:
        raise ValueError(f"{text!r} is less than a minute; write a length such as 12h or 1d")
    return seconds


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-p", "--prompt", metavar="TASK", help="A task for `claude`, which may edit files.")
@click.option("--from", "file", type=click.File("rb"), help="Add a job for each task in a file. - is stdin.")
@click.option("--name", help="What to call it.  [default: the start of its prompt]")
@queue_options.shared
@click.option(
    "--after",
    metavar="JOB",
    shell_complete=completing.jobs,
    multiple=True,
    help="Start only once that job is done.",
)
@click.option("--in-order", is_flag=True, help="Start each task of the file from the work of the one before.")
@click.option(
    "--every", metavar="TIME", callback=checked_by(_every), help="Add it again once it has been dealt with."
)
@click.option(
    "--worktree/--here",
    default=None,
    help="Work on a branch of its own, or in this folder.  [default: a branch, for `claude`]",
)
@click.option("--dry-run", is_flag=True, help="List the jobs, and add none.")
@json_option
@click.argument(
    "words", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED, shell_complete=completing.files
)
def add(words: tuple[str, ...], prompt: str | None, file: IO[bytes] | None, **options: Any) -> None:
    """Add a job, or one for each task in a file.

    For example: paced queue add -p "Fix the flaky tests" --verify 'pytest -q'
    """
    if not (words or file or prompt is not None):
        raise click.UsageError('Give a task, as in: paced queue add -p "Add tests"')
    if file and prompt is not None:
        raise click.UsageError("Give -p or --from, not both.")
    notes: list[str] = []
    terms = {"PACED_PRIORITY": "idle"} | queue_options.terms(options)
    with term_options.launch_errors():
        try:
            wish, tasks = _wish(list(words), prompt, file, options, notes)
            if tasks and not tasks.prompts:
                return _say_all_is_done(tasks, options["as_json"])
            wish.orders.terms = terms
            batch = adding.batch(wish)
        except JobError as error:
            raise click.UsageError(printable(str(error))) from None
        if cause := launch.check(batch.recipes[0].command, terms):
            notes.append(f"Warning: this job is not paced: the plugin does not run {cause}.")
        may_edit = cautions.may_edit(batch.recipes[0].command)
    if batch.jobs[0].orders.is_claude and (payer := turns.payer(batch.jobs[0].orders.logins)):
        notes.append(add_text.billed(payer))
    for job, key in zip(batch.jobs, tasks.keys if tasks else (), strict=False):
        job.orders.task = key
    if options["dry_run"]:
        term_options.require_pool(terms)
        return _rehearse(batch, tasks, options["as_json"])

    terms = term_options.open_pool(terms)
    for job in batch.jobs:
        job.orders.terms |= terms
    was_idle = not starter.is_running()
    with starter.handing_over(patient=True):
        jobs = backlog.add(list(zip(batch.jobs, batch.recipes, strict=True)), options["in_order"])
    queue = listing.queue(LISTED_S)
    by_id = {job.id: job for job in queue.jobs}
    views = [by_id.get(job.id) or listing.view(job) for job in jobs]
    if options["as_json"]:
        print_json({"jobs": views} | (msgspec.structs.asdict(views[0]) if not file else {}))
        notes = _left_out(batch, jobs, tasks) + notes
    else:
        way = sooner.way(jobs[0].id) if jobs and views[0].state == "waiting" and not options["at"] else None
        when = (
            queue_text.prospect(views, queue, way, os.environ.get("TZ"), bool(options["at"])) if jobs else []
        )
        say(
            " ".join([add_text.added(jobs, len(wish.given_input), "Added"), *_left_out(batch, jobs, tasks)]),
            *when,
        )
        for line in add_text.rows(jobs, width()):
            click.echo(line)
    if jobs:
        notes += [job_text.cannot_edit(views)] * (not may_edit)
        say(*notes, *_cautions(batch, file, options["verify"] is None, was_idle), err=True)
    else:
        say(*notes, err=True)
    return None


def _wish(
    words: list[str], prompt: str | None, file: IO[bytes] | None, options: dict[str, Any], notes: list[str]
) -> "tuple[adding.Wish, Tasks | None]":
    orders = Orders(
        after=list(options["after"]),
        every_s=options["every"] and _every(options["every"].strip()),
        **queue_options.orders(options),
    )
    wish, tasks = adding.Wish(words, orders, wants_worktree=options["worktree"], name=options["name"]), None
    if options["in_order"] and not file:
        raise JobError("--in-order goes with --from. For one job, give --after.")
    if file or prompt is not None:
        is_spelt_out = bool(words) and not words[0].startswith("-")
        wish.command, wish.may_edit = (
            words if is_spelt_out else ["claude", *words],
            not (file and is_spelt_out),
        )
        if not is_claude(wish.command[0]) or not Arguments.read(wish.command[1:]).has_only_options:
            where = (
                "--from, give only `claude` and its options; the prompts come from the file"
                if file
                else "-p and its task in quotes, give only options of `claude`"
            )
            raise JobError(f"After {where}.")
        wish.tasks = [prompt or " "]
    if more := queue_options.of_claude(options):
        if not is_claude(wish.command[0]):
            raise JobError(f"{more[0]} is an option of `claude`, and this job is a script.")
        wish.command = [
            wish.command[0],
            *Arguments.read(wish.command[1:]).overridden_by(Arguments.read(more)).words,
        ]
    if file:
        from paced.jobs import task_file

        name = str(getattr(file, "name", "<stdin>"))
        tasks = task_file.read(
            file.read(task_file.MAX_BYTES + 1),
            "the input" if name == "<stdin>" else printable(os.path.basename(name)),
        )
        wish.tasks = [
            os.fsdecode(each.encode()) for each in tasks.prompts
        ]  # the same bytes, whatever the locale
    wish.given_input, note = piped.read(adding.MAX_INPUT_BYTES)
    notes += [note] if note else []
    return wish, tasks


def _say_all_is_done(tasks: "Tasks", as_json: bool) -> None:
    if as_json:
        print_json({"jobs": [], "left_out": tasks.left_out})
    else:
        say(" ".join([add_text.added([], 0, "Added"), *add_text.left_out(tasks.left_out, [], 0)]))


def _left_out(batch: adding.Batch, added: list[Job], tasks: "Tasks | None") -> list[str]:
    return (
        add_text.left_out(tasks.left_out, tasks.context_lines * bool(added), len(batch.jobs) - len(added))
        if tasks
        else []
    )


def _rehearse(batch: adding.Batch, tasks: "Tasks | None", as_json: bool) -> None:
    with job_db.reading() as stored:
        wanted = backlog.not_yet_added(stored, batch.jobs)
    new = [
        (job, recipe.command)
        for job, recipe in zip(batch.jobs, batch.recipes, strict=True)
        if job.id in wanted
    ]
    jobs = [job for job, _ in new]
    if as_json:
        facts = [
            {"name": job.name, "command": command, "setup": job.orders.setup, "verify": job.orders.verify}
            for job, command in new
        ]
        print_json({"jobs": facts, "left_out": tasks.left_out if tasks else {}})
        return
    say(
        " ".join(
            [add_text.added(jobs, len(batch.recipes[0].input), "Would add"), *_left_out(batch, jobs, tasks)]
        )
    )
    click.echo("\n".join(add_text.rehearsal(new, width())), nl=bool(new))


def _cautions(batch: adding.Batch, file: IO[bytes] | None, may_suggest: bool, was_idle: bool) -> list[str]:
    job, found = batch.jobs[0], []
    if job.tree and batch.origin:
        own = os.path.relpath(os.path.realpath(getattr(file, "name", "/")), batch.origin.repository)
        found += add_text.uncommitted([each for each in batch.origin.uncommitted() if each != own])
    if batch.in_place_because:
        found.append(f"Note: it works in this folder, and not in a worktree: {batch.in_place_because}.")
    if (
        may_suggest
        and job.orders.is_claude
        and not job.orders.verify
        and (usual := cautions.usual_verify("."))
    ):
        found.append(add_text.suggest_verify(usual))
    if not starter.is_running() and starter.would_be_logged_out():
        return [*found, job_text.START_IN_A_SHELL]
    # What holds for the whole machine is said when the queue starts, and not for every job.
    night = cautions.for_the_night([job.orders.folder or "/"], with_the_machine=was_idle)
    return found + [f"Note: {fault} {cure}" for fault, cure in night]
