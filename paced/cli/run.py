"""`paced run`: govern one command."""

import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import click
import msgspec

from paced import times
from paced.claude.arguments import Arguments, is_claude
from paced.cli import completing
from paced.cli import terms as term_options
from paced.cli.asking import json_option
from paced.cli.terms import checked_by
from paced.core.gate import runs
from paced.jobs import attended, child, launch, outcome
from paced_client import api

DETACH_RESUMES = 5
MAX_PAUSE_PROMPT_CHARS = 10_000


def _instruction(text: str) -> None:
    if not 0 < len(text.encode().decode()) <= MAX_PAUSE_PROMPT_CHARS:
        raise ValueError(f"give an instruction of at most {MAX_PAUSE_PROMPT_CHARS:,} characters")


def _until(text: str) -> str:
    return f"{times.coming(text, time.time(), times.local_zone()):.0f}"


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "--priority",
    type=term_options.PRIORITIES,
    envvar="PACED_PRIORITY",
    help="Without it, the work waits at the reserve, and keeps to the agents' share from two hours after you last typed.",
)
@click.option(
    "--reserve",
    metavar="PCT",
    envvar="PACED_RESERVE",
    callback=checked_by(term_options.reserve),
    help=term_options.RESERVE_HELP,
)
@click.option(
    "--budget",
    metavar="SPEC",
    envvar="PACED_BUDGET",
    callback=checked_by(term_options.budget),
    help=term_options.BUDGET_HELP,
)
@click.option(
    "--pool",
    metavar="NAME",
    envvar="PACED_POOL",
    shell_complete=completing.pools,
    callback=checked_by(term_options.pool),
    help=term_options.POOL_HELP,
)
@click.option(
    "--max-wait",
    metavar="TIME",
    envvar="PACED_MAX_WAIT",
    callback=checked_by(times.duration_s),
    help="Stop a headless run that would wait longer, such as 30m or 6h.",
)
@click.option(
    "--until",
    metavar="TIME",
    envvar="PACED_UNTIL",
    callback=checked_by(_until),
    help="Leave the five-hour window three quarters free at this time, such as 09:00 or 'mon 9am'.",
)
@click.option(
    "--at-reserve",
    type=click.Choice(["wait", "ask", "stop"], case_sensitive=False),
    help="What to do at the reserve.  [default: wait]",
)
@click.option(
    "--pause-prompt",
    metavar="TEXT",
    callback=checked_by(_instruction),
    help="At the reserve, give each agent this instruction once, and hold nothing.",
)
@click.option("--detach", is_flag=True, help="Run as a job that outlives the terminal and waits out resets.")
@click.option(
    "--resume-at-reset",
    "session",
    metavar="ID",
    shell_complete=completing.sessions,
    help="Start a job that resumes this session.",
)
@click.option(
    "--handoff",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Notes to give the resumed session.",
)
@click.option(
    "--max-resumes",
    type=click.IntRange(0, 100),
    metavar="N",
    help=f"How many resets a job may go on after.  [default: {DETACH_RESUMES} with --detach, else 1]",
)
@click.option(
    "--grace",
    metavar="TIME",
    callback=checked_by(times.duration_s),
    help="How long after a reset a job leaves the session to go on by itself.  [default: 2m]",
)
@term_options.timeout_option
@click.option("--cancel", metavar="JOB", shell_complete=completing.jobs, help="End a job.")
@json_option
@click.argument(
    "words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED, shell_complete=completing.files
)
def command(words: tuple[str, ...], cancel: str | None, **options: Any) -> None:
    """Govern one command, such as `claude -p ...`, with or without `paced setup`.

    Exits 75 if paced stopped the work, and otherwise as the command did.
    """
    if cancel is not None and (words or options["detach"] or options["session"]):
        raise click.UsageError("--cancel takes no command.")
    with term_options.job_errors(), term_options.launch_errors():
        if cancel is None:
            _run(list(words), options)
        else:
            _cancel(cancel, options["as_json"])


def _cancel(name: str, as_json: bool) -> None:
    from paced.jobs import backlog, records

    (job,) = backlog.cancel(lambda found: [records.named([each for each in found if each.is_live], name)])
    click.echo(json.dumps({"cancelled": job.id}) if as_json else f"Cancelled job {job.id}.")


def _run(words: list[str], options: dict[str, Any]) -> None:
    is_job = options["detach"] or options["session"] is not None
    if options["session"] is not None:
        words = _resuming_command(words)
    _refuse_misuse(words, options, is_job)
    run_id = os.urandom(4).hex()
    terms = _terms(run_id, options)
    if not shutil.which(words[0]) and not os.path.exists(words[0]):
        outcome.say(f"{words[0]}: command not found.")
        sys.exit(attended.EXIT_NOT_FOUND)
    if is_job and os.sep in words[0]:  # a resume changes directory
        words[0] = os.path.abspath(words[0])
    launch.check(words, terms)
    term_options.require_pool(terms)
    if not is_job:
        child.exit_like(attended.run(words, terms))
    if typed_at := api.environment().get("PACED_TYPED_AT"):  # the job will have no terminal to tell it
        terms["PACED_TYPED_AT"] = typed_at
    _detach(run_id, words, terms, options)


def _detach(job_id: str, words: list[str], terms: launch.Variables, options: dict[str, Any]) -> None:
    from paced.core.jobs.record import TIMEOUT_S, Orders
    from paced.jobs import detached, listing
    from paced.words import queue as queue_text

    session, most, handoff = options["session"], options["max_resumes"], options["handoff"]
    orders = Orders(
        terms=terms,
        max_resumes=(DETACH_RESUMES if session is None else 1) if most is None else most,
        grace_s=times.duration_s(options["grace"]) if options["grace"] else runs.GRACE_S,
        handoff=handoff and str(handoff),
        timeout_s=times.duration_s(options["timeout"]) if options["timeout"] else TIMEOUT_S,
    )
    job = detached.start(job_id, words, orders, session)
    view = listing.view(job)
    if options["as_json"]:
        click.echo(json.dumps(msgspec.to_builtins(view)))
    else:
        click.echo(queue_text.one_line(view, job.added_at, os.environ.get("TZ")))


def _resuming_command(words: list[str]) -> list[str]:
    words = words or ["claude"]
    arguments = Arguments.read(words[1:])
    if not is_claude(words[0]) or not arguments.has_only_options:
        raise click.UsageError(
            "After --resume-at-reset, give only `claude` and its options; use --handoff for text."
        )
    return words if arguments.is_headless else [words[0], "-p", *words[1:]]


def _refuse_misuse(words: list[str], options: dict[str, Any], is_job: bool) -> None:
    arguments = Arguments.read(words[1:]) if words and is_claude(words[0]) else None
    resumes = options["session"] is not None
    job_only = (
        options["max_resumes"] is not None or options["grace"] or options["timeout"] or options["as_json"]
    )
    at_reserve = options["at_reserve"] or options["pause_prompt"]
    mistakes = {
        "Name the command to run, as in: paced run -- claude": not words,
        "Give --pause-prompt or --at-reserve, not both.": options["pause_prompt"] and options["at_reserve"],
        "Foreground work may spend the reserve, so it takes no --at-reserve or --pause-prompt.": (
            options["priority"] == "foreground" and at_reserve not in (None, "wait")
        ),
        "Foreground work is never held, so it takes no --until.": (
            options["priority"] == "foreground"
            and options["until"] not in (None, os.environ.get("PACED_UNTIL"))
        ),
        "--handoff goes with --resume-at-reset.": options["handoff"] and not resumes,
        "--max-resumes, --grace, --timeout and --json go with --detach or --resume-at-reset.": job_only
        and not is_job,
        "--resume-at-reset needs a --max-resumes of 1 or more.": resumes and options["max_resumes"] == 0,
        "A job has no terminal, so it needs `claude -p`, without --bg.": (
            is_job and arguments and (arguments.is_background or not arguments.is_headless)
        ),
    }
    for message, made in mistakes.items():
        if made:
            raise click.UsageError(message)


def _terms(run_id: str, options: dict[str, Any]) -> launch.Variables:
    outer, source = os.environ.get("PACED_RUN"), click.get_current_context().get_parameter_source("budget")
    # A run inside a run stays under the outer budget, unless it is given its own.
    inherited = options["budget"] == os.environ.get("PACED_RUN_BUDGET")
    nested = outer and inherited and source is not click.core.ParameterSource.COMMANDLINE
    terms = {
        "PACED_RUN": f"{outer}.{run_id}" if nested else run_id,
        "PACED_PRIORITY": options["priority"],
        "PACED_RESERVE": options["reserve"],
        "PACED_BUDGET": options["budget"],
        "PACED_RUN_BUDGET": options["budget"],  # marks the run's own budget, since a script may set another
        "PACED_POOL": options["pool"],
        "PACED_MAX_WAIT": options["max_wait"],
        "PACED_UNTIL": options["until"] and _until(options["until"]),
        "PACED_AT_RESERVE": "prompt" if options["pause_prompt"] else options["at_reserve"] or "wait",
        "PACED_PAUSE_PROMPT": options["pause_prompt"],
    }
    return {name: value for name, value in terms.items() if value}
