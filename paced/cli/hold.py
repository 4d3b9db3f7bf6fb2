import click

from paced.cli import completing
from paced.cli.asking import ask, json_option, show


@click.command("hold")
@click.argument("session", required=False, shell_complete=completing.sessions)
@click.option("--all", "every", is_flag=True, help="Every session. The same as naming none.")
@json_option
def command(session: str | None, every: bool, as_json: bool) -> None:
    """Hold one session, or all, at its next request.

    SESSION is an id from `paced status`, or the start of one.
    """
    show(ask("hold", session=session, all=every or session is None), as_json)
