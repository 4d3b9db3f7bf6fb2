"""Shows a plan, asks, and carries it out, for `setup` and `uninstall`."""

import contextlib
import sys
from collections.abc import Iterator

import click

from paced.install.service import ServiceError
from paced.install.settings import SettingsError
from paced.install.steps import InstallError, Plan
from paced.words.text import printable
from paced_client.api import PacedError


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (InstallError, PacedError, ServiceError, SettingsError, OSError) as error:
        raise click.ClickException(str(error)) from error


def show(plan: Plan) -> None:
    if plan.steps:
        click.echo("paced will:")
    for step in plan.steps:
        click.echo(f"  * {step.title}")
        for line in step.detail.split("\n") if step.detail else ():
            click.secho(f"      {printable(line)}", fg="green" if line.startswith("+") else "red")
    for note in plan.notes:
        click.echo(note)


def carry_out(plan: Plan, yes: bool) -> None:
    if plan.steps and not yes:
        if not sys.stdin.isatty():
            raise click.ClickException("There is no terminal to ask on, so nothing was changed. Add --yes.")
        if not click.confirm("Go ahead?"):
            raise click.ClickException("Nothing was changed.")
    for step in plan.steps:
        if said := step.run():
            click.echo(said)
    if plan.by_hand:
        click.echo("\n".join(plan.by_hand))
        raise click.ClickException("Not finished: the change above is yours to make.")
