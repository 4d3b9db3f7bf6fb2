"""`paced report`: what the jobs did while you were away."""

import os
import shutil
import sys

import click

from paced import times
from paced.cli.asking import ask_status, json_option
from paced.cli.queue import print_json
from paced.cli.terms import job_errors
from paced.jobs import report, sooner, starter
from paced.words import report as report_text

WEEK_S = 7 * 86400


@click.command("report")
@click.option("--since", metavar="TIME", help="Such as 18:00, friday, 12h or '2026-01-31 14:00'.")
@click.option("--all", "in_full", is_flag=True, help="Leave nothing out to fit the screen.")
@json_option
def command(since: str | None, in_full: bool, as_json: bool) -> None:
    """Show what each job did and cost since you were last here, with what needs you first."""
    status = ask_status()
    left_at = status.away_since_at or status.now - WEEK_S
    try:
        since_at = left_at if since is None else times.past(since, status.now, times.local_zone())
    except ValueError as error:
        raise click.UsageError(f"--since: {error}") from None
    with job_errors():
        found = report.since(since_at, status)
        if as_json:
            print_json(found)
        else:
            width, height = shutil.get_terminal_size((160, 0))
            fits = sys.stdout.isatty() and height and not in_full
            advice = sooner.advice()
            click.echo(report_text.text(found, os.environ.get("TZ"), width, height if fits else None, advice))
        starter.revive()
