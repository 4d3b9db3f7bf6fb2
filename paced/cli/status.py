import os

import click
import msgspec

from paced.cli.asking import ask_status, json_option
from paced.jobs import jobs
from paced.words import status as status_text


@click.command("status")
@json_option
def command(as_json: bool) -> None:
    """Show usage, forecasts, sessions and jobs, and why any is held."""
    status = ask_status()
    if as_json:
        click.echo(msgspec.json.encode(msgspec.structs.asdict(status) | {"jobs": jobs.listed()}))
    else:
        click.echo(status_text.render(status, os.environ.get("TZ"), os.environ.get("CLAUDE_CODE_SESSION_ID")))
        for job in jobs.listed():
            click.echo(jobs.describe(job, status.now))
