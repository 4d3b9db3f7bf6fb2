import re

import click

from paced.cli.asking import account_option, ask, ask_status, json_option, show
from paced.words.amounts import POINTS


def _points(text: str) -> float:
    if not re.fullmatch(POINTS, text):
        raise ValueError(f"give a number from 0 to 100, not {text!r}")
    return float(text.rstrip("%"))


@click.command("allow", context_settings={"ignore_unknown_options": True})  # so that -5 is a number
@click.argument("points", type=_points)
@account_option
@json_option
def command(points: float, account: str | None, as_json: bool) -> None:
    """Let agents use this many more points of the week, until it resets.

    It is for work that is held now and for later work, queued jobs included. `paced allow 0` takes it all back.
    """
    if account is not None:
        from paced.cli.history import live_account

        account = live_account(ask_status(), account)
    show(ask("allow", points=points, account=account), as_json)
