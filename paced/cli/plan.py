"""`paced plan`: the week's use, its line and what is spare."""

import json
import os

import click
import msgspec
from rich.console import Console

from paced.charts import plan as chart
from paced.cli import terminal
from paced.cli.asking import account_option, ask, ask_status, json_option
from paced.shapes import PlanAnswer
from paced.words import week as week_text
from paced.words.wrapping import paragraphs

NO_WEEK = "There is no plan yet, since the week has no reading. The next response in any session brings one."


@click.command("plan")
@account_option
@json_option
def command(account: str | None, as_json: bool) -> None:
    """Draw the week: your use and the agents', the line, what you will need and what is spare."""
    status = None
    if account is not None:
        from paced.cli.history import live_account

        status = ask_status()
        account = live_account(status, account)
    found = ask("plan", account=account)
    if as_json:
        click.echo(json.dumps(found))
        return
    answer, zone, console = msgspec.convert(found, PlanAnswer), os.environ.get("TZ"), Console(highlight=False)
    lines = [answer.source_note[0].upper() + answer.source_note[1:] + "."] if answer.source_note else []
    for each in (status or ask_status()).accounts:
        if each.id == (answer.account or "monitor") and answer.weeks:
            lines += week_text.opening(each, answer.now, zone)
    lines.append(week_text.LINES[next(iter(answer.weeks.values())).week.line] if answer.weeks else NO_WEEK)
    click.echo("\n".join(paragraphs(lines, terminal.width())))
    for name, plan in answer.weeks.items():
        console.print()
        for part in chart.draw(name, plan, answer.now, zone, console.width):
            console.print(part)
