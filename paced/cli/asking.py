"""What the commands that talk to the daemon share."""

import json
from typing import Any

import click
import msgspec

from paced.cli import completing
from paced.shapes import Status
from paced.words.text import printable
from paced_client import api

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
account_option = click.option(
    "--account",
    metavar="NAME",
    shell_complete=completing.accounts,
    help="Another account, by its name or the start of its id.",
)


def ask(method: str, **params: object) -> dict[str, Any]:
    try:
        return api.call(method, **params)
    except api.PacedError as error:
        raise click.ClickException(printable(str(error))) from None


def ask_status() -> Status:
    return msgspec.convert(ask("status"), Status)


def show(answer: dict[str, Any], as_json: bool) -> None:
    text = answer.pop("text")
    click.echo(json.dumps(answer) if as_json else text)
