"""`paced queue`: the listing. Its subcommands are in modules of their own, so that a listing is quick."""

import importlib
import json
import os

import click
import msgspec

from paced.cli import terminal
from paced.cli.terms import job_errors
from paced.words.wrapping import paragraphs

LISTED_S = 7 * 86400
# Each subcommand, with the module that has it
SUBCOMMANDS = {
    "add": "queue_add",
    **dict.fromkeys(("show", "diff", "open", "reply", "merge", "discard"), "queue_results"),
    **dict.fromkeys(
        ("logs", "wait", "retry", "first", "cancel", "rm", "pause", "resume", "work"), "queue_control"
    ),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def print_json(value: object) -> None:
    # Not msgspec's own JSON, which would pass on the control characters above ASCII as they are.
    click.echo(json.dumps(msgspec.to_builtins(value)))


def width() -> int:
    return terminal.width(160)


def say(*texts: str | None, err: bool = False) -> None:
    if lines := paragraphs([each for each in texts if each], width()):
        click.echo("\n".join(lines), err=err)


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        module = importlib.import_module(f"paced.cli.{SUBCOMMANDS[cmd_name]}")
        return next(
            each
            for each in vars(module).values()
            if isinstance(each, click.Command) and each.name == cmd_name
        )


@click.group("queue", cls=_Subcommands, invoke_without_command=True)
@click.option("--all", "in_full", is_flag=True, help="List every job that is kept.")
@json_option
@click.pass_context
def command(context: click.Context, in_full: bool, as_json: bool) -> None:
    """Queue jobs to run when there is quota to spare, and list them."""
    context.with_resource(job_errors())
    if context.invoked_subcommand:
        return
    from paced.jobs import listing, sooner, starter
    from paced.words import queue as queue_text

    queue = listing.queue(float("inf") if in_full else LISTED_S)
    if as_json:
        print_json(queue)
    else:
        way = sooner.way(queue.lacks_room) if queue.lacks_room else None
        click.echo(queue_text.listing(queue, way, os.environ.get("TZ"), width(), in_full))
    starter.revive()
