import click

from paced.cli.asking import ask, json_option, show


@click.command("release")
@click.argument("session", required=False)
@click.option("--all", "every", is_flag=True, help="Every session. The same as naming none.")
@json_option
def command(session: str | None, every: bool, as_json: bool) -> None:
    """Lift the hold on one session, or on all.

    A session that was held at the reserve may then spend it, until the reset. This needs no daemon.
    """
    show(ask("release", session=session, all=every or session is None), as_json)
