import click

from paced.cli import completing
from paced.cli.asking import ask, json_option, show


@click.command("budget")
@click.argument("spec", nargs=-1)
@click.option(
    "--session",
    metavar="ID",
    shell_complete=completing.sessions,
    help="A session's id, or the start of it. Inside a session, that one.",
)
@click.option(
    "--pool",
    metavar="NAME",
    shell_complete=completing.pools,
    help="A pool that many sessions draw on, by `paced run --pool`.",
)
@json_option
def command(spec: tuple[str, ...], session: str | None, pool: str | None, as_json: bool) -> None:
    """Set, show or remove a budget.

    SPEC is '$3', '10% 5h', '5% week', 5h, week, or off. Setting a budget again starts it afresh.
    """
    if session and pool:
        raise click.UsageError("Give --session or --pool, not both.")
    show(ask("budget", spec=" ".join(spec) if spec else None, session=session, pool=pool), as_json)
