import click

from paced.cli import completing
from paced.cli.asking import ask, json_option, show


@click.command("release")
@click.argument("session", required=False, shell_complete=completing.sessions)
@click.option("--all", "every", is_flag=True, help="Every session. The same as naming none.")
@click.option("--spend", is_flag=True, help="Also let them spend the reserve until the reset.")
@json_option
def command(session: str | None, every: bool, spend: bool, as_json: bool) -> None:
    """Lift the hold on one session, or undo `paced hold` for all.

    A named session that was held at the reserve may then spend it, until the reset. This needs no daemon.
    """
    show(ask("release", session=session, all=every or session is None, spend=spend), as_json)
