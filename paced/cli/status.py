import os

import click
import msgspec

from paced.cli import terminal
from paced.cli.asking import ask_status, json_option
from paced.cli.terms import job_errors
from paced.words import status as status_text
from paced_client import paths

JOBS_LISTED_S = 86400


@click.command("status")
@json_option
def command(as_json: bool) -> None:
    """Show usage, forecasts, sessions and jobs, and why any is held."""
    status, zone, jobs = ask_status(), os.environ.get("TZ"), []
    # The jobs' modules are loaded only if there may be jobs, since that is a sixth of this command's time.
    if as_json or os.path.exists(paths.jobs_dir()):
        import json

        from paced.jobs import listing
        from paced.words import queue as queue_text

        with job_errors():
            queue = listing.queue(JOBS_LISTED_S)
        if as_json:
            click.echo(json.dumps(msgspec.to_builtins(msgspec.structs.asdict(status) | {"jobs": queue.jobs})))
            return
        jobs = queue_text.in_status(queue, zone)
    click.echo(
        status_text.render(status, zone, os.environ.get("CLAUDE_CODE_SESSION_ID"), terminal.width(), jobs)
    )
