"""`paced run`: govern one command."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from paced import times
from paced.claude import budget_spec, environment
from paced.claude.arguments import Arguments, is_claude
from paced.cli.asking import json_option
from paced.core import runs
from paced.core.config import PRIORITIES
from paced.install.settings import SettingsError
from paced.jobs import attended, child, detached, jobs, launch, outcome
from paced.words.text import printable
from paced_client import api

JOB_MAX_WAIT = "8d"
DETACH_RESUMES = 5
MAX_PAUSE_PROMPT_CHARS = 10_000


def _checked_by(parse: Callable[[str], object]) -> Callable[[Any, Any, str | None], str | None]:
    def check(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
        try:
            if text is not None:
                parse(text.strip())
        except ValueError as error:
            raise click.BadParameter(printable(str(error))) from None
        return text

    return check


def _pool(text: str) -> None:
    if not environment.pool_name(text):
        raise ValueError("a pool needs a name")


def _instruction(text: str) -> None:
    if not 0 < len(text.encode().decode()) <= MAX_PAUSE_PROMPT_CHARS:
        raise ValueError(f"give an instruction of at most {MAX_PAUSE_PROMPT_CHARS:,} characters")


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "--priority",
    type=click.Choice(PRIORITIES, case_sensitive=False),
    default="background",
    envvar="PACED_PRIORITY",
    show_default=True,
)
@click.option(
    "--reserve",
    metavar="PCT",
    envvar="PACED_RESERVE",
    callback=_checked_by(environment.reserve_pct),
    help="The share of each window to leave unspent.",
)
@click.option(
    "--budget",
    metavar="SPEC",
    envvar="PACED_BUDGET",
    callback=_checked_by(budget_spec.parse_or_off),
    help="'$3', '10% 5h', '5% week', 5h or week, for all of the command's sessions together.",
)
@click.option(
    "--pool",
    metavar="NAME",
    envvar="PACED_POOL",
    callback=_checked_by(_pool),
    help="Draw on this shared budget. With --budget, create it if it is missing.",
)
@click.option(
    "--max-wait",
    metavar="TIME",
    envvar="PACED_MAX_WAIT",
    callback=_checked_by(times.duration_s),
    help="Stop a headless run that would wait longer, such as 30m or 6h.",
)
@click.option(
    "--at-reserve",
    type=click.Choice(["wait", "ask", "stop"], case_sensitive=False),
    help="What to do at the reserve.  [default: wait]",
)
@click.option(
    "--pause-prompt",
    metavar="TEXT",
    callback=_checked_by(_instruction),
    help="At the reserve, give each agent this instruction once, and hold nothing.",
)
@click.option("--detach", is_flag=True, help="Run as a job that outlives the terminal and waits out resets.")
@click.option("--resume-at-reset", "session", metavar="ID", help="Start a job that resumes this session.")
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
    callback=_checked_by(times.duration_s),
    help="How long after a reset a job leaves the session to go on by itself.  [default: 2m]",
)
@click.option("--cancel", metavar="JOB", help="End a job.")
@json_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(words: tuple[str, ...], cancel: str | None, **options: Any) -> None:
    """Govern one command, such as `claude -p ...`, with or without `paced setup`.

    Exits 75 if paced stopped the work, and otherwise as the command did.
    """
    try:
        if cancel is not None and not (words or options["detach"] or options["session"]):
            job = jobs.cancel(cancel)
            click.echo(
                json.dumps({"cancelled": job.id}) if options["as_json"] else f"Cancelled job {job.id}."
            )
            return
        if cancel is not None:
            raise click.UsageError("--cancel takes no command.")
        _run(list(words), options)
    except launch.UnenforceableError as error:
        click.echo(printable(str(error)), err=True)
        sys.exit(outcome.EXIT_STOPPED)
    except SettingsError as error:
        raise click.UsageError(printable(str(error))) from None
    except (jobs.JobError, api.PacedError, OSError) as error:
        raise click.ClickException(printable(str(error))) from None


def _run(words: list[str], options: dict[str, Any]) -> None:
    is_job = options["detach"] or options["session"] is not None
    if options["session"] is not None:
        words = _resuming_command(words)
    _refuse_misuse(words, options, is_job)
    run_id = os.urandom(4).hex()
    terms = _terms(run_id, options, is_job)
    if not shutil.which(words[0]) and not os.path.exists(words[0]):
        outcome.say(f"{words[0]}: command not found.")
        sys.exit(attended.EXIT_NOT_FOUND)
    if is_job and os.sep in words[0]:  # a resume changes directory
        words[0] = os.path.abspath(words[0])
    launch.check(words, terms)
    if options["pool"] and attended.caller(terms).terms.budget is None:
        name = environment.pool_name(options["pool"])
        if all(pool.pool != name for pool in outcome.status().pools):
            raise click.UsageError(f"There is no pool named {name!r}. Add --budget SPEC to create it.")
    if not is_job:
        child.exit_like(attended.run(words, terms))

    grace_s = times.duration_s(options["grace"]) if options["grace"] else runs.GRACE_S
    due = None if options["session"] is None else detached.plan_resume(options["session"], terms, grace_s)
    most = options["max_resumes"]
    job = jobs.Job(
        run_id, str(jobs.folder() / f"{run_id}.log"), (1 if due else DETACH_RESUMES) if most is None else most
    )
    if due:
        job.state, job.session, job.due_at = "waiting", due.session, due.resume.reset_at
    worker, handoff = detached.Worker(job, words, terms, grace_s), options["handoff"]
    detached.detach(job, lambda: worker.work(due, handoff))
    click.echo(msgspec.json.encode(job) if options["as_json"] else jobs.describe(job, outcome.status().now))


def _resuming_command(words: list[str]) -> list[str]:
    words = words or ["claude"]
    arguments = Arguments.read(words[1:])
    if not is_claude(words[0]) or any(group[0] == "--" or group[0][:1] != "-" for group in arguments.groups):
        raise click.UsageError(
            "After --resume-at-reset, give only `claude` and its options; use --handoff for text."
        )
    return words if arguments.is_headless else [words[0], "-p", *words[1:]]


def _refuse_misuse(words: list[str], options: dict[str, Any], is_job: bool) -> None:
    arguments = Arguments.read(words[1:]) if words and is_claude(words[0]) else None
    resumes = options["session"] is not None
    job_only = options["max_resumes"] is not None or options["grace"] or options["as_json"]
    at_reserve = options["at_reserve"] or options["pause_prompt"]
    mistakes = {
        "Name the command to run, as in: paced run -- claude": not words,
        "Give --pause-prompt or --at-reserve, not both.": options["pause_prompt"] and options["at_reserve"],
        "Foreground work may spend the reserve, so it takes no --at-reserve or --pause-prompt.": (
            options["priority"] == "foreground" and at_reserve not in (None, "wait")
        ),
        "--handoff goes with --resume-at-reset.": options["handoff"] and not resumes,
        "--max-resumes, --grace and --json go with --detach or --resume-at-reset.": job_only and not is_job,
        "--resume-at-reset needs a --max-resumes of 1 or more.": resumes and options["max_resumes"] == 0,
        "A job has no terminal, so it needs `claude -p`, without --bg.": (
            is_job and arguments and (arguments.is_background or not arguments.is_headless)
        ),
    }
    for message, made in mistakes.items():
        if made:
            raise click.UsageError(message)


def _terms(run_id: str, options: dict[str, Any], is_job: bool) -> launch.Terms:
    outer, source = os.environ.get("PACED_RUN"), click.get_current_context().get_parameter_source("budget")
    # A run inside a run stays under the outer budget, unless it is given its own.
    inherited = options["budget"] == os.environ.get("PACED_RUN_BUDGET")
    nested = outer and inherited and source is not click.core.ParameterSource.COMMANDLINE
    terms = {
        "PACED_RUN": f"{outer}.{run_id}" if nested else run_id,
        "PACED_PRIORITY": options["priority"],
        "PACED_RESERVE": options["reserve"],
        "PACED_BUDGET": options["budget"],
        "PACED_RUN_BUDGET": options["budget"],  # tells it from one that a script or a tool sets later
        "PACED_POOL": options["pool"],
        "PACED_MAX_WAIT": options["max_wait"] or (JOB_MAX_WAIT if is_job else None),
        "PACED_AT_RESERVE": "prompt" if options["pause_prompt"] else options["at_reserve"] or "wait",
        "PACED_PAUSE_PROMPT": options["pause_prompt"],
    }
    return {name: value for name, value in terms.items() if value}
