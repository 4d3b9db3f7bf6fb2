import os

import click
import msgspec

from paced.claude import status_text
from paced.cli.asking import ask_status, json_option


@click.command("status")
@json_option
def command(as_json: bool) -> None:
    """Show usage, forecasts and sessions, and why any is held."""
    status = ask_status()
    if as_json:
        click.echo(msgspec.json.encode(status))
    else:
        click.echo(status_text.render(status, os.environ.get("TZ"), os.environ.get("CLAUDE_CODE_SESSION_ID")))
